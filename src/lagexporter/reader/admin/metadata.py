"""The two ways to ask the AdminClient for metadata, with one shape of answer."""

import asyncio
import ctypes
import sys
import time
from array import array
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from lagexporter.model.connection import join_address
from lagexporter.model.reading import NO_LEADER, UNREADABLE, TopicReading, filled
from lagexporter.reader.admin.calls import NEVER, reason_of
from lagexporter.reader.admin.client import OFFSETS_TOPIC, Client
from lagexporter.reader.session import Session

_NO_SUCH_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION)
_MOST_DOUBLINGS = 5
_NO_ID = "A" * 22  # From a broker before Kafka 2.8.
_HELD_ONCE = SimpleNamespace(topic_id=object())


class UnreachableError(Exception):
    """No broker gave metadata. The argument is the reason."""


class Metadata(NamedTuple):
    """A topic that does not exist is in neither of the last two."""

    cluster_id: str | None
    brokers: dict[int, str]
    topics: dict[str, TopicReading]
    unavailable: dict[str, str]


class _Partition(NamedTuple):
    leader: int
    replicas: Sequence[int]
    in_sync: int


async def list_topics(client: Client, topic: str | None, patience: float) -> Metadata:
    """All topics or one, from any broker that is connected.

    The client never forgets a topic that it was given by name, and asks for a missing one twice a second.
    """
    for _ in range(_MOST_DOUBLINGS):
        began = time.monotonic()
        try:
            found = await asyncio.to_thread(client.admin.list_topics, topic, timeout=patience)
            break
        except KafkaException as error:
            reason = reason_of(error)
        # The call has a fixed deadline, so a slow login or a long answer needs another try.
        if time.monotonic() - began < patience * 0.9 or client.last_heard() < began + patience / 2:
            raise UnreachableError(reason)
        patience *= 2
    else:
        raise UnreachableError(reason)
    if topic is None:
        client.listing_took = time.monotonic() - began

    metadata = _begin(found.cluster_id, found.brokers.values())
    for name, each in found.topics.items():
        partitions = (each.partitions[index] for index in sorted(each.partitions))
        _add(metadata, name, [_Partition(p.leader, p.replicas, len(p.isrs)) for p in partitions], each.error)
    return metadata


async def answers_a_new_client(session: Session, broker: int, address: str) -> bool:
    """A kept connection proves too little: it outlives a name that is gone, and a login that is now refused."""
    if broker in session.silent or (await session.client()).is_cut_off_from(broker):
        return False
    try:
        await list_topics(await session.spare_client(address), OFFSETS_TOPIC, session.timeout)
    except UnreachableError:
        return False
    return True


async def describe_topics(session: Session, names: Sequence[str], patience: float) -> Metadata | None:
    """In one round trip, but only from the broker that is named as controller. None if that one fails us."""
    client = await session.client()
    cluster = client.admin.describe_cluster(request_timeout=NEVER)
    topics = client.admin.describe_topics(TopicCollection(list(names)), request_timeout=NEVER)
    if not await session.answer_from_any(client, [{None: cluster}, topics], patience) or cluster.exception():
        return None
    metadata = _begin(cluster.result().cluster_id, cluster.result().nodes)
    for name, future in topics.items():
        if error := future.exception():
            if not isinstance(error, KafkaException) or error.args[0].code() < 0:  # Not the broker's answer.
                return None
            _add(metadata, name, [], error.args[0])
        else:
            partitions = [
                _Partition(p.leader.id if p.leader else NO_LEADER, [r.id for r in p.replicas], len(p.isr))
                for p in sorted(future.result().partitions, key=lambda partition: partition.id)
            ]
            _add(metadata, name, partitions, None)
            if name in metadata.topics:
                metadata.topics[name].id = topic_id(future.result())
    return metadata


def topic_id(description: Any) -> str | None:
    _mend_leak(description)
    return None if (found := str(description.topic_id)) == _NO_ID else found


def _mend_leak(description: Any) -> None:
    """The binding never gives up its reference to the id. For 200 topics, that would lose 100 MB a day."""
    if sys.getrefcount(description.topic_id) == sys.getrefcount(_HELD_ONCE.topic_id) + 1:
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(description.topic_id))


def _begin(cluster_id: str | None, nodes: Iterable[Any]) -> Metadata:
    brokers = {node.id: join_address(str(node.host), node.port) for node in nodes}
    if not brokers:
        raise UnreachableError("no_brokers")
    return Metadata(cluster_id, dict(sorted(brokers.items())), {}, {})


def _add(metadata: Metadata, name: str, partitions: list[_Partition], error: KafkaError | None) -> None:
    if partitions:
        metadata.topics[name] = _topic(name, partitions, metadata.brokers)
    elif error is not None and error.code() not in _NO_SUCH_TOPIC:
        metadata.unavailable[name] = reason_of(error)


def _topic(name: str, partitions: list[_Partition], brokers: dict[int, str]) -> TopicReading:
    leaders = [p.leader if p.leader in brokers else NO_LEADER for p in partitions]
    high_watermarks = filled(UNREADABLE, len(partitions))
    return TopicReading(
        name=name,
        leaders=array("q", leaders),
        replicas=array("q", [len(p.replicas) for p in partitions]),
        in_sync=array("q", [p.in_sync for p in partitions]),
        preferred=array("q", [p.replicas[:1] == [id_] for p, id_ in zip(partitions, leaders, strict=True)]),
        starts=filled(UNREADABLE, len(partitions)),
        high_watermarks=high_watermarks,
        ends=high_watermarks,
    )
