"""Fetches that prove whether anything but transaction markers and aborted records lies past a commit."""

import time
from collections import deque
from collections.abc import Sequence

from confluent_kafka import Consumer, KafkaError, TopicPartition

from lagexporter.model.reading import TailAnswer, TailQuery
from lagexporter.reader.admin.client import AdminCalls, reason_of

_AT_ONCE = 50
_CONSUMER = {
    # Required, but never used: the consumer is assigned its partitions, joins nothing and commits nothing.
    "group.id": "lagexporter-tail",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    # At an open transaction the end-of-partition event then comes early, and proves nothing beyond it.
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "max.partition.fetch.bytes": 65536,
    "queued.min.messages": 1,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 10,
}


def read_tails(
    client: AdminCalls, queries: Sequence[TailQuery], budget: float
) -> tuple[list[TailAnswer], set[str]]:
    deadline = time.monotonic() + budget
    answers: list[TailAnswer] = []
    refusals: set[str] = set()
    waiting = deque(queries)
    with Consumer(client.config() | _CONSUMER) as consumer:
        while waiting and time.monotonic() < deadline:
            asked = _take_distinct_partitions(waiting)
            consumer.assign([TopicPartition(q.topic, q.partition, q.position) for q in asked.values()])
            while asked and time.monotonic() < deadline:
                client.alive()
                message = consumer.poll(0.05)
                if message is None or not (query := asked.pop((message.topic(), message.partition()), None)):
                    continue
                consumer.incremental_unassign([TopicPartition(query.topic, query.partition)])
                error, offset = message.error(), message.offset()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    refusals.add(reason_of(error))
                elif offset is not None and offset >= query.position:
                    answers.append(TailAnswer(query, offset, found_record=error is None))
    return answers, refusals


def _take_distinct_partitions(waiting: deque[TailQuery]) -> dict[tuple[str | None, int | None], TailQuery]:
    """An assignment cannot hold a partition twice."""
    taken: dict[tuple[str | None, int | None], TailQuery] = {}
    put_off = []
    while waiting and len(taken) < _AT_ONCE:
        query = waiting.popleft()
        if taken.setdefault((query.topic, query.partition), query) is not query:
            put_off.append(query)
    waiting.extendleft(reversed(put_off))
    return taken
