"""Log starts and ends, in batches for each leader."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from lagexporter.model.reading import NO_LEADER, TIMED_OUT, TRANSPORT, UNREADABLE, TopicReading, filled
from lagexporter.reader.admin.calls import NEVER, Futures, reason_of
from lagexporter.reader.groups import batches
from lagexporter.reader.session import Session

BATCH = 500  # librdkafka merges a batch's answers in quadratic time.
BATCHES_IN_FLIGHT = 2
LATEST = OffsetSpec.latest()  # type: ignore[no-untyped-call]
_EARLIEST = OffsetSpec.earliest()  # type: ignore[no-untyped-call]

_ByLeader = dict[int, list[TopicPartition]]
_Found = Mapping[str, Any]
"""Where offsets are written, by topic and partition."""


async def read_offsets(
    session: Session, topics: Iterable[TopicReading], which: Literal["starts", "high_watermarks", "ends"]
) -> None:
    """Fill in one array of each topic. What cannot be read stays UNREADABLE."""
    arrays = {}
    wanted: _ByLeader = defaultdict(list)
    for topic in topics:
        if which == "ends":  # Otherwise they are the high watermarks' own array.
            topic.ends = filled(UNREADABLE, len(topic.leaders))
        arrays[topic.name] = getattr(topic, which)
        for partition, leader in enumerate(topic.leaders):
            wanted[leader].append(TopicPartition(topic.name, partition))
    await _ask_leaders(session, which, wanted, arrays)


async def read_stable_offsets(
    session: Session, by_leader: Mapping[int, Sequence[tuple[str, int]]]
) -> dict[str, dict[int, int]]:
    found: defaultdict[str, dict[int, int]] = defaultdict(dict)
    wanted = {leader: [TopicPartition(*place) for place in places] for leader, places in by_leader.items()}
    await _ask_leaders(session, "stable_offsets", wanted, found)
    return found


async def _ask_leaders(session: Session, which: str, wanted: _ByLeader, found: _Found) -> None:
    stage, is_stable = "ends" if which == "high_watermarks" else which, which in ("ends", "stable_offsets")
    level = IsolationLevel.READ_COMMITTED if is_stable else IsolationLevel.READ_UNCOMMITTED
    client, spec = await session.client(), _EARLIEST if stage == "starts" else LATEST

    async def work_through(leader: int, queue: Iterator[Sequence[TopicPartition]]) -> None:
        for batch in queue:
            if leader not in session.silent:
                questions = dict.fromkeys(batch, spec)
                futures = client.admin.list_offsets(questions, isolation_level=level, request_timeout=NEVER)
                # A late answer is dropped: a log start read after the commits could show a loss that never was.
                if await session.answer_from(leader, client, futures):
                    _take(session, stage, futures, found)
                    continue
            session.note(stage, TIMED_OUT, f"broker {leader}", len(batch))

    if leaderless := wanted.pop(NO_LEADER, None):
        session.note(stage, "leader_not_available", _name(leaderless[0]), len(leaderless))
    queues = [(leader, batches(keys, BATCH)) for leader, keys in wanted.items()]
    await asyncio.gather(*(work_through(*each) for each in queues * BATCHES_IN_FLIGHT))


def _take(session: Session, stage: str, futures: Futures, found: _Found) -> None:
    for key, future in futures.items():
        try:
            offset = future.result().offset
        except Exception as error:
            session.note(stage, reason_of(error), _name(key))
            continue
        if offset >= 0:
            found[key.topic][key.partition] = offset
        else:  # A broken connection looks like the offset -1001.
            session.note(stage, TRANSPORT, _name(key))


def _name(key: TopicPartition) -> str:
    return f"partition {key.topic}:{key.partition}"
