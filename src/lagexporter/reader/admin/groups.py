"""Group calls through the AdminClient: one for each group's commits, and one for its members."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions
from confluent_kafka.admin import AdminClient

from lagexporter.model.reading import DENIED, MALFORMED, TIMED_OUT, UNREADABLE, GroupReading, Member, Offsets
from lagexporter.reader.admin.calls import NEVER, AdminCalls, Futures, reason_of
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.group_window import Call, make_calls
from lagexporter.reader.admin.listing import Listing, kind_and_state, list_one, take_legacy_entry
from lagexporter.reader.groups import Listed, by_partition, take_as_memberless
from lagexporter.reader.trouble import Trouble


class AdminGroupCalls:
    def __init__(self, client: AdminCalls, catalog: Catalog) -> None:
        self._client, self._catalog = client, catalog
        self._listing: Listing | None = None
        # A client goes on asking a former coordinator, and crashes at its answer.
        if client.handle.coordinators not in (None, catalog.coordinators):
            client.switch_to(client.spare(client.handle.servers))
        client.handle.coordinators = catalog.coordinators

    def start_listing(self) -> Callable[[], Listed]:
        self._listing = Listing(self._client)
        return self._listing.groups

    def fetch(self, groups: Sequence[GroupReading]) -> None:
        client, listing = self._client, self._listing
        unsettled = _Unsettled()
        calls = (_FetchCommits(client.trouble, group, unsettled) for group in groups)
        make_calls(client, self._catalog, calls, listing_failed=listing is not None and not listing.whole)
        for group in unsettled.dead:
            if group.commits:
                self._identify(group)
        if listing:
            self._drop_cut_ids(listing, groups, unsettled.dead)
        else:
            self._describe_from_bytes(unsettled.undecoded)
        if {group.failure or group.members_failure for group in groups} - {None, DENIED}:
            client.keeper.drop(client.handle)  # It would ask the same coordinator again.

    def _identify(self, group: GroupReading) -> None:
        """The client calls a group of the Streams protocol dead. So do some brokers one that has no members."""
        if group.type in ("classic", "simple"):
            take_as_memberless(group)
        elif group.type == "unknown":
            listed = self._listing.names(group.name) if self._listing else list_one(self._client, group.name)
            if listed:
                group.type = "streams"
            elif listed is not None:
                take_as_memberless(group)

    def _describe_from_bytes(self, groups: Sequence[GroupReading]) -> None:
        """As a listing does for all classic groups."""
        for group in groups:
            for found in list_one(self._client, group.name) or ():
                take_legacy_entry(group, found)

    def _drop_cut_ids(
        self, listing: Listing, groups: Sequence[GroupReading], dead: Sequence[GroupReading]
    ) -> None:
        """The client cuts an id short at a NUL. What is left is another group's id, or that of no group."""
        phantoms = [group for group in dead if not group.commits and group.type != "unknown"]
        for group in phantoms:
            group.type = "unknown"  # With nothing else known of it, it does not exist.
        cut = listing.still_listed({group.name for group in phantoms})
        cut |= listing.with_cut_twins.intersection(group.name for group in groups)
        for name in sorted(cut):
            self._client.trouble.note("list_groups", MALFORMED, f"a group whose id begins with {name}")


@dataclass(slots=True)
class _Unsettled:
    """The groups whose description needs a second look."""

    dead: list[GroupReading] = field(default_factory=list)
    undecoded: list[GroupReading] = field(default_factory=list)
    """Their members are no consumers, or have an assignment that the client cannot decode."""


class _FetchCommits:
    __slots__ = ("_group", "_trouble", "_unsettled", "group_name")

    def __init__(self, trouble: Trouble, group: GroupReading, unsettled: _Unsettled) -> None:
        self.group_name = group.name
        self._trouble, self._group, self._unsettled = trouble, group, unsettled

    def send(self, admin: AdminClient) -> Futures:
        request = [ConsumerGroupTopicPartitions(self.group_name)]
        return admin.list_consumer_group_offsets(request, request_timeout=NEVER)

    def receive(self, outcome: Any) -> Call | None:
        if not isinstance(outcome, Exception):
            self._group.commits = self._by_topic(outcome.topic_partitions or ())
        elif reason_of(outcome) != "group_id_not_found":  # A share group answers so: it has no commits.
            self._fail(reason_of(outcome))
            return None
        group = self._group
        # With neither members nor commits, only a description shows that it exists at all.
        if group.members is None or not (group.members or group.commits):
            return _Describe(self._trouble, group, self._unsettled)
        return None

    def give_up(self) -> None:
        self._fail(TIMED_OUT)

    def _fail(self, reason: str) -> None:
        self._group.failure = reason
        self._trouble.note("commits", reason, f"group {self.group_name}")

    def _by_topic(self, partitions: Sequence[Any]) -> dict[str, Offsets]:
        commits: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for found in partitions:
            if found.offset >= 0:
                commits[found.topic][found.partition] = found.offset
            elif found.error is not None:
                commits[found.topic][found.partition] = UNREADABLE
                self._trouble.note("commits", reason_of(found.error), f"group {self.group_name}")
        return {sys.intern(topic): by_partition(offsets) for topic, offsets in commits.items()}


class _Describe:
    __slots__ = ("_group", "_trouble", "_unsettled", "group_name")

    def __init__(self, trouble: Trouble, group: GroupReading, unsettled: _Unsettled) -> None:
        self.group_name = group.name
        self._trouble, self._group, self._unsettled = trouble, group, unsettled

    def send(self, admin: AdminClient) -> Futures:
        return admin.describe_consumer_groups([self.group_name], request_timeout=NEVER)

    def receive(self, outcome: Any) -> None:
        group = self._group
        if isinstance(outcome, Exception):
            self._refused(reason_of(outcome))
        elif outcome.state != ConsumerGroupState.DEAD:
            group.type, group.state = kind_and_state(outcome)
            try:
                group.members = tuple(map(_member, outcome.members))
            except UnicodeDecodeError:  # The client decodes an assigned topic's name only when it is used.
                self._refused(MALFORMED)
        else:
            self._unsettled.dead.append(group)

    def _refused(self, reason: str) -> None:
        if reason == DENIED:  # Its commits were allowed, so the denial is of a topic.
            self._group.hides_topics = True
        elif reason in ("destroy", MALFORMED):  # How the client fails on an assignment that it cannot decode.
            self._group.ownership_known = False
            self._unsettled.undecoded.append(self._group)
        elif reason == "invalid_arg":  # It is no consumer group.
            self._unsettled.undecoded.append(self._group)
        elif reason != "group_id_not_found":
            self._fail(reason)

    def give_up(self) -> None:
        self._fail(TIMED_OUT)

    def _fail(self, reason: str) -> None:
        self._group.members_failure = reason
        self._trouble.note("describe_groups", reason, f"group {self.group_name}")


def _member(found: Any) -> Member:
    assignment: dict[str, list[int]] = {}
    for owned in found.assignment.topic_partitions if found.assignment else ():
        assignment.setdefault(owned.topic, []).append(owned.partition)
    return Member(found.member_id, found.client_id, found.host, assignment)
