"""Look-ups by time.

On a tiered topic each one may be a remote read. A broker has ten threads and a hundred places in line for those,
and when they are taken it fails the fetches of real consumers.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from lagexporter.model.questions import LookUpTimes
from lagexporter.model.reading import NEWEST_RECORD, TIMED_OUT, TRANSPORT, LookUps, TimeAnswer, TimeQuery
from lagexporter.reader.admin.calls import NEVER, Futures, reason_of, when_done
from lagexporter.reader.admin.client import Client
from lagexporter.reader.admin.log_offsets import BATCH, BATCHES_IN_FLIGHT
from lagexporter.reader.session import Session

_MOST_REMOTE = 16  # For each broker. The poll's worker and the probes' worker together stay within 32.
_NO_RECORD = -1
# These tell of a leader that moved, and not of a broker that is asked too much.
_MOVED = (TRANSPORT, "not_leader_for_partition", "leader_not_available", "fenced_leader_epoch")

_Batch = list[TimeQuery]
_Queue = deque[_Batch]


async def look_up_times(session: Session, question: LookUpTimes) -> LookUps:
    looking = _LookingUp(session, await session.client(), question)
    work = []
    for leader, queries in question.by_leader.items():
        local = looking.batches((q for q in queries if q.topic in question.untiered), BATCH)
        remote = looking.batches((q for q in queries if q.topic not in question.untiered), _MOST_REMOTE)
        work += [looking.ask_local(leader, local) for _ in range(BATCHES_IN_FLIGHT)]
        work.append(looking.ask_remote(leader, remote))
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*work), question.budget)
    return LookUps(looking.answers, looking.asked, looking.failed, question.pauses)


def _spec(millis: int) -> Any:
    return OffsetSpec.max_timestamp() if millis == NEWEST_RECORD else OffsetSpec.for_timestamp(millis)  # type: ignore[no-untyped-call]


class _LookingUp:
    def __init__(self, session: Session, client: Client, question: LookUpTimes) -> None:
        self.answers: list[TimeAnswer] = []
        self.asked = self.failed = 0
        self._session, self._client, self._pauses = session, client, question.pauses

    def batches(self, queries: Iterable[TimeQuery], size: int) -> _Queue:
        """Two entries for one partition would collapse into one, so the second goes into a later batch."""
        batches: list[_Batch] = []
        next_batch: dict[tuple[str, int], int] = {}
        first_open, now = 0, time.monotonic()
        for query in queries:
            if self._pauses.holds(query.topic, now):
                continue
            at = max(first_open, next_batch.get((query.topic, query.partition), 0))
            if at == len(batches):
                batches.append([])
            batches[at].append(query)
            next_batch[query.topic, query.partition] = at + 1
            if len(batches[at]) == size:
                first_open = at + 1
        return deque(batches)

    async def ask_local(self, leader: int, queue: _Queue) -> None:
        while queue and leader not in self._session.silent:
            futures = self._send(batch := queue.popleft())
            if await self._session.answer_from(leader, self._client, futures):
                self._take(batch, futures, queue)

    async def ask_remote(self, leader: int, queue: _Queue) -> None:
        reads = self._session.connections.remote_reads[leader]
        while queue and leader not in self._session.silent:
            async with reads.turn:
                if reads.unanswered:
                    await self._settle(leader, *reads.unanswered, queue)
                    reads.unanswered = None
                if not queue or self._pauses.spares(leader, time.monotonic()):
                    return
                futures = self._send(batch := queue.popleft())
                reads.unanswered = batch, futures, time.monotonic()
                # A copy, since a session empties what it still expects, and then no answer is told.
                if await self._session.answer_from(leader, self._client, dict(futures)):
                    reads.unanswered = None
                    self._take(batch, futures, queue)

    async def _settle(self, leader: int, batch: _Batch, futures: Futures, sent: float, queue: _Queue) -> None:
        """Account for a batch that an earlier question could not wait for. Its answers are too old to use."""
        await asyncio.wait([when_done(futures)], timeout=sent + self._session.timeout - time.monotonic())
        for query, future in zip(batch, futures.values(), strict=True):
            error = future.exception() if future.done() else None
            if error or not future.done():
                self._fail(query, reason_of(error) if error else TIMED_OUT, queue)
                self._pauses.lost(leader, sent)

    def _send(self, batch: _Batch) -> Futures:
        self.asked += len(batch)
        questions = {TopicPartition(topic, partition): _spec(millis) for topic, partition, millis in batch}
        return self._client.admin.list_offsets(questions, request_timeout=NEVER)

    def _take(self, batch: _Batch, futures: Futures, queue: _Queue) -> None:
        for query, future in zip(batch, futures.values(), strict=True):
            if error := future.exception():
                self._fail(query, reason_of(error), queue)
            elif (found := future.result()).offset < _NO_RECORD:
                self._fail(query, TRANSPORT, queue)
            else:
                offset = None if found.offset == _NO_RECORD else found.offset
                self.answers.append(TimeAnswer(query, offset, found.timestamp))

    def _fail(self, query: TimeQuery, reason: str, queue: _Queue) -> None:
        self.failed += 1
        self._session.note("look_ups", reason, f"partition {query.topic}:{query.partition}")
        if reason not in _MOVED:
            self._pauses.failed(query.topic, time.monotonic())
            queue.clear()
