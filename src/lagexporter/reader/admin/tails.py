"""Fetches past a commit, by a librdkafka consumer. Its records are dropped unread."""

import threading
import time
from itertools import chain

from confluent_kafka import Consumer, KafkaError, TopicPartition

from lagexporter.model.questions import ReadTails
from lagexporter.model.reading import TailAnswer, TailAnswers, TailQuery
from lagexporter.reader.admin.calls import AdminCalls, in_thread, reason_of
from lagexporter.reader.tails import rounds

_IDLE_LIMIT = 540.0  # A consumer goes on asking for the metadata of every topic that it has read.
_CONSUMER = {
    # It must have a group id, but it is assigned its partitions, joins nothing and commits nothing.
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    # At an open transaction the end-of-partition event then comes early, and proves nothing beyond it.
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "max.partition.fetch.bytes": 65536,
    # The default would not fit under a lowered receive.message.max.bytes.
    "fetch.max.bytes": 65536,
    "message.max.bytes": 65536,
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

    def read(self, client: AdminCalls, question: ReadTails) -> TailAnswers:
        found, deadline = TailAnswers([], {}), time.monotonic() + question.budget
        if not self._turn.acquire(timeout=question.budget):
            return found
        try:
            if self._consumer is None:
                self._consumer = Consumer(client.handle.config() | _CONSUMER | {"group.id": question.group})
            for queries in rounds(chain.from_iterable(question.by_leader.values()), question.untiered):
                if time.monotonic() < deadline:
                    _read(client, self._consumer, queries, deadline, found)
            return found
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
    client: AdminCalls, consumer: Consumer, queries: list[TailQuery], deadline: float, found: TailAnswers
) -> None:
    asked: dict[object, TailQuery] = {(query.topic, query.partition): query for query in queries}
    consumer.assign([TopicPartition(query.topic, query.partition, query.position) for query in queries])
    while asked and time.monotonic() < deadline:
        client.alive()
        message = consumer.poll(0.05)
        if message is None or not (query := asked.pop((message.topic(), message.partition()), None)):
            continue
        consumer.incremental_unassign([TopicPartition(query.topic, query.partition)])
        error, offset = message.error(), message.offset()
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            found.failures[query] = reason_of(error)
        elif offset is not None and offset >= query.position:
            found.answers.append(TailAnswer(query, offset, found_record=error is None))
    consumer.unassign()
