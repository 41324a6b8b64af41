"""Group calls over the direct link: a few requests to each coordinator, however many groups it has."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from lagexporter.model.memory import GroupMemory
from lagexporter.model.reading import DENIED, MALFORMED, GroupReading
from lagexporter.reader.direct.brokers import PASSING, Brokers
from lagexporter.reader.direct.commits import Gaps, fetch_commits, fetch_shares, wait_until_settled
from lagexporter.reader.direct.finding import find_coordinators, list_groups
from lagexporter.reader.direct.members import Describing
from lagexporter.reader.direct.stream import CallError, outcome_of
from lagexporter.reader.direct.wire import Broker, Wire
from lagexporter.reader.groups import Groups, Listed, batches
from lagexporter.reader.session import Session

_Call = Callable[[Groups, Wire], Awaitable[None]]

_BATCH = 250
_BATCHES_IN_FLIGHT = 4


class DirectGroupCalls:
    def __init__(self, session: Session, brokers: Sequence[Broker], memory: GroupMemory) -> None:
        """`memory` is brought up to date."""
        self._session, self._connections, self._memory = session, session.connections, memory
        self._brokers = Brokers(session, brokers)
        self._listed_by: dict[str, Broker | None] = {}
        """None for a group that two brokers claim."""
        self._gaps: Gaps = {}
        self._had_gaps: set[str] = set()

    async def list_groups(self) -> Listed:
        lists: dict[Broker, list[GroupReading] | CallError] = {}

        async def attempt(brokers: Sequence[Broker]) -> list[Broker]:
            asked = [outcome_of(self._brokers.ask(broker, list_groups)) for broker in brokers]
            outcomes = await asyncio.gather(*asked)
            lists.update(zip(brokers, outcomes, strict=True))
            errors = [outcome for outcome in outcomes if isinstance(outcome, CallError)]
            for error in errors:
                self._brokers.blame(error)
            return [error.broker for error in errors if error.reason in PASSING]

        await self._brokers.insist(attempt, self._brokers.members)
        groups: Listed = {}
        for broker, listed in lists.items():
            if isinstance(listed, CallError):
                self._session.note("list_groups", listed.reason, f"broker {broker.id}")
                continue
            for group in filter(self._can_be_named, listed):
                disputed = group.name in groups
                groups[group.name] = GroupReading(group.name) if disputed else group
                self._listed_by[group.name] = None if disputed else broker
        return groups

    def _can_be_named(self, group: GroupReading) -> bool:
        """Apache Kafka mends an id that is not UTF-8, and other brokers may not."""
        shown = group.name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        if shown != group.name:
            self._session.note("list_groups", MALFORMED, f"group {shown}")
        return shown == group.name

    async def fetch(self, groups: Groups) -> None:
        await self._brokers.insist(self._attempt, groups)
        for group in groups:
            for reason in self._gaps.get(group.name, ()):
                self._session.note("commits", reason, f"group {group.name}")
            if group.type != "share" and not (group.failure or group.members_failure):
                self._memory.share_starts.pop(group.name, None)  # A share group of that name would be new.

    async def _attempt(self, groups: Groups) -> Groups:
        """Returns the groups that are worth another try."""
        for group in groups:
            group.failure = group.members_failure = None
            self._gaps.pop(group.name, None)
        by_coordinator = await self._locate(groups)
        await asyncio.gather(*(self._ask_coordinator(*each) for each in by_coordinator.items()))
        again = []
        for group in groups:
            if (reason := group.failure or group.members_failure) not in (None, DENIED):
                self._listed_by.pop(group.name, None)
                self._connections.coordinators.pop(group.name, None)
            if reason in PASSING or (not reason and self._may_close_gaps(group)):
                again.append(group)
        return again

    def _may_close_gaps(self, group: GroupReading) -> bool:
        """Only once: a partition can stay without a leader, and must not make every poll wait."""
        if group.name in self._had_gaps or PASSING.isdisjoint(self._gaps.get(group.name, ())):
            return False
        self._had_gaps.add(group.name)
        return True

    async def _locate(self, groups: Groups) -> dict[Broker, list[GroupReading]]:
        located: defaultdict[Broker, list[GroupReading]] = defaultdict(list)
        strays = []
        for group in groups:
            broker = self._listed_by.get(group.name, self._connections.coordinators.get(group.name))
            if broker and broker in self._brokers.members:
                located[broker].append(group)
            else:
                strays.append(group)
        for batch in batches(strays, _BATCH):
            names = [group.name for group in batch]
            found = await outcome_of(self._brokers.ask_any(partial(find_coordinators, names)))
            if isinstance(found, CallError):
                self._brokers.blame(found)
            for group in batch:
                place = found.reason if isinstance(found, CallError) else found.get(group.name, MALFORMED)
                if isinstance(place, Broker):
                    self._connections.coordinators[group.name] = place
                    located[place].append(group)
                else:
                    group.failure = place
        return located

    async def _ask_coordinator(self, broker: Broker, groups: Groups) -> None:
        answered_by = self._memory.answered_by
        moved = [group for group in groups if answered_by.get(group.name, broker.id) != broker.id]
        for batch in batches(moved, _BATCH):
            await self._ask(broker, batch, wait_until_settled, aside=True)
        groups = [group for group in groups if not group.failure]
        answered_by.update((group.name, broker.id) for group in groups)

        async def work_through(queue: Iterator[Groups]) -> None:
            for batch in queue:
                await self._read(broker, batch)

        await asyncio.gather(*map(work_through, [batches(groups, _BATCH)] * _BATCHES_IN_FLIGHT))
        shared = [group for group in groups if group.type == "share" and not group.failure]
        fetch = partial(fetch_shares, self._gaps, self._memory.share_starts)
        for batch in batches(shared, _BATCH):
            # The coordinator asks other brokers in turn, and must not seem silent if one of those is.
            await self._ask(broker, batch, fetch, aside=True)

    async def _read(self, broker: Broker, groups: Groups) -> None:
        undescribed = [group for group in groups if group.members is None]
        descriptions: list[Describing] = []

        async def describe(batch: Groups, wire: Wire) -> None:
            describing = Describing(batch, self._connections.kinds)
            await describing.run(wire)
            descriptions.append(describing)

        errors = await asyncio.gather(
            self._ask(broker, groups, partial(fetch_commits, self._gaps)),
            self._ask(broker, undescribed, describe, "members_failure"),
        )
        for error in filter(None, errors):
            self._brokers.blame(error)
        for describing in descriptions:
            describing.settle_the_dead()
        self._connections.kinds |= {g.name: g.type for g in undescribed if g.name not in self._listed_by}

    async def _ask(
        self, broker: Broker, groups: Groups, call: _Call, field: str = "failure", *, aside: bool = False
    ) -> CallError | None:
        """Sets that field of the groups for which the call fails. Returns the error if it failed for all.

        An answer that is too large or cannot be decoded is asked for in halves, to find the group at fault.
        """
        if not groups:
            return None
        error = await outcome_of(self._brokers.ask(broker, partial(call, groups), aside=aside))
        if error and error.reason == MALFORMED and (half := len(groups) // 2):
            halves = groups[:half], groups[half:]
            errors = [await self._ask(broker, each, call, field, aside=aside) for each in halves]
            return errors[0] if all(errors) else None
        if error:
            for group in groups:
                setattr(group, field, error.reason)
        return error
