"""Cluster metadata: the brokers, the topics asked for so far, and who coordinates which group."""

from array import array
from collections.abc import Collection, Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, TopicMetadata  # type: ignore[attr-defined]

from lagexporter.model.reading import NO_LEADER, UNREADABLE, Offsets, TopicReading, filled
from lagexporter.model.selection import NameFilter
from lagexporter.reader.admin.client import AdminCalls, reason_of

_OFFSETS_TOPIC = "__consumer_offsets"
_MOST_BY_NAME = 20
_NO_SUCH_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION)


class UnreachableError(Exception):
    """No broker gave metadata. The argument is the reason."""


def java_hash(text: str) -> int:
    """`Utils.abs(text.hashCode())`, by which Kafka places a group."""
    value = 0
    for unit in memoryview(text.encode("utf-16")[2:]).cast("H"):
        value = (31 * value + unit) & 0xFFFFFFFF
    return abs(value - (value >> 31 << 32)) & 0x7FFFFFFF


class Catalog:
    def __init__(self, client: AdminCalls, wanted: NameFilter) -> None:
        self.cluster_id: str | None = None
        self.brokers: dict[int, str] = {}
        self.topics: dict[str, TopicReading] = {}
        self.unavailable: dict[str, str] = {}
        self.coordinators: Offsets = array("q")
        """The leaders of the offsets topic. Empty if it is hidden from us."""
        self._client = client
        self._wanted = wanted

    def connect(self, known_id: str | None, known_brokers: Mapping[int, str]) -> None:
        """Find the cluster by its bootstrap addresses or, if those are down, by the brokers of the last read."""
        client = self._client
        others = set(known_brokers.values()) - set(client.config()["bootstrap.servers"].split(","))
        if not others or known_id is None:
            self._take(self._ask(client.admin, _OFFSETS_TOPIC, client.timeout))
            return
        try:
            self._take(self._ask(client.admin, _OFFSETS_TOPIC, client.timeout / 4))
        except UnreachableError:
            if not self._connect_by(",".join(others), known_id):
                self._take(self._ask(client.admin, _OFFSETS_TOPIC, client.timeout / 2))

    def _connect_by(self, servers: str, cluster_id: str) -> bool:
        admin = self._client.open_admin(servers)
        try:
            metadata = self._ask(admin, _OFFSETS_TOPIC, self._client.timeout / 4)
        except UnreachableError:
            return False
        if metadata.cluster_id != cluster_id:  # The address has passed to some other cluster.
            return False
        self._client.switch_to(admin, servers)
        self._take(metadata)
        return True

    def load_all(self) -> None:
        self._keep_topics(self._ask(self._client.admin, None, self._client.timeout))

    def load(self, names: Collection[str]) -> None:
        """Describe these topics afresh. Only a request by name tells a denied topic from a missing one."""
        left = sorted(names)
        for name in left:
            self.topics.pop(name, None)
        try:
            if len(left) > _MOST_BY_NAME:
                self.load_all()
            while left := [name for name in left if name not in self.topics]:
                self._keep_topics(self._ask(self._client.admin, left[-1], self._client.timeout))
                left.pop()
        except UnreachableError as error:
            self._client.note("metadata", error.args[0], f"topic {left[-1]}", len(left))
            self.unavailable.update(dict.fromkeys(left, error.args[0]))

    def coordinator_of(self, group: str) -> int:
        """A hint for scheduling, never for results: other brokers than Apache Kafka's place groups otherwise."""
        if not self.coordinators:
            return NO_LEADER
        return self.coordinators[java_hash(group) % len(self.coordinators)]

    def _ask(self, admin: AdminClient, topic: str | None, timeout: float) -> ClusterMetadata:
        self._client.alive()
        try:
            metadata = admin.list_topics(topic, timeout=timeout)
        except KafkaException as error:
            raise UnreachableError(reason_of(error)) from None
        if not metadata.brokers:
            raise UnreachableError("no_brokers")
        return metadata

    def _take(self, metadata: ClusterMetadata) -> None:
        self.cluster_id = metadata.cluster_id
        self.brokers = {id_: _address(str(b.host), b.port) for id_, b in sorted(metadata.brokers.items())}
        if offsets_topic := metadata.topics.get(_OFFSETS_TOPIC):
            self.coordinators = self._topic(_OFFSETS_TOPIC, offsets_topic).leaders

    def _keep_topics(self, metadata: ClusterMetadata) -> None:
        self._take(metadata)
        for name, topic in metadata.topics.items():
            if name in self.topics or not self._wanted.keeps(name):
                continue
            if topic.partitions:
                self.topics[name] = self._topic(name, topic)
                self.unavailable.pop(name, None)
            elif topic.error is not None and topic.error.code() not in _NO_SUCH_TOPIC:
                self.unavailable[name] = reason_of(topic.error)
                self._client.note("metadata", self.unavailable[name], f"topic {name}")

    def _topic(self, name: str, topic: TopicMetadata) -> TopicReading:
        partitions = [topic.partitions[index] for index in sorted(topic.partitions)]
        leaders = array("q", [p.leader if p.leader in self.brokers else NO_LEADER for p in partitions])
        high_watermarks = filled(UNREADABLE, len(partitions))
        return TopicReading(
            name=name,
            leaders=leaders,
            replicas=array("q", [len(p.replicas) for p in partitions]),
            in_sync=array("q", [len(p.isrs) for p in partitions]),
            preferred=array(
                "q", [p.replicas[:1] == [id_] for p, id_ in zip(partitions, leaders, strict=True)]
            ),
            starts=filled(UNREADABLE, len(partitions)),
            high_watermarks=high_watermarks,
            ends=high_watermarks,
        )


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
