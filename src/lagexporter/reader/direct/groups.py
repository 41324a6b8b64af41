"""Group calls over the direct link: a few requests to each coordinator, however many groups it has."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from lagexporter.model.connection import DirectLinkError
from lagexporter.model.reading import DENIED, MALFORMED, TRANSPORT, GroupReading
from lagexporter.reader.direct.brokers import Brokers, outcome_of
from lagexporter.reader.direct.commits import fetch_commits, wait_until_settled
from lagexporter.reader.direct.finding import find_coordinators, list_groups
from lagexporter.reader.direct.link import Broker, DirectLink, run
from lagexporter.reader.direct.members import Describing
from lagexporter.reader.direct.shares import fetch_share_offsets
from lagexporter.reader.direct.wire import CallError, Wire
from lagexporter.reader.groups import Listed
from lagexporter.reader.trouble import Trouble

Groups = Sequence[GroupReading]
Item = TypeVar("Item")

_BATCH = 250
_BATCHES_IN_FLIGHT = 4
_PASSING = ("coordinator_load_in_progress", "coordinator_not_available", "not_coordinator", TRANSPORT)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class DirectGroupCalls:
    def __init__(
        self,
        link: DirectLink,
        brokers: Mapping[int, str],
        placement: object,
        trouble: Trouble,
        wait_for: Callable[[Future[Any]], Any],
    ) -> None:
        """`placement` is anything that changes when coordinators move."""
        self._link, self._placement, self._trouble, self._wait_for = link, placement, trouble, wait_for
        self._brokers = Brokers(link, [Broker(*each) for each in brokers.items()], trouble)
        self._listed_by: dict[str, Broker | None] = {}
        """None for a group that two brokers claim."""

    def start_listing(self) -> Callable[[], Listed]:
        return partial(self._wait_for, run(self._on_link(self._list())))

    def fetch(self, groups: Groups) -> None:
        if groups:
            self._wait_for(run(self._on_link(self._fetch(groups))))

    async def _on_link(self, work: Coroutine[Any, Any, Item]) -> Item:
        self._link.follow(self._brokers.members, self._placement)
        result = await work
        if self._brokers.refusal and not self._link.proven:
            raise DirectLinkError(self._brokers.refusal)
        return result

    async def _list(self) -> Listed:
        brokers, groups = self._brokers.members, {}
        call = partial(list_groups, self._trouble)
        lists = await asyncio.gather(*(outcome_of(self._brokers.ask(each, call)) for each in brokers))
        for broker, listed in zip(brokers, lists, strict=True):
            if isinstance(listed, CallError):
                self._trouble.note("list_groups", listed.reason, f"broker {broker.id}")
                continue
            for group in listed:
                disputed = group.name in groups
                groups[group.name] = GroupReading(group.name) if disputed else group
                self._listed_by[group.name] = None if disputed else broker
        return groups

    async def _fetch(self, groups: Groups) -> None:
        """A coordinator that has moved or is loading is asked again, within the read's first timeout."""
        pause, deadline = _FIRST_PAUSE, self._trouble.began + self._trouble.timeout
        self._link.forget_all_but(groups)
        failed = await self._attempt(groups)
        while again := [group for group in failed if (group.failure or group.members_failure) in _PASSING]:
            if pause > _FIRST_PAUSE and (time.monotonic() + pause > deadline or self._brokers.refusal):
                break
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            failed = await self._attempt(again)
        for group in groups:
            if group.failure:
                self._trouble.note("commits", group.failure, f"group {group.name}")
            elif group.members_failure:
                self._trouble.note("describe_groups", group.members_failure, f"group {group.name}")

    async def _attempt(self, groups: Groups) -> Groups:
        """Returns the groups that failed."""
        for group in groups:
            group.failure = group.members_failure = None
        by_coordinator = await self._locate(groups)
        await asyncio.gather(*(self._ask_coordinator(*each) for each in by_coordinator.items()))
        failed = [group for group in groups if (group.failure or group.members_failure) not in (None, DENIED)]
        for group in failed:
            self._listed_by.pop(group.name, None)
            self._link.coordinators.pop(group.name, None)
        return failed

    async def _locate(self, groups: Groups) -> dict[Broker, list[GroupReading]]:
        located: defaultdict[Broker, list[GroupReading]] = defaultdict(list)
        strays = []
        for group in groups:
            broker = self._listed_by.get(group.name, self._link.coordinators.get(group.name))
            if broker and broker in self._brokers.members:
                located[broker].append(group)
            else:
                strays.append(group)
        for batch in _batches(strays):
            names = [group.name for group in batch]
            found = await outcome_of(self._brokers.ask_any(partial(find_coordinators, names)))
            for group in batch:
                place = found.reason if isinstance(found, CallError) else found.get(group.name, MALFORMED)
                if isinstance(place, Broker):
                    self._link.coordinators[group.name] = place
                    located[place].append(group)
                else:
                    group.failure = place
        return located

    async def _ask_coordinator(self, broker: Broker, groups: Groups) -> None:
        last = self._link.answered_by
        for batch in _batches([group for group in groups if last.get(group.name, broker) != broker]):
            await self._ask(broker, batch, wait_until_settled, _fail, aside=True)
        groups = [group for group in groups if not group.failure]
        last.update((group.name, broker) for group in groups)
        batches = _batches(groups)

        async def work_through() -> None:
            for batch in batches:
                await self._read(broker, batch)

        await asyncio.gather(*(work_through() for _ in range(_BATCHES_IN_FLIGHT)))
        fetch_shares = partial(fetch_share_offsets, self._trouble, self._link.share_starts)
        for batch in _batches([group for group in groups if group.type == "share" and not group.failure]):
            # The coordinator asks other brokers in turn, and must not seem silent if one of those is.
            await self._ask(broker, batch, fetch_shares, _fail, aside=True)

    async def _read(self, broker: Broker, groups: Groups) -> None:
        undescribed = [group for group in groups if group.members is None]
        descriptions: list[Describing] = []

        async def describe(batch: Groups, wire: Wire) -> None:
            describing = Describing(batch, self._link.kinds)
            await describing.run(wire)
            descriptions.append(describing)

        await asyncio.gather(
            self._ask(broker, groups, partial(fetch_commits, self._trouble), _fail),
            self._ask(broker, undescribed, describe, _fail_members),
        )
        for describing in descriptions:
            describing.settle_the_dead()
        self._link.kinds |= {
            group.name: group.type for group in undescribed if group.name not in self._listed_by
        }

    async def _ask(
        self,
        broker: Broker,
        groups: Groups,
        call: Callable[[Groups, Wire], Coroutine[Any, Any, None]],
        fail: Callable[[GroupReading, str], None],
        *,
        aside: bool = False,
    ) -> None:
        """An answer that is too large or cannot be decoded is asked for in halves, to find the group at fault."""
        if not groups:
            return
        try:
            await self._brokers.ask(broker, partial(call, groups), aside=aside)
        except CallError as error:
            if error.reason == MALFORMED and (half := len(groups) // 2):
                for part in groups[:half], groups[half:]:
                    await self._ask(broker, part, call, fail, aside=aside)
            else:
                for group in groups:
                    fail(group, error.reason)


def _fail(group: GroupReading, reason: str) -> None:
    group.failure = reason


def _fail_members(group: GroupReading, reason: str) -> None:
    group.members_failure = reason


def _batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[at : at + _BATCH] for at in range(0, len(items), _BATCH))
