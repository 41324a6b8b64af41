"""Group calls through the AdminClient: one for each group's commits, and one for its members."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions
from confluent_kafka.admin import AdminClient

from lagexporter.model.reading import DENIED, MALFORMED, TIMED_OUT, UNREADABLE, GroupReading, Member, Offsets
from lagexporter.reader.admin.calls import reason_of
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.group_window import Call, Window
from lagexporter.reader.admin.listing import Listing, kind_and_state, list_one, take_legacy_entry
from lagexporter.reader.groups import Listed, by_partition, by_topic, take_as_memberless
from lagexporter.reader.session import Session

_LOST = "needs_direct_link"


async def follow_coordinators(session: Session, catalog: Catalog) -> None:
    """A client goes on asking a former coordinator, and crashes at its answer."""
    client = await session.client()
    if client.coordinators not in (None, catalog.coordinators):
        client = session.switch_to(await session.spare_client(client.servers))
    client.coordinators = catalog.coordinators


class AdminGroupCalls:
    def __init__(self, session: Session, catalog: Catalog) -> None:
        self._session, self._catalog = session, catalog
        self._listing: Listing | None = None
        self._have_commits: set[str] = set()
        self._dead: list[GroupReading] = []
        self._undecoded: list[GroupReading] = []
        """Their members are no consumers, or have an assignment that the client cannot decode."""

    async def list_groups(self) -> Listed:
        self._listing = Listing(self._session, await self._session.client())
        return await self._listing.groups()

    async def fetch(self, groups: Sequence[GroupReading]) -> None:
        session, listing = self._session, self._listing
        self._have_commits, self._dead, self._undecoded = set(), [], []
        window = Window(session, self._catalog, self._read, listing_failed=bool(listing and listing.failed))
        for group in await window.read_all(groups):
            if group.name in self._have_commits:
                group.members_failure = TIMED_OUT
            else:
                group.failure = TIMED_OUT
        for group in self._dead:
            await self._identify(group)
        if listing:
            await self._drop_cut_ids(listing, groups)
        else:
            for group in self._undecoded:  # From the bytes, as a listing does for all classic groups.
                for found in await list_one(session, group.name) or ():
                    take_legacy_entry(group, found)
        if {group.failure or group.members_failure for group in groups} - {None, DENIED, _LOST}:
            session.connections.drop(await session.client())  # It would ask the same coordinator again.

    async def _read(self, group: GroupReading, call: Call) -> None:
        """The window may start it over."""
        if group.name not in self._have_commits:
            request = ConsumerGroupTopicPartitions(group.name)
            outcome = await call(AdminClient.list_consumer_group_offsets, request)
            if not isinstance(outcome, Exception):
                group.commits = self._commits(group, outcome.topic_partitions or ())
            elif reason_of(outcome) != "group_id_not_found":  # A share group answers so: it has no commits.
                group.failure = reason_of(outcome)
                return
            self._have_commits.add(group.name)
        # With neither members nor commits, only a description shows that it exists at all.
        if group.members is None or not (group.members or group.commits):
            self._take_description(group, await call(AdminClient.describe_consumer_groups, group.name))

    def _commits(self, group: GroupReading, partitions: Sequence[Any]) -> dict[str, Offsets]:
        commits: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for found in partitions:
            if found.offset >= 0:
                commits[found.topic][found.partition] = found.offset
            elif found.error is not None:
                commits[found.topic][found.partition] = UNREADABLE
                self._session.note("commits", reason_of(found.error), f"group {group.name}")
        return {sys.intern(topic): by_partition(offsets) for topic, offsets in commits.items()}

    def _take_description(self, group: GroupReading, outcome: Any) -> None:
        if isinstance(outcome, Exception):
            self._refused(group, reason_of(outcome))
        elif outcome.state == ConsumerGroupState.DEAD:
            self._dead.append(group)
        else:
            group.type, group.state = kind_and_state(outcome)
            try:
                group.members = tuple(map(_member, outcome.members))
            except UnicodeDecodeError:  # The client decodes an assigned topic's name only when it is used.
                self._refused(group, MALFORMED)

    def _refused(self, group: GroupReading, reason: str) -> None:
        if reason == DENIED:  # Its commits were allowed, so the denial is of a topic.
            group.hides_topics = True
        elif reason in ("destroy", MALFORMED):  # How the client fails on an assignment that it cannot decode.
            group.ownership_known = False
            self._undecoded.append(group)
        elif reason == "invalid_arg":  # It is no consumer group.
            self._undecoded.append(group)
        elif reason != "group_id_not_found":
            group.members_failure = reason

    async def _identify(self, group: GroupReading) -> None:
        """The client calls Streams-protocol and share groups dead. So do some brokers a group without members."""
        if group.commits and group.type in ("classic", "simple"):
            take_as_memberless(group)
        elif group.type == "unknown" and (group.commits or self._session.connections.connection.fell_back):
            listing = self._listing
            listed = listing.names(group.name) if listing else await list_one(self._session, group.name)
            if listed and group.commits:
                group.type = "streams"
            elif listed:  # The direct link would have read it, so it must not go missing in silence.
                group.failure = _LOST
            elif listed is not None and group.commits:
                take_as_memberless(group)

    async def _drop_cut_ids(self, listing: Listing, groups: Sequence[GroupReading]) -> None:
        """The client cuts an id short at a NUL. What is left is another group's id, or that of no group."""
        phantoms = [group for group in self._dead if not group.commits and group.type != "unknown"]
        for group in phantoms:
            group.type = "unknown"  # With nothing else known of it, it does not exist.
        cut = await listing.still_listed({group.name for group in phantoms})
        cut |= listing.with_cut_twins.intersection(group.name for group in groups)
        for name in sorted(cut):
            self._session.note("list_groups", MALFORMED, f"a group whose id begins with {name}")


def _member(found: Any) -> Member:
    owned = found.assignment.topic_partitions if found.assignment else ()
    assignment = by_topic((each.topic, [each.partition]) for each in owned)
    return Member(found.member_id, found.client_id, found.host, assignment)
