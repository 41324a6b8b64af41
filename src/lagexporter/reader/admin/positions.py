"""MirrorMaker's positions, from Connect's offsets topic on the target. No other records are ever decoded."""

import asyncio
import json
import time
from collections.abc import Sequence
from operator import le

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from lagexporter.model.mirrors import Bookmark, Copied, News
from lagexporter.model.questions import ReadPositions
from lagexporter.model.reading import DENIED, NO_COMMIT, UNREADABLE, TopicReading
from lagexporter.model.selection import NameFilter, is_topic_name
from lagexporter.reader.admin.calls import reason_of
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.consumer import FETCH_ONLY, KeptConsumer
from lagexporter.reader.admin.log_offsets import read_offsets
from lagexporter.reader.session import Session

_MOST_PARTITIONS = 200_000  # Of one source topic. A wild number in a key would otherwise cost gigabytes.
_LONGEST_RECORD = 4096
_TICK = 0.1
_CONSUMER = {
    **FETCH_ONLY,  # It reads committed records alone: in exactly-once mode, an aborted position was never reached.
    "fetch.max.bytes": 1 << 19,
    "message.max.bytes": 1 << 19,
    "queued.min.messages": 5000,
    "fetch.wait.max.ms": 50,
}


async def read_positions(session: Session, question: ReadPositions) -> News:
    catalog, name = Catalog(session, NameFilter(), all_topics=False), question.topic
    if not await catalog.connect(question.known_cluster_id, question.known_brokers):
        return News(failure="target_unreachable", client_errors=session.client_errors())
    await catalog.load([name])
    if (log := catalog.topics.get(name)) is None:
        return News(failure=f"offsets_topic_{catalog.unavailable.get(name, 'missing')}")
    await asyncio.gather(*(read_offsets(session, [log], which) for which in ("starts", "high_watermarks")))
    if UNREADABLE in log.starts + log.high_watermarks:
        reason = next((problem.reason for problem in session.problems()), DENIED)
        return News(failure=f"offsets_topic_{reason}", client_errors=session.client_errors())

    bookmark = Bookmark(catalog.cluster_id, log.id, log.starts[:])
    news = News(bookmark, from_the_start=True)
    if (last := question.bookmark) and last[:2] == bookmark[:2] and _lie_within(last.offsets, log):
        news = News(last)
    kept, client = (
        session.connections.mirrors.setdefault(question.mirror, KeptConsumer()),
        await session.client(),
    )
    own = {"bootstrap.servers": ",".join(catalog.brokers.values()), "group.id": question.mirror}

    def read() -> str | None:
        with kept.turn:
            if kept.made_for != (own, bookmark[:2]):
                kept.drop()
            kept.consumer = kept.consumer or Consumer({**client.config(), **_CONSUMER, **own})
            kept.made_for = None  # Until this read has gone well, the consumer is not to be used again.
            failure = _read_to_the_end(kept.consumer, question, log, news, session.timeout)
            if failure in (None, DENIED, "open_transaction"):
                kept.consumer.unassign()
                kept.made_for, kept.used = (own, bookmark[:2]), time.monotonic()
            else:
                kept.drop()
            return failure

    failure = await asyncio.to_thread(read)
    return News(failure=f"offsets_topic_{failure}") if failure else news


def _lie_within(offsets: Sequence[int], log: TopicReading) -> bool:
    same_width = len(offsets) == len(log.starts)
    return same_width and all(map(le, log.starts, offsets)) and all(map(le, offsets, log.high_watermarks))


def _read_to_the_end(
    consumer: Consumer, question: ReadPositions, log: TopicReading, news: News, timeout: float
) -> str | None:
    """Up to the high watermarks: behind an open transaction there may be newer positions."""
    assert news.bookmark
    reached, ends = news.bookmark.offsets, log.high_watermarks
    consumer.assign([TopicPartition(log.name, *each) for each in enumerate(reached)])
    left, held_back, heard = set(range(len(ends))), set[int](), time.monotonic()
    while left:
        if time.monotonic() - heard > timeout:
            return "open_transaction" if left <= held_back else "timed_out"
        message = consumer.poll(_TICK)
        if message is None or message.topic() != log.name:
            continue
        error, partition, offset = message.error(), message.partition(), message.offset()
        if error and error.code() != KafkaError._PARTITION_EOF:
            return reason_of(error)
        if partition is None or offset is None or partition not in left:
            continue
        if error:
            held_back.add(partition)
        else:
            _take(message, question, news)
        reached[partition], heard = offset if error else offset + 1, time.monotonic()
        if reached[partition] >= ends[partition]:
            left.remove(partition)
    return None


def _take(record: Message, question: ReadPositions, news: News) -> None:
    """The key is [connector, {cluster, partition, topic}], and the value {offset: the last one copied}."""
    key, value = record.key() or b"", record.value()
    if max(len(key), len(value or b"")) > _LONGEST_RECORD:
        return
    try:
        connector, source = json.loads(key)
        alias, topic, partition = source["cluster"], source["topic"], source["partition"]
        last = -1 if value is None else json.loads(value)["offset"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return
    is_ours = alias == question.alias and type(connector) is str and question.connector in (None, connector)
    is_place = is_topic_name(topic) and type(partition) is int and 0 <= partition < _MOST_PARTITIONS
    if is_ours and is_place and type(last) is int and -1 <= last < 2**63 - 1:
        if (connector, topic) not in news.copied:
            news.copied[connector, topic] = Copied.nothing()
        position = last + 1 or NO_COMMIT
        news.copied[connector, topic].put(partition, position, max(record.timestamp()[1], 1))
