"""Fetches that prove whether anything but transaction markers and aborted records lies past a commit."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from confluent_kafka import Consumer, KafkaError, TopicPartition

from lagexporter.model.reading import TailAnswer, TailQuery
from lagexporter.reader.admin.calls import AdminCalls, in_thread, reason_of

_AT_ONCE = 50
_IDLE_LIMIT = 60.0  # A consumer goes on asking for the metadata of every topic that it has read.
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


class TailReader:
    """One consumer for a cluster's sessions, which take turns. It is kept while it is in use."""

    def __init__(self) -> None:
        self._consumer: Consumer | None = None
        self._turn = threading.Lock()
        self._used = 0.0

    def read(
        self, client: AdminCalls, queries: Sequence[TailQuery], budget: float
    ) -> tuple[list[TailAnswer], set[str]]:
        deadline = time.monotonic() + budget
        if not self._turn.acquire(timeout=budget):
            return [], set()
        try:
            if self._consumer is None:
                self._consumer = Consumer(client.handle.config() | _CONSUMER)
            return _read(client, self._consumer, deque(queries), deadline)
        finally:
            self._used = time.monotonic()
            self._turn.release()

    def tend(self) -> None:
        if time.monotonic() - self._used > _IDLE_LIMIT:
            self.close()

    def close(self) -> None:
        with self._turn:
            if self._consumer is not None:
                in_thread(self._consumer.close)
                self._consumer = None


def _read(
    client: AdminCalls, consumer: Consumer, waiting: deque[TailQuery], deadline: float
) -> tuple[list[TailAnswer], set[str]]:
    answers: list[TailAnswer] = []
    refusals: set[str] = set()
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
    consumer.unassign()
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
