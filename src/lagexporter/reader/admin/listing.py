"""Which groups exist. It takes two calls: the current one omits Streams-protocol groups, and the deprecated
one names every group and describes all classic ones in a request per broker."""

from __future__ import annotations

import io
import struct
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupType

from lagexporter.model.reading import GroupReading, GroupType, Member
from lagexporter.reader.admin.client import AdminCalls, reason_of

_STATES = {
    ConsumerGroupState.STABLE: "Stable",
    ConsumerGroupState.EMPTY: "Empty",
    ConsumerGroupState.PREPARING_REBALANCING: "PreparingRebalance",
    ConsumerGroupState.COMPLETING_REBALANCING: "CompletingRebalance",
}


def kind_and_state(found: Any) -> tuple[GroupType, str]:
    """Of a group's listing or description."""
    state = _STATES.get(getattr(found, "state", ConsumerGroupState.UNKNOWN), "Unknown")
    if getattr(found, "type", None) == ConsumerGroupType.CONSUMER:
        return "consumer", state
    return "simple" if found.is_simple_consumer_group else "classic", state


def decode_assignment(data: bytes | None) -> dict[str, list[int]]:
    """The classic protocol's ConsumerProtocolAssignment. Raises ValueError for other bytes."""
    if not data:
        return {}
    stream = io.BytesIO(data[2:])

    def take(layout: str) -> Any:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    try:
        assignment = {}
        for _ in range(*take(">i")):
            (topic,) = take(f">{take('>h')[0]}s")
            if partitions := list(take(f">{take('>i')[0]}i")):
                assignment[topic.decode()] = partitions
    except struct.error as error:
        raise ValueError(str(error)) from None
    return assignment


class Listing:
    """Starts both calls at once, so that their timeouts overlap with those of the log starts."""

    def __init__(self, client: AdminCalls) -> None:
        self.whole = True
        self._client = client
        self._current = client.admin.list_consumer_groups(request_timeout=client.timeout)
        thread = ThreadPoolExecutor(1)
        self._legacy: Future[Any] = thread.submit(client.admin.list_groups, timeout=client.timeout)
        thread.shutdown(wait=False)
        for call in self._current, self._legacy:
            client.expect(call)

    def groups(self) -> dict[str, GroupReading]:
        """Each listed group once. Those whose `members` is None remain to be described."""
        self._client.wait(lambda: self._current.done() and self._legacy.done())
        groups = {}
        if error := self._current.exception():
            self._failed(error)
        else:
            for error in self._current.result().errors or ():
                self._failed(error)
            for found in self._current.result().valid or ():
                kind, state = kind_and_state(found)
                groups[found.group_id] = GroupReading(
                    found.group_id, kind, state, () if state == "Empty" else None
                )
        if error := self._legacy.exception():
            self._failed(error)
        else:
            for found in self._legacy.result():
                group = groups.get(found.id) or groups.setdefault(found.id, GroupReading(found.id))
                # It calls every group of a newer protocol Dead.
                if group.members is None and found.error is None and found.state in _STATES.values():
                    _describe_classic(group, found)
        return groups

    def _failed(self, error: Any) -> None:
        self.whole = False
        self._client.note("list_groups", reason_of(error), "a broker")


def _describe_classic(group: GroupReading, found: Any) -> None:
    group.type, group.state = "classic" if found.protocol_type else "simple", found.state
    consumes = group.consumes = found.protocol_type in ("consumer", "")
    try:
        group.members = tuple(
            Member(m.id, m.client_id, m.client_host, decode_assignment(m.assignment) if consumes else {})
            for m in found.members
        )
    except ValueError:
        group.members = None
