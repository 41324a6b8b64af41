"""Look-ups by time.

On a tiered topic each one may be a remote read. A broker has ten threads and a hundred places in line for those,
and when they are taken it fails the fetches of real consumers.
"""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from lagexporter.model.questions import LookUpTimes
from lagexporter.model.reading import NEWEST_RECORD, TIMED_OUT, TRANSPORT, LookUps, TimeAnswer, TimeQuery
from lagexporter.reader.admin.calls import NEVER, AdminCalls, Futures, reason_of
from lagexporter.reader.admin.log_offsets import BATCH, BATCHES_IN_FLIGHT
from lagexporter.reader.admin.pauses import Flight, Pauses, Turn

_MOST_REMOTE = 16  # For each broker. The poll's worker and the probes' worker together stay within 32.
_NO_RECORD = -1
# These tell of a leader that moved, and not of a broker that is asked too much.
_MOVED = (TRANSPORT, "not_leader_for_partition", "leader_not_available", "fenced_leader_epoch")


@dataclass(slots=True)
class _Lane:
    leader: int
    batches: deque[list[TimeQuery]]
    turn: Turn | None
    """For look-ups that may be remote."""
    in_flight: int = 0
    latest: Flight | None = None


def look_up_times(client: AdminCalls, pauses: Pauses, question: LookUpTimes) -> LookUps:
    exchange = _Exchange(client, pauses, question)
    try:
        client.wait(exchange.advance)
    finally:
        exchange.end()
    return LookUps(exchange.answers, exchange.asked, exchange.failed)


def _spec(millis: int) -> Any:
    return OffsetSpec.max_timestamp() if millis == NEWEST_RECORD else OffsetSpec.for_timestamp(millis)  # type: ignore[no-untyped-call]


class _Exchange:
    def __init__(self, client: AdminCalls, pauses: Pauses, question: LookUpTimes) -> None:
        self.answers: list[TimeAnswer] = []
        self.asked = self.failed = 0
        self._ended = False
        self._client, self._pauses = client, pauses
        self._deadline = time.monotonic() + question.budget
        self._lanes = []
        for leader, queries in question.by_leader.items():
            local = [query for query in queries if query.topic in question.untiered]
            maybe_remote = [query for query in queries if query.topic not in question.untiered]
            self._lanes.append(_Lane(leader, self._batches(local, BATCH), None))
            self._lanes.append(
                _Lane(leader, self._batches(maybe_remote, _MOST_REMOTE), pauses.turn_at(leader))
            )

    def advance(self) -> bool:
        """Send what may be sent. Returns whether there is nothing left worth waiting for."""
        if (now := time.monotonic()) > self._deadline:
            return True
        lanes = [lane for lane in self._lanes if lane.leader not in self._client.trouble.silent]
        for lane in lanes:
            if lane.turn:
                self._settle(lane, lane.turn, now)
            while lane.batches and self._has_room(lane, now):
                self._send(lane, lane.batches.popleft())
        return not any(lane.batches or lane.in_flight for lane in lanes)

    def end(self) -> None:
        self._ended = True
        for lane in self._lanes:
            if lane.turn and lane.in_flight and lane.latest:
                lane.turn.leave(lane.latest)

    def _settle(self, lane: _Lane, turn: Turn, now: float) -> None:
        """Account for the look-ups that an earlier exchange could not wait for."""
        if flight := turn.settle(now, self._client.timeout):
            for query, future in zip(flight.queries, flight.futures, strict=True):
                if not future.done():
                    self._fail(lane, query, TIMED_OUT)
                elif error := future.exception():
                    self._fail(lane, query, reason_of(error))
        if now < turn.closed_until:
            lane.batches.clear()

    def _has_room(self, lane: _Lane, now: float) -> bool:
        return lane.turn.take(now) if lane.turn else lane.in_flight < BATCHES_IN_FLIGHT

    def _send(self, lane: _Lane, batch: list[TimeQuery]) -> None:
        questions = {TopicPartition(topic, partition): _spec(millis) for topic, partition, millis in batch}
        try:
            futures = self._client.admin.list_offsets(questions, request_timeout=NEVER)
        except Exception:
            if lane.turn:
                lane.turn.release()
            raise
        if lane.turn:
            lane.latest = Flight(batch, list(futures.values()), time.monotonic())
            futures = dict(futures)  # A session empties what it still expects, and then no answer is told.
        lane.in_flight += 1
        self.asked += len(batch)
        self._client.expect(futures, partial(self._receive, lane, batch), lane.leader)

    def _receive(self, lane: _Lane, batch: list[TimeQuery], futures: Futures) -> None:
        if self._ended:
            return
        lane.in_flight -= 1
        if lane.turn:
            lane.turn.release()
        for query, future in zip(batch, futures.values(), strict=True):
            if error := future.exception():
                self._fail(lane, query, reason_of(error))
            elif (found := future.result()).offset < _NO_RECORD:
                self._fail(lane, query, TRANSPORT)
            else:
                offset = None if found.offset == _NO_RECORD else found.offset
                self.answers.append(TimeAnswer(query, offset, found.timestamp))

    def _fail(self, lane: _Lane, query: TimeQuery, reason: str) -> None:
        self.failed += 1
        self._client.trouble.note("look_ups", reason, f"partition {query.topic}:{query.partition}")
        if reason not in _MOVED:
            self._pauses.failed(query.topic, time.monotonic())
            lane.batches.clear()

    def _batches(self, queries: Iterable[TimeQuery], size: int) -> deque[list[TimeQuery]]:
        """Two entries for one partition would collapse into one, so the second goes into a later batch."""
        batches: list[list[TimeQuery]] = []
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
