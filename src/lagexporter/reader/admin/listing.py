"""Which groups exist, by the AdminClient. It takes two calls: the current one omits Streams-protocol groups, and
the deprecated one names every group and describes all classic ones in a request per broker."""

import asyncio
from collections import defaultdict
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupType, KafkaException

from lagexporter.model.reading import GroupReading, GroupType
from lagexporter.reader.admin.calls import reason_of
from lagexporter.reader.admin.client import Client
from lagexporter.reader.groups import UNKNOWN_STATE, Listed, state_named, take_classic
from lagexporter.reader.session import Session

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


async def list_one(session: Session, name: str) -> list[Any] | None:
    """The deprecated call's entries for one group: none if no broker lists it, and None if that cannot be told."""
    client = await session.client()
    try:
        return list(await asyncio.to_thread(client.admin.list_groups, name, timeout=session.timeout))
    except Exception:  # Not only KafkaException: a member may speak nonsense.
        return None


def take_legacy_entry(group: GroupReading, found: Any) -> None:
    """It has a classic group's assignments as bytes, and calls every group of a newer protocol Dead."""
    if found.error is None and state_named(found.state) != UNKNOWN_STATE:
        group.state = state_named(found.state)
        members = ((m.id, m.client_id, m.client_host, m.assignment) for m in found.members)
        take_classic(group, found.protocol_type, members)


class Listing:
    def __init__(self, session: Session, client: Client) -> None:
        self.failed = False
        self.with_cut_twins: set[str] = set()
        """The client cuts an id short at a NUL. These are listed once more, for an id that begins like them."""
        self._session, self._client = session, client
        self._groups: Listed = {}

    async def groups(self) -> Listed:
        legacy = asyncio.to_thread(self._client.admin.list_groups, timeout=self._session.timeout)
        outcomes = await asyncio.gather(self._list_current(), legacy, return_exceptions=True)
        for outcome, take in zip(outcomes, (self._take_current, self._take_legacy), strict=True):
            (self._failed if isinstance(outcome, Exception) else take)(outcome)
        return self._groups

    def names(self, group: str) -> bool | None:
        """Whether the group was listed; None if that cannot be told."""
        return True if group in self._groups else None if self.failed else False

    async def still_listed(self, names: set[str]) -> set[str]:
        """Asks again. A group that was deleted after the first listing is gone from this one."""
        if not names or self.failed:  # The poll is incomplete anyway, and must not wait a second time.
            return set()
        try:
            again = await self._list_current()
        except KafkaException:
            return set()
        return names & {found.group_id for found in again.valid or ()}

    async def _list_current(self) -> Any:
        call = self._client.admin.list_consumer_groups(request_timeout=self._session.timeout)
        await self._session.expect({None: call})
        return call.result()

    def _take_current(self, result: Any) -> None:
        for error in result.errors or ():
            self._failed(error)
        for found in result.valid or ():
            name, (kind, state) = found.group_id, kind_and_state(found)
            group = GroupReading(name, kind, state, () if state == "Empty" else None)
            # Of two entries for one id, either may be stale, or be that of an id that was cut short.
            self._groups[name] = GroupReading(name) if name in self._groups else group

    def _take_legacy(self, result: Any) -> None:
        entries = defaultdict(list)
        for found in result:
            entries[found.id].append(found)
        for name, listed in entries.items():
            if len(listed) > 1 or name not in self._groups:
                self._groups[name] = GroupReading(name)
            # Each broker that listed the id was asked to describe it. More entries than that came from elsewhere.
            if len(listed) > max(1, len({found.broker.id for found in listed if found.error is None})):
                self.with_cut_twins.add(name)
            for found in listed:
                if self._groups[name].members is None:
                    take_legacy_entry(self._groups[name], found)

    def _failed(self, error: Any) -> None:
        self.failed = True
        self._session.note("list_groups", reason_of(error), "a broker")
