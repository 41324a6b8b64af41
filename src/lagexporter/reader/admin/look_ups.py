"""Look-ups by time.

On a tiered topic each one may be a remote read. A broker has ten threads and a hundred places in line for those,
and when they are taken it fails the fetches of real consumers.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from lagexporter.model.questions import LookUpTimes
from lagexporter.model.reading import NEWEST_RECORD, TRANSPORT, LookUps, TimeAnswer, TimeQuery
from lagexporter.reader.admin.calls import NEVER, AdminCalls, Futures, last_of, reason_of
from lagexporter.reader.admin.log_offsets import BATCH, BATCHES_IN_FLIGHT

_MOST_REMOTE = 16  # For each broker. The poll's worker and the probes' worker together stay within 32.
_NO_RECORD = -1
_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 600.0
# These tell of a leader that moved, and not of a broker that is asked too much.
_MOVED = (TRANSPORT, "not_leader_for_partition", "leader_not_available", "fenced_leader_epoch")


class Pauses:
    """After a failed look-up a topic is left alone, for twice as long each time."""

    def __init__(self) -> None:
        self._pauses: dict[str, tuple[float, float]] = {}

    def holds(self, topic: str, now: float) -> bool:
        return topic in self._pauses and now < self._pauses[topic][0]

    def failed(self, topic: str, now: float) -> None:
        if not self.holds(topic, now):
            self._forget_quiet_topics(now)
            length = (
                min(2 * self._pauses[topic][1], _LONGEST_PAUSE) if topic in self._pauses else _FIRST_PAUSE
            )
            self._pauses[topic] = now + length, length

    def _forget_quiet_topics(self, now: float) -> None:
        pauses = list(self._pauses.items())
        self._pauses = {topic: pause for topic, pause in pauses if now < pause[0] + _LONGEST_PAUSE}


@dataclass(slots=True)
class _Lane:
    leader: int
    batches: deque[list[TimeQuery]]
    turn: "threading.Lock | None"
    """Held, by whichever session, while look-ups that may be remote are in flight."""
    in_flight: int = 0


def look_up_times(client: AdminCalls, pauses: Pauses, question: LookUpTimes) -> LookUps:
    exchange = _Exchange(client, pauses, question)
    client.wait(exchange.advance)
    exchange.listening = False
    return LookUps(exchange.answers, exchange.asked, exchange.failed)


def _spec(millis: int) -> Any:
    return OffsetSpec.max_timestamp() if millis == NEWEST_RECORD else OffsetSpec.for_timestamp(millis)  # type: ignore[no-untyped-call]


class _Exchange:
    def __init__(self, client: AdminCalls, pauses: Pauses, question: LookUpTimes) -> None:
        self.answers: list[TimeAnswer] = []
        self.asked = self.failed = 0
        self.listening = True
        self._client, self._pauses = client, pauses
        self._deadline = time.monotonic() + question.budget
        self._lanes = []
        for leader, queries in question.by_leader.items():
            local = [query for query in queries if query.topic in question.untiered]
            maybe_remote = [query for query in queries if query.topic not in question.untiered]
            turn = client.handle.look_up_turns.setdefault(leader, threading.Lock())
            self._lanes.append(_Lane(leader, self._batches(local, BATCH), None))
            self._lanes.append(_Lane(leader, self._batches(maybe_remote, _MOST_REMOTE), turn))

    def advance(self) -> bool:
        """Send what may be sent. Returns whether there is nothing left worth waiting for."""
        if time.monotonic() > self._deadline:
            return True
        lanes = [lane for lane in self._lanes if lane.leader not in self._client.trouble.silent]
        for lane in lanes:
            while lane.batches and self._has_room(lane):
                self._send(lane, lane.batches.popleft())
        return not any(lane.batches or lane.in_flight for lane in lanes)

    def _has_room(self, lane: _Lane) -> bool:
        if lane.turn is None:
            return lane.in_flight < BATCHES_IN_FLIGHT
        return not lane.in_flight and lane.turn.acquire(blocking=False)

    def _send(self, lane: _Lane, batch: list[TimeQuery]) -> None:
        questions = {TopicPartition(topic, partition): _spec(millis) for topic, partition, millis in batch}
        futures = self._client.admin.list_offsets(questions, request_timeout=NEVER)
        if turn := lane.turn:  # Until the broker has answered, even if this session has ended by then.
            last_of(futures).add_done_callback(lambda _: turn.release())
        lane.in_flight += 1
        self.asked += len(batch)
        self._client.expect(futures, partial(self._receive, lane, batch), lane.leader)

    def _receive(self, lane: _Lane, batch: list[TimeQuery], futures: Futures) -> None:
        lane.in_flight -= 1
        for query, future in zip(batch, futures.values(), strict=True):
            if error := future.exception():
                self._fail(lane, query, reason_of(error))
            elif (found := future.result()).offset < _NO_RECORD:
                self._fail(lane, query, TRANSPORT)
            elif self.listening:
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
