"""One configured cluster, as all of its readers share it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from lagexporter.connect.config import Connector
from lagexporter.model.connection import RejectedConfigError
from lagexporter.model.questions import Read, Validate
from lagexporter.model.reading import Reading
from lagexporter.model.selection import NameFilter, Selection, Shard
from lagexporter.settings import ClusterSettings
from lagexporter.worker.supervisor import Session, Worker, WorkerError


class Cluster:
    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self.name = settings.kafka.name
        self.connector = Connector(settings)
        self._groups = NameFilter(settings.group.filter, settings.group.exclude)
        self._topics = NameFilter(settings.topic.filter, settings.topic.exclude)
        self._last_seen: tuple[str | None, Mapping[int, str]] = None, {}

    def validate(self, worker: Worker) -> None:
        """Raises SettingsError if librdkafka refuses the settings."""
        try:
            with worker.session(self.connector.offline_connection(), self.settings.kafka.timeout) as session:
                session.ask(Validate())
        except RejectedConfigError as error:
            raise self.connector.explain_rejection(str(error)) from None
        except WorkerError:
            pass  # No fault of the settings. The first read reports it, should it last.

    @contextmanager
    def session(self, worker: Worker) -> Iterator[Session]:
        with worker.session(self.connector.connection(), self.settings.kafka.timeout) as session:
            yield session

    def selection(self, shard: Shard | None = None) -> Selection:
        return Selection(self._groups, self._topics, shard or Shard())

    def question(
        self, *, list_groups: bool, groups: Sequence[str], topics: Sequence[str], shard: Shard | None
    ) -> Read:
        cluster_id, brokers = self._last_seen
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
            self._last_seen = reading.cluster_id, reading.brokers
