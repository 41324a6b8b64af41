"""The two exercises from which people learn consumer lag, in their final state."""

import time
from collections.abc import Sequence

from confluent_kafka import Consumer

from lagexporter.lab import clients
from lagexporter.lab.errors import LabError


def set_up_labs(bootstrap: str) -> None:
    # Stop, resume, replay: both groups have read all four records.
    _fill(bootstrap, "orders-progress", [4])
    _visit(bootstrap, "orders-review", "orders-progress", [4])
    _visit(bootstrap, "orders-independent", "orders-progress", [4])
    # Lag over partitions: four of seven records are read, which leaves a lag of 3.
    _fill(bootstrap, "orders", [0, 1, 3, 0, 1, 2])
    _visit(bootstrap, "billing", "orders", [0, 1, 3, 0, 0, 0])


def join(consumer: Consumer, topic: str) -> None:
    """Subscribe, and wait for partitions."""
    consumer.subscribe([topic])
    deadline = time.monotonic() + clients.TIMEOUT
    while not consumer.assignment():
        if time.monotonic() > deadline:
            raise LabError(f"a consumer of {topic} could not join its group")
        consumer.poll(0.05)


def _fill(bootstrap: str, topic: str, ends: Sequence[int]) -> None:
    clients.create_topic(bootstrap, topic, len(ends))
    clients.fill(bootstrap, topic, ends)


def _visit(bootstrap: str, group: str, topic: str, commits: Sequence[int]) -> None:
    """Join, commit and leave, as a console consumer does."""
    consumer = clients.consumer(bootstrap, group)
    try:
        join(consumer, topic)
        clients.commit_with(consumer, topic, dict(enumerate(commits)))
    finally:
        consumer.close()
