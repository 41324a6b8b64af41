"""Log starts and ends, in batches for each leader."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Literal

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from lagexporter.model.reading import NO_LEADER, TIMED_OUT, TRANSPORT, Offsets, TopicReading
from lagexporter.reader.admin.calls import NEVER, AdminCalls, Futures, reason_of

BATCH = 500  # librdkafka merges a batch's answers in quadratic time.
BATCHES_IN_FLIGHT = 2
LATEST = OffsetSpec.latest()  # type: ignore[no-untyped-call]
_EARLIEST = OffsetSpec.earliest()  # type: ignore[no-untyped-call]


def read_offsets(
    client: AdminCalls, topics: Iterable[TopicReading], which: Literal["starts", "high_watermarks", "ends"]
) -> None:
    """Fill in one array of each topic. What cannot be read stays UNREADABLE."""
    arrays = {}
    wanted: defaultdict[int, list[TopicPartition]] = defaultdict(list)
    for topic in topics:
        arrays[topic.name] = getattr(topic, which)
        for partition, leader in enumerate(topic.leaders):
            wanted[leader].append(TopicPartition(topic.name, partition))
    level = IsolationLevel.READ_COMMITTED if which == "ends" else IsolationLevel.READ_UNCOMMITTED
    _Exchange(client, "starts" if which == "starts" else "ends", level, arrays).read(wanted)


def read_stable_offsets(
    client: AdminCalls, by_leader: Mapping[int, Sequence[tuple[str, int]]]
) -> dict[str, dict[int, int]]:
    found: defaultdict[str, dict[int, int]] = defaultdict(dict)
    wanted = {leader: [TopicPartition(*place) for place in places] for leader, places in by_leader.items()}
    _Exchange(client, "stable_offsets", IsolationLevel.READ_COMMITTED, found).read(wanted)
    return found


class _Exchange:
    """Writes the offsets of one stage into `found`, by topic and partition."""

    def __init__(
        self,
        client: AdminCalls,
        stage: str,
        level: IsolationLevel,
        found: "Mapping[str, Offsets | dict[int, int]]",
    ) -> None:
        self._client, self._trouble = client, client.trouble
        self._stage, self._level, self._found = stage, level, found
        self._owed: dict[int, int] = {}
        self._batches: dict[int, deque[list[TopicPartition]]] = {}

    def read(self, wanted: dict[int, list[TopicPartition]]) -> None:
        if leaderless := wanted.pop(NO_LEADER, None):
            self._trouble.note(self._stage, "leader_not_available", _name(leaderless[0]), len(leaderless))
        for leader, keys in wanted.items():
            self._owed[leader] = len(keys)
            self._batches[leader] = deque(keys[at : at + BATCH] for at in range(0, len(keys), BATCH))
        for _ in range(BATCHES_IN_FLIGHT):
            for leader in wanted:
                self._send(leader)
        self._client.wait(self._is_over)
        for leader, count in self._owed.items():
            if count:
                self._trouble.note(self._stage, TIMED_OUT, f"broker {leader}", count)

    def _is_over(self) -> bool:
        return all(not count or leader in self._trouble.silent for leader, count in self._owed.items())

    def _send(self, leader: int) -> None:
        if self._batches[leader] and leader not in self._trouble.silent:
            spec = _EARLIEST if self._stage == "starts" else LATEST
            questions = dict.fromkeys(self._batches[leader].popleft(), spec)
            futures = self._client.admin.list_offsets(
                questions, isolation_level=self._level, request_timeout=NEVER
            )
            self._client.expect(futures, partial(self._receive, leader), leader)

    def _receive(self, leader: int, futures: Futures) -> None:
        # A late answer is dropped: a log start read after the commits could show a loss that never was.
        if leader in self._trouble.silent:
            return
        self._send(leader)
        self._owed[leader] -= len(futures)
        for key, future in futures.items():
            try:
                offset = future.result().offset
            except Exception as error:
                self._trouble.note(self._stage, reason_of(error), _name(key))
                continue
            if offset >= 0:
                self._found[key.topic][key.partition] = offset
            else:  # A broken connection looks like the offset -1001.
                self._trouble.note(self._stage, TRANSPORT, _name(key))


def _name(key: TopicPartition) -> str:
    return f"partition {key.topic}:{key.partition}"
