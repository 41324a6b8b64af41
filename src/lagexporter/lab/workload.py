"""Real producers and consumers that work at set rates, from which an incident can be staged.

Both go by the clock and not by rounds, so their rates hold on a busy machine.
"""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from lagexporter.lab import clients
from lagexporter.lab.errors import LabError

_TICK = 0.25
_BATCH_SECONDS = 0.5
"""A member takes this much work at a time, and commits when it is done."""
_LEAVING_SECONDS = 5.0


class Actor(Protocol):
    def run(self, stopping: threading.Event) -> None: ...


@contextlib.contextmanager
def running(actors: Iterable[Actor]) -> Iterator[None]:
    """Each on a thread of its own."""
    stopping = threading.Event()
    threads = [threading.Thread(target=actor.run, args=(stopping,), daemon=True) for actor in actors]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        deadline = time.monotonic() + _LEAVING_SECONDS  # leaving a group takes long if Kafka is already gone
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


class Feed:
    """One producer. `rates` has each topic's records a second, by partition, and may be changed as it runs."""

    def __init__(self, bootstrap: str, rates: Mapping[str, Sequence[float]]) -> None:
        self.rates = dict(rates)
        self._bootstrap = bootstrap

    def run(self, stopping: threading.Event) -> None:
        producer, last = clients.producer(self._bootstrap), time.monotonic()
        owed: dict[tuple[str, int], float] = {}
        while not stopping.wait(_TICK):
            before, last = last, time.monotonic()
            for topic, rates in list(self.rates.items()):
                for partition, rate in enumerate(rates):
                    due = owed.get((topic, partition), 0.0) + rate * (last - before)
                    owed[topic, partition] = due % 1
                    with contextlib.suppress(BufferError):  # Kafka has been away for hours
                        for _ in range(int(due)):
                            producer.produce(topic, b"record", partition=partition)
            producer.poll(0)


class PacedMember:
    """A member that sleeps for each record, and so takes `rate` a second at most.

    At rate 0 it hangs, but stays in its group. `poison` is a partition and an offset that it never gets past.
    Both may be changed as it runs.
    """

    def __init__(
        self,
        bootstrap: str,
        group: str,
        topic: str,
        rate: float,
        *,
        poison: tuple[int, int] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.rate, self.poison, self.partitions = rate, poison, 0
        self._bootstrap, self._group, self._topic = bootstrap, group, topic
        self._config = {"fetch.wait.max.ms": 500, **(config or {})}
        if self._config.get("group.protocol") != "consumer":
            self._config.setdefault("heartbeat.interval.ms", 1000)  # how soon it hears of a rebalance

    def run(self, stopping: threading.Event) -> None:
        consumer = clients.consumer(self._bootstrap, self._group, self._config)
        consumer.subscribe([self._topic])
        free_at = time.monotonic()
        while not stopping.is_set():
            rate = self.rate
            records = self._take(consumer, max(round(rate * _BATCH_SECONDS), 1))
            if rate and records:
                # Time lost to other processes is made up for, but idle time is not saved up.
                free_at = max(free_at, time.monotonic() - 2 * _BATCH_SECONDS) + len(records) / rate
                stopping.wait(free_at - time.monotonic())
                self._commit(consumer, records)
            elif records:
                consumer.pause(consumer.assignment())
        consumer.close()

    def _take(self, consumer: Consumer, most: int) -> list[tuple[int, int]]:
        """The partition and offset of each record that it can handle."""
        messages: list[Message] = consumer.consume(most, _BATCH_SECONDS)
        self.partitions = len(consumer.assignment())
        records = [(each.partition() or 0, each.offset() or 0) for each in messages if not each.error()]
        if self.poison is None:
            return records
        poisoned, first = self.poison
        if self.poison in records:
            consumer.pause([TopicPartition(self._topic, poisoned)])
        return [
            (partition, offset) for partition, offset in records if partition != poisoned or offset < first
        ]

    def _commit(self, consumer: Consumer, records: Sequence[tuple[int, int]]) -> None:
        offsets = [
            TopicPartition(self._topic, partition, last + 1) for partition, last in dict(records).items()
        ]
        with contextlib.suppress(KafkaException):  # as in a rebalance
            consumer.commit(offsets=offsets, asynchronous=True)


def wait_until_shared(members: Sequence[PacedMember], partitions: int) -> None:
    """Until each of a group's members has its part of the partitions."""
    deadline = time.monotonic() + clients.TIMEOUT
    while True:
        counts = [member.partitions for member in members]
        if sum(counts) == partitions and max(counts) - min(counts) <= 1:
            return
        if time.monotonic() > deadline:
            raise LabError("some consumers could not join their group")
        time.sleep(0.05)
