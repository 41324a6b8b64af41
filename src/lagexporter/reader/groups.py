"""The group calls that a read needs, and what their two implementations have in common."""

import io
import struct
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from lagexporter.model.reading import NO_COMMIT, UNREADABLE, GroupReading, Member, Offsets, filled

_STATES = "Assigning CompletingRebalance Empty NotReady PreparingRebalance Reconciling Stable"
_STATES_BY_LOWER = {state.lower(): state for state in _STATES.split()}
UNKNOWN_STATE = "Unknown"

Groups = Sequence[GroupReading]
Listed = dict[str, GroupReading]
Item = TypeVar("Item")


class GroupCalls(Protocol):
    """Both give every group a result, or the reason why it has none."""

    async def list_groups(self) -> Listed:
        """A group whose `members` is None remains to be described."""

    async def fetch(self, groups: Groups) -> None:
        """Fill in each group's commits, and its members where they are None."""


def state_named(name: str) -> str:
    """A broker's word for a state, if it is one of Kafka's. Dead is none: it is said of what does not exist."""
    return _STATES_BY_LOWER.get(name.lower(), UNKNOWN_STATE)


def take_protocol(group: GroupReading, protocol_type: str) -> None:
    """Of a classic group: "consumer", nothing if it commits without joining, or another such as "connect"."""
    group.type = "classic" if protocol_type else "simple"
    group.protocol = None if protocol_type in ("consumer", "") else protocol_type


def take_classic(group: GroupReading, protocol: str, members: Iterable[tuple[str, str, str, bytes]]) -> None:
    """Each member is its id, client id, host and encoded assignment."""
    take_protocol(group, protocol)
    decoded = []
    for member_id, client_id, host, assignment in members:
        try:
            owned = decode_assignment(assignment) if group.consumes else {}
        except ValueError:
            owned, group.ownership_known = {}, False
        decoded.append(Member(member_id, client_id, host, owned))
    group.members = tuple(decoded)


def take_as_memberless(group: GroupReading) -> None:
    """For a group with commits that its broker calls Dead, as Event Hubs does with one that has no members."""
    group.type, group.state, group.members = "classic", "Empty", ()


def decode_assignment(data: bytes | None) -> dict[str, list[int]]:
    """The classic protocol's ConsumerProtocolAssignment. Raises ValueError for other bytes."""
    if not data:
        return {}
    stream = io.BytesIO(data[2:])

    def take(layout: str) -> Any:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    def count() -> int:
        if (number := int(take(">i")[0])) < -1:  # -1 is a null list.
            raise ValueError("a negative count")
        return max(number, 0)

    try:
        assignment = [(take(f">{take('>h')[0]}s")[0].decode(), take(f">{count()}i")) for _ in range(count())]
    except struct.error as error:
        raise ValueError(str(error)) from None
    return by_topic(assignment)


def by_topic(entries: Iterable[tuple[str, Iterable[Item] | None]]) -> dict[str, list[Item]]:
    """A reply may name a topic twice, as librdkafka's cooperative-sticky assignments do. Empty ones are left out."""
    merged: dict[str, list[Item]] = {}
    for topic, partitions in entries:
        merged.setdefault(topic, []).extend(partitions or ())
    return {topic: partitions for topic, partitions in merged.items() if partitions}


def batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def by_partition(values: dict[int, int], gap: int = NO_COMMIT) -> Offsets:
    """An array that ends at the highest partition given."""
    offsets = filled(gap, max(values, default=-1) + 1)
    for partition, value in values.items():
        if partition >= 0:
            offsets[partition] = value
    return offsets


def fit(group: GroupReading, widths: Mapping[str, int], unavailable: Container[str]) -> None:
    """Give the commits the shape of their topics. Those of a deleted or filtered topic go."""
    for name, commits in list(group.commits.items()):
        if name in widths and len(commits) != widths[name]:
            group.commits[name] = _resized(commits, widths[name], NO_COMMIT)
        elif name not in widths and name not in unavailable:
            del group.commits[name]
    if (lags := group.share_lags) is not None:
        group.share_lags = {
            name: _resized(lags[name], len(at), UNREADABLE) for name, at in group.commits.items()
        }


def _resized(offsets: Offsets, width: int, gap: int) -> Offsets:
    return (offsets + filled(gap, width))[:width]
