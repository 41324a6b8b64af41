"""A group's commits and members."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, KafkaError

from lagexporter.model.reading import (
    DENIED,
    NO_COMMIT,
    TIMED_OUT,
    UNREADABLE,
    GroupReading,
    Member,
    Offsets,
    filled,
)
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.client import AdminCalls, reason_of
from lagexporter.reader.admin.group_calls import Call, make_calls
from lagexporter.reader.admin.listing import kind_and_state


def fetch_groups(
    client: AdminCalls, catalog: Catalog, groups: Iterable[GroupReading], *, listing_failed: bool = False
) -> None:
    """Fill in each group's commits, and its members where the listing did not give them."""
    calls = (_FetchCommits(client, catalog, group) for group in groups)
    make_calls(client, catalog, calls, listing_failed=listing_failed)


class _FetchCommits:
    __slots__ = ("_catalog", "_client", "_group", "group_name")

    def __init__(self, client: AdminCalls, catalog: Catalog, group: GroupReading) -> None:
        self.group_name = group.name
        self._client, self._catalog, self._group = client, catalog, group

    def request(self) -> tuple[str, object]:
        return "list_consumer_group_offsets", ConsumerGroupTopicPartitions(self.group_name)

    def receive(self, outcome: Any) -> Call | None:
        if isinstance(outcome, ConsumerGroupTopicPartitions):
            self._group.commits = self._by_topic(outcome.topic_partitions or ())
        elif (
            reason := reason_of(outcome)
        ) != "group_id_not_found":  # A share group answers so: it has no commits.
            self._fail(reason)
            return None
        return _Describe(self._client, self._group) if self._group.members is None else None

    def give_up(self) -> None:
        self._fail(TIMED_OUT)

    def _fail(self, reason: str) -> None:
        self._group.failure = reason
        self._client.note("commits", reason, f"group {self.group_name}")

    def _by_topic(self, partitions: Iterable[Any]) -> dict[str, Offsets]:
        commits: dict[str, Offsets] = {}
        topic, offsets = None, filled(NO_COMMIT, 0)
        for found in partitions:
            offset = found.offset
            if offset < 0:
                if found.error is None:
                    continue
                self._client.note("commits", reason_of(found.error), f"group {self.group_name}")
                offset = UNREADABLE
            if found.topic != topic:
                topic = sys.intern(found.topic)
                known = self._catalog.topics.get(topic)
                offsets = commits.setdefault(topic, filled(NO_COMMIT, len(known.leaders) if known else 0))
            try:
                offsets[found.partition] = offset
            except IndexError:
                offsets.extend(filled(NO_COMMIT, found.partition - len(offsets)))
                offsets.append(offset)
        return commits


class _Describe:
    __slots__ = ("_client", "_group", "group_name")

    def __init__(self, client: AdminCalls, group: GroupReading) -> None:
        self.group_name = group.name
        self._client, self._group = client, group

    def request(self) -> tuple[str, object]:
        return "describe_consumer_groups", self.group_name

    def receive(self, outcome: Any) -> None:
        group = self._group
        if isinstance(outcome, KafkaError | Exception):
            self._refused(reason_of(outcome))
        elif outcome.state != ConsumerGroupState.DEAD:
            group.type, group.state = kind_and_state(outcome)
            group.members = tuple(map(_member, outcome.members))
        elif group.commits and group.type == "unknown":
            # The client calls a group of a protocol that it does not know dead, and only this kind has commits.
            group.type = "streams"

    def _refused(self, reason: str) -> None:
        if reason == DENIED:  # Its commits were allowed, so the denial is of a topic.
            self._group.hides_topics = True
        # These say that the group is gone, is no consumer group, or has members that speak nonsense.
        elif reason not in ("group_id_not_found", "invalid_arg", "destroy", "malformed"):
            self._fail(reason)

    def give_up(self) -> None:
        self._fail(TIMED_OUT)

    def _fail(self, reason: str) -> None:
        self._group.members_failure = reason
        self._client.note("describe_groups", reason, f"group {self.group_name}")


def _member(found: Any) -> Member:
    assignment: dict[str, list[int]] = {}
    for owned in found.assignment.topic_partitions if found.assignment else ():
        assignment.setdefault(owned.topic, []).append(owned.partition)
    return Member(found.member_id, found.client_id, found.host, assignment)
