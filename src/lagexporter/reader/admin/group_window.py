"""Paces the AdminClient's calls to group coordinators, and keeps one frozen broker from holding up the others'."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from confluent_kafka import TopicPartition

from lagexporter.model.reading import NO_LEADER, GroupReading, Offsets
from lagexporter.reader.admin.calls import NEVER, Futures, last_of
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.client import Client
from lagexporter.reader.admin.log_offsets import LATEST, list_offsets
from lagexporter.reader.groups import Groups
from lagexporter.reader.session import Session
from lagexporter.reader.silence import LATE, while_heard

_WINDOW = 48  # More is slower on a near cluster: librdkafka's queues are lists.
_LEAST_SHARE = 8
_AFTERTHOUGHT = 0.25
_HEARTBEAT = 0.5

Call = Callable[[Callable[..., Futures], object], Awaitable[Any]]
"""Calls a method of the AdminClient for one group, and gives its result or its error."""
ReadGroup = Callable[[GroupReading, Call], Coroutine[Any, Any, None]]


def java_hash(text: str) -> int:
    """`Utils.abs(text.hashCode())`, by which Kafka places a group."""
    value = 0
    for unit in memoryview(text.encode("utf-16")[2:]).cast("H"):
        value = (31 * value + unit) & 0xFFFFFFFF
    return abs(value - (value >> 31 << 32)) & 0x7FFFFFFF


def _coordinator_of(group: str, coordinators: Offsets) -> int:
    """A hint for scheduling, never for results: other brokers than Apache Kafka's place groups otherwise."""
    return coordinators[java_hash(group) % len(coordinators)] if coordinators else NO_LEADER


class Window:
    def __init__(self, session: Session, catalog: Catalog, read: ReadGroup, *, listing_failed: bool) -> None:
        self._session, self._catalog, self._read = session, catalog, read
        self._listing_failed = listing_failed
        self._left: dict[str, GroupReading] = {}
        self._leaders = {
            leader: (topic.name, partition)
            for topic in catalog.topics.values()
            for partition, leader in enumerate(topic.leaders)
            if leader != NO_LEADER
        }
        """A partition of each broker that leads any."""
        self._late: set[int] = set()
        self._suspects = set(session.silent)
        self._new_suspect = asyncio.Event()
        self._is_open = True

    async def read_all(self, groups: Groups) -> list[GroupReading]:
        """Returns the groups that were given up. Answers that come after that are dropped."""
        self._left = {group.name: group for group in groups}
        client = await self._session.client()
        for leader in self._leaders:
            self._session.start(self._heartbeat(client, leader))
        try:
            while not await self._read_until_suspicious(client):
                # Coordinator look-ups stick on a connection that froze, so start over on a client that lacks it.
                client = await self._session.spare_client(client.servers)
        finally:
            self._is_open = False
        return list(self._left.values())

    async def _read_until_suspicious(self, client: Client) -> bool:
        """Whether it came to its end."""
        queues = defaultdict(list)
        for group in self._left.values():
            queues[_coordinator_of(group.name, self._catalog.coordinators)].append(group)
        share = max(_LEAST_SHARE, _WINDOW // max(1, len(queues)))
        self._new_suspect.clear()
        reading = asyncio.gather(*(self._ask_coordinator(client, *each, share) for each in queues.items()))
        suspicion: asyncio.Future[Any] = asyncio.create_task(self._new_suspect.wait())
        await asyncio.wait([reading, suspicion], return_when=asyncio.FIRST_COMPLETED)
        suspicion.cancel()
        if reading.cancel():
            await asyncio.gather(reading, return_exceptions=True)
            return False
        await reading
        return True

    async def _ask_coordinator(self, client: Client, broker: int, groups: Groups, share: int) -> None:
        slots, holders, heard = asyncio.Semaphore(share), deque[int](), 0.0

        async def call(method: Callable[..., Futures], item: object) -> Any:
            nonlocal heard
            await self._session.expect(futures := method(client.admin, [item], request_timeout=NEVER))
            heard = time.monotonic()
            return last_of(futures).exception() or last_of(futures).result()

        async def read(number: int, group: GroupReading) -> None:
            await self._read(group, call)
            del self._left[group.name]
            # Groups that this one overtook give up their slots too: they went to some slower broker.
            while holders and holders[0] <= number:
                holders.popleft()
                slots.release()

        async def work_through() -> None:
            async with asyncio.TaskGroup() as tasks:
                for number, group in enumerate(groups):
                    await slots.acquire()
                    holders.append(number)
                    tasks.create_task(read(number, group))

        work = asyncio.create_task(work_through())
        try:
            if await while_heard(work, lambda: heard, partial(self._patience_with, broker)):
                await work
        finally:
            work.cancel()
            await asyncio.wait([work])

    def _patience_with(self, broker: int) -> float:
        """A broker that has used up its timeout gets no second one."""
        silent, timeout = self._session.silent, self._session.timeout
        if broker in silent:
            return _AFTERTHOUGHT
        is_explained = (silent or self._listing_failed) and self._late <= silent
        return min(LATE, timeout) if is_explained and broker not in self._leaders else timeout

    async def _heartbeat(self, client: Client, leader: int) -> None:
        """Keeps a small question open with a leader, so that one that freezes between stages is timed from then."""
        await asyncio.sleep(_HEARTBEAT)
        while self._is_open and leader not in self._session.silent:
            futures = {leader: list_offsets(client, [TopicPartition(*self._leaders[leader], LATEST)])}
            answer = self._session.start(self._session.answer_from(leader, client, futures))
            if not await while_heard(answer, lambda: client.last_heard(leader), lambda: LATE):
                self._late.add(leader)
                if leader not in self._suspects:
                    self._suspects.add(leader)
                    self._new_suspect.set()
            if await answer:
                self._late.discard(leader)
            await asyncio.sleep(_HEARTBEAT)
