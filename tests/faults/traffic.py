"""A producer and two consumer groups that work through the faults, and record what they know."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from confluent_kafka import KafkaException, TopicPartition

from lagexporter.lab import clients

TOPIC, PARTITIONS = "live", 3
GROUPS = {
    "live-classic": {"group.protocol": "classic", "session.timeout.ms": 6000, "heartbeat.interval.ms": 500},
    "live-kip-848": {"group.protocol": "consumer"},
}
_IMPATIENT = {"socket.timeout.ms": 4000, "topic.metadata.refresh.interval.ms": 1000}


class Writer:
    def __init__(self, lab, truth):
        self._truth, self._sent, self._duplicates = truth, 0, [0] * PARTITIONS
        self._producer = clients.producer(lab.bootstrap, _IMPATIENT | {"message.timeout.ms": 0})

    def step(self):
        self._sent += 1
        delivered = partial(self._delivered, self._sent, time.monotonic())
        for partition in range(PARTITIONS):
            self._truth.may_reach((None, TOPIC, partition), self._sent + self._duplicates[partition])
            self._producer.produce(TOPIC, b"live", partition=partition, on_delivery=delivered)
        self._producer.poll(0)

    def close(self):
        self._producer.flush(30)
        self._producer.purge()  # nothing may arrive in the next cluster

    def _delivered(self, number, sent_at, error, message):
        if error or (message.offset() or 0) <= 0:
            return
        partition, end = message.partition(), message.offset() + 1
        # Even an idempotent producer can write a record twice, if it takes a new epoch between two tries.
        if (extra := end - number - self._duplicates[partition]) > 0:
            self._duplicates[partition] += extra
            self._truth.was_higher((None, TOPIC, partition), extra, sent_at)
        self._truth.has_reached((None, TOPIC, partition), end)


class Reader:
    """Its commits never go back, and one is under way at a time, so the last acknowledged is a floor."""

    def __init__(self, lab, truth, group):
        self._truth, self._group = truth, group
        self._read, self._committing = {}, False
        config = _IMPATIENT | GROUPS[group] | {"on_commit": self._committed}
        self._consumer = clients.consumer(lab.bootstrap, group, config)
        self._consumer.subscribe([TOPIC])

    def step(self):
        for message in self._consumer.consume(1000, 0.001):
            if not message.error():
                partition = message.partition()
                self._read[partition] = max(self._read.get(partition, 0), message.offset() + 1)
        if self._read and not self._committing:
            for partition, offset in self._read.items():
                self._truth.may_reach((self._group, TOPIC, partition), offset)
            with contextlib.suppress(KafkaException):
                self._consumer.commit(offsets=[TopicPartition(TOPIC, *each) for each in self._read.items()])
                self._committing = True

    def close(self):
        self._consumer.close()

    def _committed(self, error, partitions):
        self._committing = False
        for each in partitions:
            if not error and not each.error:
                self._truth.has_reached((self._group, TOPIC, each.partition), each.offset)


@contextlib.contextmanager
def traffic(lab, truth):
    stopping = threading.Event()

    def work(kind, *args):
        with contextlib.closing(kind(lab, truth, *args)) as client:
            while not stopping.wait(0.15):
                client.step()

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work, Writer), *(pool.submit(work, Reader, group) for group in GROUPS)]
        try:
            yield
        finally:
            stopping.set()
    for each in running:
        each.result()
