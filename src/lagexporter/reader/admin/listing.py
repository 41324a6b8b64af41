"""Which groups exist, by the AdminClient. It takes two calls: the current one omits Streams-protocol groups, and
the deprecated one names every group and describes all classic ones in a request per broker."""

from __future__ import annotations

from collections import Counter
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupType

from lagexporter.model.reading import MALFORMED, GroupReading, GroupType
from lagexporter.reader.admin.calls import AdminCalls, in_thread, reason_of
from lagexporter.reader.groups import UNKNOWN_STATE, Listed, state_named, take_classic_members, take_protocol

_STATES = {
    ConsumerGroupState.STABLE: "Stable",
    ConsumerGroupState.EMPTY: "Empty",
    ConsumerGroupState.PREPARING_REBALANCING: "PreparingRebalance",
    ConsumerGroupState.COMPLETING_REBALANCING: "CompletingRebalance",
}


def kind_and_state(found: Any) -> tuple[GroupType, str]:
    """Of a group's listing or description."""
    state = _STATES.get(getattr(found, "state", ConsumerGroupState.UNKNOWN), UNKNOWN_STATE)
    if getattr(found, "type", None) == ConsumerGroupType.CONSUMER:
        return "consumer", state
    return "simple" if found.is_simple_consumer_group else "classic", state


def is_listed(client: AdminCalls, name: str) -> bool | None:
    """Whether some broker lists the group; None if that cannot be told."""
    try:
        return bool(client.wait_for(in_thread(client.admin.list_groups, name, timeout=client.timeout)))
    except Exception:  # Not only KafkaException: a member may speak nonsense.
        return None


class Listing:
    """Starts both calls at once, so that their timeouts overlap with those of the log starts."""

    def __init__(self, client: AdminCalls) -> None:
        self.whole = True
        self._client = client
        self._groups: Listed = {}
        self._current = client.admin.list_consumer_groups(request_timeout=client.timeout)
        self._legacy = in_thread(client.admin.list_groups, timeout=client.timeout)
        for call in self._current, self._legacy:
            client.expect({None: call})

    def groups(self) -> Listed:
        self._client.wait(lambda: self._current.done() and self._legacy.done())
        for call, take in (self._current, self._take_current), (self._legacy, self._take_legacy):
            if error := call.exception():
                self._failed(error)
            else:
                take(call.result())
        return self._groups

    def names(self, group: str) -> bool | None:
        """Whether the group was listed; None if that cannot be told."""
        return True if group in self._groups else False if self.whole else None

    def _take_current(self, result: Any) -> None:
        for error in result.errors or ():
            self._failed(error)
        for found in result.valid or ():
            kind, state = kind_and_state(found)
            self._groups[found.group_id] = GroupReading(
                found.group_id, kind, state, () if state == "Empty" else None
            )

    def _take_legacy(self, result: list[Any]) -> None:
        for found in result:
            group = self._groups.get(found.id) or self._groups.setdefault(found.id, GroupReading(found.id))
            # It calls every group of a newer protocol Dead.
            if group.members is None and found.error is None and state_named(found.state) != UNKNOWN_STATE:
                group.state = state_named(found.state)
                take_protocol(group, found.protocol_type)
                take_classic_members(
                    group, ((m.id, m.client_id, m.client_host, m.assignment) for m in found.members)
                )
        self._count_names_cut_short(result)

    def _count_names_cut_short(self, result: list[Any]) -> None:
        """The client cuts an id at a NUL. What is left is another group's id, or that of no group."""
        times = Counter((found.broker.id, found.id) for found in result)
        cut = [name for (_, name), count in times.items() if count > 1]
        for found in result:
            group = self._groups.get(found.id)
            if (
                found.state == "Dead"
                and group
                and group.type in ("classic", "simple")
                and group.state == "Empty"
            ):
                cut.append(self._groups.pop(found.id).name)
        for name in cut:
            self._client.trouble.note("list_groups", MALFORMED, f"a group whose id begins with {name}")

    def _failed(self, error: Any) -> None:
        self.whole = False
        self._client.trouble.note("list_groups", reason_of(error), "a broker")
