"""ListOffsets: log starts, log ends and look-ups by time, batched per leader."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from confluent_kafka import IsolationLevel, KafkaError, TopicPartition

from lagexporter.model.reading import NO_LEADER, TIMED_OUT, TimeAnswer, TimeQuery, TopicReading
from lagexporter.reader.admin.client import AdminCalls, Handler, reason_of

Batch = list[TopicPartition]
Results = Mapping[TopicPartition, Any]

_LATEST, _EARLIEST = -1, -2
_NO_RECORD = -1
_FAILURES = (KafkaError, Exception)
_BATCH = 500  # librdkafka merges a batch's answers in quadratic time.
_BATCHES_IN_FLIGHT = 2
_HEARTBEAT = 0.5


def _list_offsets(
    client: AdminCalls, leader: int, batch: Batch, handler: Handler, committed: bool = False
) -> None:
    level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    client.call("list_offsets", batch, handler, broker=leader, isolation_level_value=level.value)


def _exchange(
    client: AdminCalls,
    batches: Mapping[int, deque[Batch]],
    on_results: Callable[[Batch, Results], None],
    *,
    committed: bool = False,
    deadline: float = math.inf,
) -> dict[int, int]:
    """Send every leader its batches. Returns how many questions each left unanswered."""
    owed = {leader: sum(map(len, queue)) for leader, queue in batches.items()}
    listening = True

    def send(leader: int) -> None:
        if batches[leader] and leader not in client.silent:
            batch = batches[leader].popleft()
            _list_offsets(client, leader, batch, partial(receive, leader, batch), committed)

    def receive(leader: int, batch: Batch, outcome: Results | Exception) -> None:
        # A late answer is dropped: a log start read after the commits could show a loss that never was.
        if listening and leader not in client.silent:
            owed[leader] -= len(batch)
            on_results(batch, dict.fromkeys(batch, outcome) if isinstance(outcome, Exception) else outcome)
            send(leader)

    for _ in range(_BATCHES_IN_FLIGHT):
        for leader in batches:
            send(leader)
    client.wait(
        lambda: (
            time.monotonic() > deadline
            or all(not count or leader in client.silent for leader, count in owed.items())
        )
    )
    listening = False
    return {leader: count for leader, count in owed.items() if count}


def read_offsets(
    client: AdminCalls, topics: Iterable[TopicReading], which: Literal["starts", "high_watermarks", "ends"]
) -> None:
    """Fill in one array of each topic. What cannot be read stays UNREADABLE."""
    stage = "starts" if which == "starts" else "ends"
    spec = _EARLIEST if which == "starts" else _LATEST
    arrays = {}
    wanted: defaultdict[int, Batch] = defaultdict(list)
    for topic in topics:
        arrays[topic.name] = getattr(topic, which)
        for partition, leader in enumerate(topic.leaders):
            wanted[leader].append(TopicPartition(topic.name, partition, spec))
    if leaderless := wanted.pop(NO_LEADER, None):
        client.note(stage, "leader_not_available", _name(leaderless[0]), len(leaderless))

    def store(_: Batch, results: Results) -> None:
        for key, result in results.items():
            if isinstance(result, _FAILURES):
                client.note(stage, reason_of(result), _name(key))
            elif result.offset < 0:  # A broken connection looks like the offset -1001.
                client.note(stage, "transport", _name(key))
            else:
                arrays[key.topic][key.partition] = result.offset

    batches = {
        leader: deque(keys[at : at + _BATCH] for at in range(0, len(keys), _BATCH))
        for leader, keys in wanted.items()
    }
    for leader, count in _exchange(client, batches, store, committed=which == "ends").items():
        client.note(stage, TIMED_OUT, f"broker {leader}", count)


def look_up_times(
    client: AdminCalls, by_leader: Mapping[int, Sequence[TimeQuery]], budget: float
) -> list[TimeAnswer]:
    answers = []

    def store(batch: Batch, results: Results) -> None:
        asked = {(key.topic, key.partition): key.offset for key in batch}
        for key, result in results.items():
            if not isinstance(result, _FAILURES) and result.offset >= _NO_RECORD:
                query = TimeQuery(key.topic, key.partition, asked[key.topic, key.partition])
                offset = None if result.offset == _NO_RECORD else result.offset
                answers.append(TimeAnswer(query, offset, result.timestamp))

    batches = {leader: _one_question_per_partition(queries) for leader, queries in by_leader.items()}
    _exchange(client, batches, store, deadline=time.monotonic() + budget)
    return answers


def _one_question_per_partition(queries: Iterable[TimeQuery]) -> deque[Batch]:
    """Two entries for one partition would collapse into one, so the second goes into a later batch."""
    batches: list[Batch] = []
    next_batch: dict[tuple[str, int], int] = {}
    first_open = 0
    for query in queries:
        at = max(first_open, next_batch.get((query.topic, query.partition), 0))
        if at == len(batches):
            batches.append([])
        batches[at].append(TopicPartition(*query))
        next_batch[query.topic, query.partition] = at + 1
        if len(batches[at]) == _BATCH:
            first_open = at + 1
    return deque(batches)


class Heartbeat:
    """Keeps a small question open with every leader, so that one that freezes between stages is timed from then."""

    def __init__(self, client: AdminCalls, topics: Iterable[TopicReading]) -> None:
        self._client = client
        self._due = time.monotonic() + _HEARTBEAT
        self._partitions = {
            leader: (topic.name, partition)
            for topic in topics
            for partition, leader in enumerate(topic.leaders)
            if leader != NO_LEADER
        }

    def watches(self, broker: int) -> bool:
        return broker in self._partitions

    def beat(self) -> None:
        client = self._client
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _HEARTBEAT
            for leader, (topic, partition) in self._partitions.items():
                if not client.awaits(leader) and leader not in client.silent:
                    _list_offsets(client, leader, [TopicPartition(topic, partition, _LATEST)], lambda _: None)


def _name(key: TopicPartition) -> str:
    return f"partition {key.topic}:{key.partition}"
