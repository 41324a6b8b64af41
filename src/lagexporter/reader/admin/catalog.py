"""What one read knows of the cluster: its brokers, the topics asked for so far, and who coordinates groups."""

import time
from array import array
from collections.abc import Collection, Mapping
from contextlib import suppress

from lagexporter.model.reading import Offsets, TopicReading
from lagexporter.model.selection import NameFilter
from lagexporter.reader.admin.client import OFFSETS_TOPIC, Client
from lagexporter.reader.admin.metadata import Metadata, UnreachableError, describe_topics, list_topics
from lagexporter.reader.session import Session
from lagexporter.reader.silence import LATE

_MOST_ONE_BY_ONE = 20
_NAMING_CLIENTS_LIFE = 30.0


class Catalog:
    def __init__(self, session: Session, wanted: NameFilter, *, all_topics: bool) -> None:
        self.cluster_id: str | None = None
        self.brokers: dict[int, str] = {}
        self.topics: dict[str, TopicReading] = {}
        self.unavailable: dict[str, str] = {}
        self.coordinators: Offsets = array("q")
        """The leaders of the offsets topic. Empty if it is hidden from us."""
        self._session, self._wanted, self._all_topics = session, wanted, all_topics

    async def connect(self, known_id: str | None, known_brokers: Mapping[int, str]) -> bool:
        """Ask the kept client, or else find the cluster anew. Returns whether it was reached."""
        try:
            metadata = await self._ask_kept_client(known_id) or await self._find(known_id, known_brokers)
        except UnreachableError as error:
            self._session.note("metadata", error.args[0], "the cluster")
            self._session.drop_client()
            return False
        (await self._session.client()).proven = True
        self._take(metadata, keep_topics=self._all_topics)
        return True

    async def _ask_kept_client(self, known_id: str | None) -> Metadata | None:
        """The broker that it picks may have frozen, and a new client would pass that one over."""
        client = await self._session.client()
        if not client.proven:
            return None
        with suppress(UnreachableError):
            metadata = await self._greet(max(self._session.timeout / 2, 2 * client.listing_took))
            if known_id in (None, metadata.cluster_id):
                return metadata
        self._session.drop_client()
        return None

    async def _find(self, known_id: str | None, known_brokers: Mapping[int, str]) -> Metadata:
        """By its bootstrap addresses or, if those are down, by the brokers of the last read."""
        session = self._session
        servers = (await session.client()).config()["bootstrap.servers"]
        others = set(known_brokers.values()) - set(servers.split(","))
        if not others or known_id is None:
            return await self._greet(session.timeout)
        with suppress(UnreachableError):
            return await self._greet(session.timeout / 4)
        spare = await session.spare_client(",".join(others))
        with suppress(UnreachableError):
            metadata = await list_topics(spare, None, session.timeout / 4)
            if metadata.cluster_id == known_id:  # Or the address has passed to some other cluster.
                session.switch_to(spare)
                return metadata
        return await self._greet(session.timeout / 2)

    async def _greet(self, patience: float) -> Metadata:
        if self._all_topics:
            return await list_topics(await self._session.client(), None, patience)
        return await self._by_name([OFFSETS_TOPIC], patience)

    async def load(self, names: Collection[str]) -> None:
        """Describe these topics afresh. Only a request by name tells a denied topic from a missing one."""
        if not names:
            return
        for name in names:
            self.topics.pop(name, None)
        try:
            self._take(await self._by_name(sorted(names), self._session.timeout), keep_topics=True)
        except UnreachableError as error:
            self._session.note("metadata", error.args[0], f"topic {min(names)}", len(names))
            self.unavailable.update(dict.fromkeys(names, error.args[0]))

    async def _by_name(self, names: list[str], patience: float) -> Metadata:
        session, client = self._session, await self._session.client()
        if not client.names_topics:
            first_try = min(patience / 2, 2 * LATE)
            if metadata := await describe_topics(session, names, first_try):
                return metadata
            patience -= first_try
            if client.proven:
                client = session.switch_to(await session.spare_client(client.servers))
            # The other way leaves a trace of each topic in the client, which therefore must not last.
            client.names_topics = True
            client.keep_until = time.monotonic() + _NAMING_CLIENTS_LIFE
        return await self._one_by_one(client, names, patience)

    async def _one_by_one(self, client: Client, names: list[str], patience: float) -> Metadata:
        first = None if len(names) > _MOST_ONE_BY_ONE else names[0]
        metadata = await list_topics(client, first, patience)
        for name in names:
            if name != first and name not in metadata.topics:
                more = await list_topics(client, name, patience)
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
            self._session.note("metadata", self.unavailable[name], f"topic {name}")
