"""What one read knows of the cluster: its brokers, the topics asked for so far, and who coordinates groups."""

import time
from array import array
from collections.abc import Collection, Mapping
from contextlib import suppress

from lagexporter.model.reading import Offsets, TopicReading
from lagexporter.model.selection import NameFilter
from lagexporter.reader.admin.calls import AdminCalls
from lagexporter.reader.admin.handle import Handle
from lagexporter.reader.admin.metadata import Metadata, UnreachableError, describe_topics, list_topics
from lagexporter.reader.trouble import LATE

OFFSETS_TOPIC = "__consumer_offsets"
_MOST_ONE_BY_ONE = 20
_NAMING_CLIENTS_LIFE = 30.0


class Catalog:
    def __init__(self, client: AdminCalls, wanted: NameFilter, *, all_topics: bool) -> None:
        self.cluster_id: str | None = None
        self.brokers: dict[int, str] = {}
        self.topics: dict[str, TopicReading] = {}
        self.unavailable: dict[str, str] = {}
        self.coordinators: Offsets = array("q")
        """The leaders of the offsets topic. Empty if it is hidden from us."""
        self._client, self._wanted, self._all_topics = client, wanted, all_topics

    def connect(self, known_id: str | None, known_brokers: Mapping[int, str]) -> None:
        """Ask the kept client, or else find the cluster anew. Raises UnreachableError."""
        try:
            metadata = self._ask_kept_client(known_id) or self._find_cluster(known_id, known_brokers)
        except UnreachableError:
            self._client.drop_client()
            raise
        self._client.handle.proven = True
        self._take(metadata, keep_topics=self._all_topics)

    def _ask_kept_client(self, known_id: str | None) -> Metadata | None:
        """The broker that it picks may have frozen, and a new client would pass that one over."""
        client = self._client
        if not client.handle.proven:
            return None
        with suppress(UnreachableError):
            metadata = self._greet(max(client.timeout / 2, 2 * client.handle.listing_took))
            if known_id in (None, metadata.cluster_id):
                return metadata
        client.drop_client()
        return None

    def _find_cluster(self, known_id: str | None, known_brokers: Mapping[int, str]) -> Metadata:
        """By its bootstrap addresses or, if those are down, by the brokers of the last read."""
        client = self._client
        others = set(known_brokers.values()) - set(client.handle.config()["bootstrap.servers"].split(","))
        if not others or known_id is None:
            return self._greet(client.timeout)
        with suppress(UnreachableError):
            return self._greet(client.timeout / 4)
        spare = client.spare(",".join(others))
        with suppress(UnreachableError):
            metadata = list_topics(client, spare, None, client.timeout / 4)
            if metadata.cluster_id == known_id:  # Or the address has passed to some other cluster.
                client.switch_to(spare)
                return metadata
        return self._greet(client.timeout / 2)

    def _greet(self, patience: float) -> Metadata:
        if self._all_topics:
            return list_topics(self._client, self._client.handle, None, patience)
        return self._by_name([OFFSETS_TOPIC], patience)

    def load(self, names: Collection[str]) -> None:
        """Describe these topics afresh. Only a request by name tells a denied topic from a missing one."""
        if not names:
            return
        for name in names:
            self.topics.pop(name, None)
        try:
            self._take(self._by_name(sorted(names), self._client.timeout), keep_topics=True)
        except UnreachableError as error:
            self._client.trouble.note("metadata", error.args[0], f"topic {min(names)}", len(names))
            self.unavailable.update(dict.fromkeys(names, error.args[0]))

    def _by_name(self, names: list[str], patience: float) -> Metadata:
        client = self._client
        if not client.handle.names_topics:
            first_try = min(patience / 2, 2 * LATE)
            if metadata := describe_topics(client, names, first_try):
                return metadata
            patience -= first_try
            if client.handle.proven:
                client.switch_to(client.spare(client.handle.servers))
            # The other way leaves a trace of each topic in the client, which therefore must not last.
            client.handle.names_topics = True
            client.handle.keep_until = time.monotonic() + _NAMING_CLIENTS_LIFE
        return self._one_by_one(client.handle, names, patience)

    def _one_by_one(self, handle: Handle, names: list[str], patience: float) -> Metadata:
        first = None if len(names) > _MOST_ONE_BY_ONE else names[0]
        metadata = list_topics(self._client, handle, first, patience)
        for name in names:
            if name != first and name not in metadata.topics:
                more = list_topics(self._client, handle, name, patience)
                metadata.topics.update(more.topics)
                metadata.unavailable.update(more.unavailable)
        return metadata

    def _take(self, metadata: Metadata, *, keep_topics: bool) -> None:
        self.cluster_id, self.brokers = metadata.cluster_id, metadata.brokers
        if offsets_topic := metadata.topics.get(OFFSETS_TOPIC):
            self.coordinators = offsets_topic.leaders
        if not keep_topics:
            return
        for name in filter(self._wanted.keeps, metadata.topics):
            self.topics.setdefault(name, metadata.topics[name])
            self.unavailable.pop(name, None)
        for name in filter(self._wanted.keeps, metadata.unavailable.keys() - self.topics.keys()):
            self.unavailable[name] = metadata.unavailable[name]
            self._client.trouble.note("metadata", self.unavailable[name], f"topic {name}")
