"""The demo's live producer and its consumers: a healthy one, a slow one, a stuck one and a share consumer."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaException

from lagexporter.lab import clients
from lagexporter.lab.scenes import join

TOPIC = "payments"
PARTITIONS = 3
TICK = 0.2  # seconds between rounds; in each, every partition gets one record


@dataclass(frozen=True, slots=True)
class Reader:
    group: str
    per_round: int
    story: str


READERS = (
    Reader("payments-healthy", 1000, "keeps up"),
    Reader("payments-slow", 1, "reads a third of what arrives, and falls behind"),
    Reader("payments-stuck", 0, "holds its partitions and reads nothing"),
)
SHARE_READER = Reader("payments-shared", 1000, "is a share group, and keeps up")


@contextlib.contextmanager
def live_traffic(bootstrap: str) -> Iterator[None]:
    """On entry, every consumer but the share consumer has joined and has a commit on every partition."""
    clients.create_topic(bootstrap, TOPIC, PARTITIONS)
    consumers = {reader: _joined(bootstrap, reader) for reader in READERS}
    stopping = threading.Event()
    thread = threading.Thread(target=_run, args=(bootstrap, consumers, stopping), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(5)  # leaving a group takes long if Kafka is already gone


def _joined(bootstrap: str, reader: Reader) -> Consumer:
    consumer = clients.consumer(bootstrap, reader.group, {"client.id": reader.group})
    join(consumer, TOPIC)
    clients.commit_with(consumer, TOPIC, dict.fromkeys(range(PARTITIONS), 0))
    if not reader.per_round:
        consumer.pause(consumer.assignment())  # it goes on polling, or the group would drop it
    return consumer


def _run(bootstrap: str, consumers: dict[Reader, Consumer], stopping: threading.Event) -> None:
    producer = clients.producer(bootstrap)
    settings = {"client.id": SHARE_READER.group, "max.poll.records": SHARE_READER.per_round}
    sharer = None
    if clients.HAS_SHARE_CONSUMER:
        sharer = clients.share_consumer(bootstrap, SHARE_READER.group, TOPIC, settings)
    while not stopping.wait(TICK):
        with contextlib.suppress(BufferError):  # Kafka has been away for hours
            for partition in range(PARTITIONS):
                producer.produce(TOPIC, f"payment at {time.time():.3f}".encode(), partition=partition)
        producer.poll(0)
        for reader, consumer in consumers.items():
            if consumer.consume(reader.per_round or 1, 0.02):
                consumer.commit(asynchronous=True)
        if sharer is not None:
            with contextlib.suppress(KafkaException):
                sharer.poll(0.02)  # which acknowledges what the last call gave
    if sharer is not None:
        sharer.close()
    for consumer in consumers.values():
        consumer.close()
