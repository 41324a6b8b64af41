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
    _read(client, "starts" if which == "starts" else "ends", level, wanted, arrays)


def read_stable_offsets(
    client: AdminCalls, by_leader: Mapping[int, Sequence[tuple[str, int]]]
) -> dict[str, dict[int, int]]:
    found: defaultdict[str, dict[int, int]] = defaultdict(dict)
    wanted = {leader: [TopicPartition(*place) for place in places] for leader, places in by_leader.items()}
    _read(client, "stable_offsets", IsolationLevel.READ_COMMITTED, wanted, found)
    return found


def _read(
    client: AdminCalls,
    stage: str,
    level: IsolationLevel,
    wanted: dict[int, list[TopicPartition]],
    arrays: "Mapping[str, Offsets | dict[int, int]]",
) -> None:
    trouble, spec = client.trouble, _EARLIEST if stage == "starts" else LATEST
    if leaderless := wanted.pop(NO_LEADER, None):
        trouble.note(stage, "leader_not_available", _name(leaderless[0]), len(leaderless))
    owed = {leader: len(keys) for leader, keys in wanted.items()}
    batches = {
        leader: deque(keys[at : at + BATCH] for at in range(0, len(keys), BATCH))
        for leader, keys in wanted.items()
    }

    def send(leader: int) -> None:
        if batches[leader] and leader not in trouble.silent:
            questions = dict.fromkeys(batches[leader].popleft(), spec)
            futures = client.admin.list_offsets(questions, isolation_level=level, request_timeout=NEVER)
            client.expect(futures, partial(receive, leader), leader)

    def receive(leader: int, futures: Futures) -> None:
        # A late answer is dropped: a log start read after the commits could show a loss that never was.
        if leader in trouble.silent:
            return
        send(leader)
        owed[leader] -= len(futures)
        for key, future in futures.items():
            try:
                offset = future.result().offset
            except Exception as error:
                trouble.note(stage, reason_of(error), _name(key))
                continue
            if offset >= 0:
                arrays[key.topic][key.partition] = offset
            else:  # A broken connection looks like the offset -1001.
                trouble.note(stage, TRANSPORT, _name(key))

    for _ in range(BATCHES_IN_FLIGHT):
        for leader in batches:
            send(leader)
    client.wait(lambda: all(not count or leader in trouble.silent for leader, count in owed.items()))
    for leader, count in owed.items():
        if count:
            trouble.note(stage, TIMED_OUT, f"broker {leader}", count)


def _name(key: TopicPartition) -> str:
    return f"partition {key.topic}:{key.partition}"
