"""Putting topics, records and commits into a lab.

Nothing here makes an AdminClient call about a group: those can crash the calling process.
"""

import itertools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from lagexporter.lab.errors import LabError

TIMEOUT = 90
HAS_SHARE_CONSUMER = hasattr(confluent_kafka, "ShareConsumer")  # 2.14, the client with Kerberos, has none
T = TypeVar("T")

# Brokers come and go on purpose here, and librdkafka would print every lost connection.
_quiet = logging.Logger(__name__)
_quiet.addHandler(logging.NullHandler())


def client_config(bootstrap: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return {
        "bootstrap.servers": bootstrap,
        "allow.auto.create.topics": False,
        "enable.sparse.connections": False,  # or a client often idles for a second before it connects
        "reconnect.backoff.max.ms": 500,
        "logger": _quiet,
        "log_level": 0,
        **(overrides or {}),
    }


def admin(bootstrap: str) -> AdminClient:
    """Use it in a `with` block."""
    return AdminClient(client_config(bootstrap))


def ask(bootstrap: str, what: str, call: Callable[[AdminClient], T]) -> T:
    """What `call` gives on an AdminClient, which is a new one for each try."""

    def attempt() -> T:
        with admin(bootstrap) as client:
            return call(client)

    return retried(attempt, what)


def change(
    bootstrap: str, what: str, call: Callable[[AdminClient], Mapping[Any, Any]], done_if: int | None = None
) -> None:
    """Wait for the futures of `call`. The error `done_if`, after a try whose answer was lost, is success."""
    tries = itertools.count()

    def attempt(client: AdminClient) -> None:
        again = next(tries)
        for future in call(client).values():
            if (error := future.exception()) and error.args[0].code() != done_if:
                raise error
            if error and not again:
                raise LabError(f"cannot {what}: {error}")

    ask(bootstrap, what, attempt)


def producer(bootstrap: str, config: Mapping[str, Any] | None = None) -> Producer:
    return Producer(client_config(bootstrap, {"enable.idempotence": True, "linger.ms": 1, **(config or {})}))


def consumer(bootstrap: str, group: str, config: Mapping[str, Any] | None = None) -> Consumer:
    """One that starts at the beginning and commits only when told to."""
    defaults = {
        "group.id": group,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
    }
    return Consumer(client_config(bootstrap, {**defaults, **(config or {})}))


def share_consumer(
    bootstrap: str, group: str, topic: str, config: Mapping[str, Any] | None = None
) -> "confluent_kafka.ShareConsumer":
    """A subscribed member of a share group that starts at the beginning, which is the group's setting."""
    earliest = ConfigEntry("share.auto.offset.reset", "earliest", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.GROUP, group, incremental_configs=[earliest])
    change(bootstrap, f"set up {group}", lambda client: client.incremental_alter_configs([resource]))
    settings = client_config(bootstrap, {"group.id": group, **(config or {})})
    del settings["allow.auto.create.topics"]  # A share consumer refuses it.
    member = confluent_kafka.ShareConsumer(settings)
    member.subscribe([topic])
    return member


def create_topic(
    bootstrap: str,
    topic: str,
    partitions: int = 1,
    *,
    copies: int = 1,
    replicas: Sequence[Sequence[int]] | None = None,
    config: Mapping[str, object] | None = None,
) -> str:
    """Create it and wait until its leaders serve it. `replicas` lists node ids for each partition."""
    settings = {key: str(value) for key, value in (config or {}).items()}
    if replicas:
        partitions = len(replicas)
        new = NewTopic(topic, partitions, replica_assignment=[list(ids) for ids in replicas], config=settings)
    else:
        new = NewTopic(topic, partitions, copies, config=settings)
    exists = KafkaError.TOPIC_ALREADY_EXISTS
    change(bootstrap, f"create {topic}", lambda client: client.create_topics([new]), done_if=exists)
    log_ends(bootstrap, topic, partitions)
    return topic


def log_ends(bootstrap: str, topic: str, partitions: int) -> list[int]:
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]

    def read(client: AdminClient) -> list[int]:
        client.list_topics(topic, timeout=5)  # finds the leaders sooner than the next call would
        questions = {TopicPartition(topic, each): latest for each in range(partitions)}
        answers = client.list_offsets(questions, request_timeout=5)
        ends = {key.partition: answer.result().offset for key, answer in answers.items()}
        if min(ends.values()) < 0:
            raise KafkaException("a leader did not answer")
        return [ends[each] for each in range(partitions)]

    return ask(bootstrap, f"read the ends of {topic}", read)


def produce(
    bootstrap: str,
    topic: str,
    count: int = 1,
    *,
    partition: int = 0,
    timestamps: Sequence[float] | None = None,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Append `count` records, or one for each of `timestamps` (seconds since the epoch)."""
    stamps = [0] * count if timestamps is None else [round(each * 1000) for each in timestamps]
    _send(bootstrap, topic, {partition: stamps}, config)


def fill(bootstrap: str, topic: str, counts: Sequence[int]) -> None:
    """Append that many records to each partition."""
    if any(counts):
        _send(bootstrap, topic, {partition: [0] * count for partition, count in enumerate(counts)}, None)


def _send(
    bootstrap: str, topic: str, stamps: Mapping[int, Sequence[int]], config: Mapping[str, Any] | None
) -> None:
    """A record for each timestamp in milliseconds, by partition. The timestamp 0 stands for now."""
    failures = []
    client = producer(bootstrap, {"queue.buffering.max.messages": 0, **(config or {})})
    # Or the first record waits a second for its leader. Records are retried by the producer itself.
    retried(lambda: client.list_topics(topic, timeout=10), f"find {topic}")
    for partition, each in stamps.items():
        for number, stamp in enumerate(each, 1):
            client.produce(
                topic,
                f"record-{number}".encode(),
                partition=partition,
                timestamp=stamp,
                on_delivery=lambda error, _: failures.append(error) if error else None,
            )
    if client.flush(TIMEOUT) or failures:
        raise LabError(f"cannot produce to {topic}: {failures[0] if failures else 'timed out'}")


def commit(bootstrap: str, group: str, topic: str, offsets: Mapping[int, int]) -> None:
    """Commit offsets, by partition, without joining. The group must have no members."""
    client = consumer(bootstrap, group)
    try:
        commit_with(client, topic, offsets)
    finally:
        client.close()


def commit_with(client: Consumer, topic: str, offsets: Mapping[int, int]) -> None:
    retried(lambda: commit_once(client, topic, offsets), f"commit to {topic}")


def commit_once(client: Consumer, topic: str, offsets: Mapping[int, int]) -> None:
    positions = [TopicPartition(topic, partition, offset) for partition, offset in offsets.items()]
    for result in client.commit(offsets=positions, asynchronous=False):
        if result.error:
            raise KafkaException(result.error)


def retried(attempt: Callable[[], T], what: str) -> T:
    """Ride out the errors of a broker, a leader or a coordinator that is not ready yet."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            return attempt()
        except KafkaException as error:
            if time.monotonic() > deadline:
                raise LabError(f"cannot {what}: {error}") from error
            time.sleep(0.05)
