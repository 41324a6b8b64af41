"""Small steps for putting a lab into a state. Each takes the lab first and returns when Kafka has done it."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from lagexporter.lab import Lab, clients
from tests.support.waiting import until


def unique(stem="name"):
    """A topic or group name that no other test uses. As a filter, it matches only names that contain it."""
    return f"{stem}-{uuid.uuid4().hex[:10]}"


def admin(lab):
    """For a `with` block. Prefer `ask` and `change`, which retry. Calls about groups can crash the test run."""
    return clients.admin(lab.bootstrap)


def ask(lab, call):
    """What `call` gives on an AdminClient, tried until Kafka answers."""
    return clients.ask(lab.bootstrap, "ask Kafka", call)


def change(lab, call, done_if=None):
    """As in `change(lab, lambda client: client.delete_topics([topic]))`, tried until Kafka has done it."""
    clients.change(lab.bootstrap, "change Kafka", call, done_if)


def create_topic(lab, name=None, partitions=1, *, ends=None, **options):
    """Return the new topic's name. `ends=[4, 0, 2]` makes three partitions with that many records.

    Options: `config={"retention.ms": 1000}`; `copies=3`, or `replicas=[[1, 2], [3, 1]]` as node ids.
    """
    name = clients.create_topic(
        lab.bootstrap, name or unique("topic"), len(ends or ()) or partitions, **options
    )
    clients.fill(lab.bootstrap, name, ends or ())
    return name


def delete_topic(lab, topic):
    change(lab, lambda client: client.delete_topics([topic]), done_if=KafkaError.UNKNOWN_TOPIC_OR_PART)
    until(lambda: topic not in topics(lab))


def topics(lab):
    """Each topic's metadata, by name."""
    return ask(lab, lambda client: client.list_topics(timeout=10).topics)


def groups(lab):
    """The ids of all consumer groups."""

    def listed(client):
        answer = client.list_consumer_groups().result()
        if answer.errors:
            raise KafkaException(answer.errors[0])
        return {each.group_id for each in answer.valid}

    return ask(lab, listed)


def produce(lab, topic, count=1, **options):
    """Options: `partition=0`; `timestamps=[seconds since the epoch, ...]` in place of a count."""
    clients.produce(lab.bootstrap, topic, count, **options)


def commit(lab, group, topic, offsets):
    """Commit without joining. `offsets` is a number for partition 0, a list with None for gaps, or a dict."""
    clients.commit(lab.bootstrap, group, topic, _by_partition(offsets))


def committed(lab, group, topic, partitions=1):
    """The group's commit on each partition, or None."""
    client = clients.consumer(lab.bootstrap, group)
    try:
        asked = [TopicPartition(topic, each) for each in range(partitions)]
        found = clients.retried(lambda: client.committed(asked, timeout=10), "read commits")
        return [each.offset if each.offset >= 0 else None for each in found]
    finally:
        client.close()


def delete_records(lab, topic, before, partition=0):
    """Move the log start, as retention would."""
    change(lab, lambda client: client.delete_records([TopicPartition(topic, partition, before)]))


def _by_partition(offsets):
    if isinstance(offsets, int):
        return {0: offsets}
    pairs = offsets.items() if isinstance(offsets, dict) else enumerate(offsets)
    return {partition: offset for partition, offset in pairs if offset is not None}


class Member:
    """A live member of a group, for a `with` block. It commits only when told to.

    `protocol` is "classic", or "consumer" for KIP-848. Entering does not wait for partitions: `settled` does.
    """

    def __init__(self, lab, group, *topics, protocol="classic", client_id="member", config=None):
        settings = {"group.protocol": protocol, "client.id": client_id}
        if protocol == "classic":
            settings["heartbeat.interval.ms"] = 300  # how soon it hears of a rebalance
        self.client_id = client_id
        self.consumer = clients.consumer(lab.bootstrap, group, settings | (config or {}))
        self.partitions = None if protocol == "classic" else set()
        """The (topic, partition) pairs that it owns; None until a classic member has joined."""
        self._topics = list(topics)
        self._leaving = threading.Event()
        self._thread = ThreadPoolExecutor(1)  # a commit hangs if another thread polls meanwhile

    def __enter__(self):
        self.consumer.subscribe(self._topics, on_assign=self._gained, on_revoke=self._lost)
        self._thread.submit(self._poll)
        return self

    def __exit__(self, *_):
        self.leave()

    def commit(self, offsets, topic=None):
        """Commit, once it owns some partition."""
        until(lambda: self.partitions)
        arguments = self.consumer, topic or self._topics[0], _by_partition(offsets)
        clients.retried(lambda: self._thread.submit(clients.commit_once, *arguments).result(), "commit")

    def leave(self):
        if not self._leaving.is_set():
            self._leaving.set()
            self._thread.submit(self.consumer.close).result()
            self._thread.shutdown()

    def _poll(self):
        if not self._leaving.is_set():
            self.consumer.consume(1000, 0.1)
            self._thread.submit(self._poll)

    def _gained(self, _, partitions):
        self.partitions = (self.partitions or set()) | {(each.topic, each.partition) for each in partitions}

    def _lost(self, _, partitions):
        self.partitions = (self.partitions or set()) - {(each.topic, each.partition) for each in partitions}


def settled(members, partitions):
    """Wait until these members share that many partitions evenly. An idle KIP-848 one may yet be joining."""

    def even():
        if any(member.partitions is None for member in members):
            return False
        counts = [len(member.partitions or ()) for member in members]
        return sum(counts) == partitions and max(counts) - min(counts) <= 1

    until(even)


def secured_lab(users, nodes=1, properties=None):
    """A Lab, not yet started, with ACLs and a SASL PLAIN listener at `lab.address("SASL")`.

    `users` maps names to passwords. They may do nothing until `allow`ed; the plain listener may do all.
    """
    accounts = " ".join(f'user_{name}="{password}"' for name, password in users.items())
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"
        ),
    }
    return Lab(nodes, listeners={"SASL": "SASL_PLAINTEXT"}, properties=settings | (properties or {}))


def allow(lab, user, operation, kind, name="*", *, prefixed=False):
    """Grant, as in `allow(lab, "ann", "describe", "group", "billing")`, or on a topic or cluster."""
    rule = (
        ResourceType.BROKER if kind == "cluster" else ResourceType[kind.upper()],
        "kafka-cluster" if kind == "cluster" else name,
        ResourcePatternType.PREFIXED if prefixed else ResourcePatternType.LITERAL,
        f"User:{user}",
        "*",
        AclOperation[operation.upper()],
        AclPermissionType.ALLOW,
    )
    change(lab, lambda client: client.create_acls([AclBinding(*rule)]))
    until(lambda: ask(lab, lambda client: client.describe_acls(AclBindingFilter(*rule)).result()))
