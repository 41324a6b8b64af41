"""One configured cluster, as all of its readers share it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from lagexporter.connect.config import Connector
from lagexporter.model.connection import Connection, RejectedConfigError
from lagexporter.model.questions import Read, Validate
from lagexporter.model.reading import Reading
from lagexporter.model.selection import NameFilter, Selection, Shard
from lagexporter.settings import ClusterSettings, Settings
from lagexporter.settings.model import Mirror
from lagexporter.worker.memory import Memory
from lagexporter.worker.supervisor import Session, Worker, WorkerError

_CLIENT_CERTIFICATE = ("ssl.certificate.pem", "ssl.certificate.location", "ssl.keystore.location")


class Cluster:
    def __init__(self, settings: ClusterSettings, connector: Connector | None = None) -> None:
        self.settings = settings
        self.name = settings.kafka.name
        self.connector = connector or Connector(settings)
        self.mirrors: Sequence[tuple[Mirror, Cluster]] = ()
        """Those that copy from this cluster, each with its target."""
        self._groups = NameFilter(settings.group.filter, settings.group.exclude)
        self._topics = NameFilter(settings.topic.filter, settings.topic.exclude)
        self.last_seen: tuple[str | None, Mapping[int, str]] = None, {}
        self._memory = Memory()

    def with_settings(self, settings: ClusterSettings) -> "Cluster":
        """For settings that connect as these do. It keeps the token, and what earlier reads have learned."""
        cluster = Cluster(settings, self.connector)
        cluster.last_seen, cluster._memory = self.last_seen, self._memory
        return cluster

    @property
    def protections(self) -> set[str]:
        protocol, properties = self.connector.protocol, self.connector.offline_connection().properties
        has = {
            "TLS": protocol.endswith("SSL"),
            "a login": protocol.startswith("SASL"),
            "a client certificate": any(key in properties for key in _CLIENT_CERTIFICATE),
        }
        return {name for name, present in has.items() if present}

    def validate(self, worker: Worker, *, offline: bool = False) -> None:
        """Raises SettingsError if librdkafka refuses the settings. No broker is contacted."""
        connection = self.connector.offline_connection()
        if offline:
            connection = _without_login(connection)
        try:
            with worker.session(connection, self.settings.kafka.timeout) as session:
                session.ask(Validate())
        except RejectedConfigError as error:
            raise self.connector.explain_rejection(str(error)) from None
        except WorkerError:
            pass  # No fault of the settings. The first read reports it, should it last.

    @contextmanager
    def session(self, worker: Worker) -> Iterator[Session]:
        with worker.session(
            self.connector.connection(), self.settings.kafka.timeout, self._memory
        ) as session:
            yield session

    def selection(self, shard: Shard | None = None) -> Selection:
        return Selection(self._groups, self._topics, shard or Shard())

    def question(
        self, *, list_groups: bool, groups: Sequence[str], topics: Sequence[str], shard: Shard | None
    ) -> Read:
        cluster_id, brokers = self.last_seen
        return Read(
            self.selection(shard),
            list_groups=list_groups,
            groups=[*groups, *self.settings.group.name] if list_groups else groups,
            topics=topics,
            read_committed=self.settings.kafka.isolation_level == "read_committed",
            known_cluster_id=cluster_id,
            known_brokers=brokers,
        )

    def remember(self, reading: Reading) -> None:
        if reading.reached:
            self.last_seen = reading.cluster_id, reading.brokers


def linked(clusters: list[Cluster], mirrors: Sequence[Mirror]) -> list[Cluster]:
    """The clusters, each of which now knows the mirrors from it to the others."""
    by_name = {cluster.name: cluster for cluster in clusters}
    for cluster in clusters:
        own = [mirror for mirror in mirrors if mirror.source == cluster.name and mirror.target in by_name]
        cluster.mirrors = [(mirror, by_name[mirror.target]) for mirror in own]
    return clusters


def with_targets(source: Cluster, settings: Settings, groups: Sequence[str]) -> Cluster:
    """The source, ready to read the mirrors among these groups, or all. Other targets' secrets are not opened."""
    mirrors = [m for m in settings.mirrors if m.source == source.name and (m.name in groups or not groups)]
    targets = [Cluster(settings.cluster(name)) for name in {m.target for m in mirrors} - {source.name}]
    return linked([source, *targets], mirrors)[0]


def _without_login(connection: Connection) -> Connection:
    """As soon as a client is made, librdkafka would ask for its OIDC token or run kinit."""
    properties = dict(connection.properties)
    properties.pop("sasl.oauthbearer.method", None)
    if properties.get("sasl.mechanism") == "GSSAPI":
        properties["sasl.kerberos.min.time.before.relogin"] = "0"
    return replace(connection, properties=properties)
