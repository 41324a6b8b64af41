"""Log starts and ends, in batches for each leader."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal

from confluent_kafka import IsolationLevel, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from lagexporter.model.reading import (
    MALFORMED,
    NO_LEADER,
    TIMED_OUT,
    TRANSPORT,
    UNREADABLE,
    TopicReading,
    filled,
)
from lagexporter.reader.admin.calls import NEVER, reason_of
from lagexporter.reader.admin.client import Client
from lagexporter.reader.groups import batches
from lagexporter.reader.session import Session

BATCH = 500  # librdkafka merges a batch's answers in quadratic time.
BATCHES_IN_FLIGHT = 2
LATEST, _EARLIEST = -1, -2

_ByLeader = dict[int, list[TopicPartition]]
_Found = Mapping[str, Any]
"""Where offsets are written, by topic and partition."""


async def read_offsets(
    session: Session, topics: Iterable[TopicReading], which: Literal["starts", "high_watermarks", "ends"]
) -> None:
    """Fill in one array of each topic. What cannot be read stays UNREADABLE."""
    arrays, spec = {}, _EARLIEST if which == "starts" else LATEST
    wanted: _ByLeader = defaultdict(list)
    for topic in topics:
        if which == "ends":  # Otherwise they are the high watermarks' own array.
            topic.ends = filled(UNREADABLE, len(topic.leaders))
        arrays[topic.name] = getattr(topic, which)
        for partition, leader in enumerate(topic.leaders):
            wanted[leader].append(TopicPartition(topic.name, partition, spec))
    await _ask_leaders(session, which, wanted, arrays)


async def read_stable_offsets(
    session: Session, by_leader: Mapping[int, Sequence[tuple[str, int]]]
) -> dict[str, dict[int, int]]:
    found: defaultdict[str, dict[int, int]] = defaultdict(dict)
    wanted = {leader: [TopicPartition(*at, LATEST) for at in places] for leader, places in by_leader.items()}
    await _ask_leaders(session, "stable_offsets", wanted, found)
    return found


async def _ask_leaders(session: Session, which: str, wanted: _ByLeader, found: _Found) -> None:
    stage, is_stable = "ends" if which == "high_watermarks" else which, which in ("ends", "stable_offsets")
    client = await session.client()

    async def work_through(leader: int, queue: Iterator[Sequence[TopicPartition]]) -> None:
        for batch in queue:
            if leader not in session.silent:
                answer = list_offsets(client, batch, stable=is_stable)
                # A late answer is dropped: a log start read after the commits could show a loss that never was.
                if await session.answer_from(leader, client, {leader: answer}):
                    _take(session, stage, batch, answer, found)
                    continue
            session.note(stage, TIMED_OUT, f"broker {leader}", len(batch))

    if leaderless := wanted.pop(NO_LEADER, None):
        session.note(stage, "leader_not_available", _name(leaderless[0]), len(leaderless))
    queues = [(leader, batches(keys, BATCH)) for leader, keys in wanted.items()]
    await asyncio.gather(*(work_through(*each) for each in queues * BATCHES_IN_FLIGHT))


def list_offsets(client: Client, batch: Sequence[TopicPartition], *, stable: bool = False) -> Future[Any]:
    """The call beneath the AdminClient's own. That one adds a future for each partition, at three times the CPU."""
    level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
    answer: Future[Any] = Future()
    binding: Any = super(AdminClient, client.admin)
    binding.list_offsets(batch, answer, isolation_level_value=level.value, request_timeout=NEVER)
    return answer


def _take(
    session: Session, stage: str, batch: Sequence[TopicPartition], answer: Future[Any], found: _Found
) -> None:
    if error := answer.exception():
        session.note(stage, reason_of(error), _name(batch[0]), len(batch))
        return
    results = answer.result()
    if len(results) != len(batch):
        session.note(stage, MALFORMED, _name(batch[0]), len(batch))
        return
    for key, result in results.items():
        if isinstance(result, KafkaError):
            session.note(stage, reason_of(result), _name(key))
        elif result.offset >= 0:
            found[key.topic][key.partition] = result.offset
        else:  # A broken connection looks like the offset -1001.
            session.note(stage, TRANSPORT, _name(key))


def _name(key: TopicPartition) -> str:
    return f"partition {key.topic}:{key.partition}"
