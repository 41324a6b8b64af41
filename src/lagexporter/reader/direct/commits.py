"""The commits of a batch of groups. A share group has start offsets and lags in their place."""

import asyncio
import sys
import time
from array import array
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from lagexporter.model.memory import Started
from lagexporter.model.reading import MALFORMED, NO_COMMIT, UNREADABLE, GroupReading, Offsets
from lagexporter.reader.direct.codec import DESCRIBE_SHARE_GROUP_OFFSETS, OFFSET_FETCH, Schema, reason_of
from lagexporter.reader.direct.wire import Wire
from lagexporter.reader.groups import Groups, by_partition, by_topic

Gaps = dict[str, list[str]]
"""For each group, the reasons why single partitions could not be read."""

_SEVERAL_GROUPS = 8  # The version of OffsetFetch that came with Kafka 3.0.
_ONE_BY_ONE_FOR = 2.0
_INDEX, _OFFSET = attrgetter("partition_index"), attrgetter("committed_offset")


async def fetch_commits(gaps: Gaps, groups: Groups, wire: Wire) -> None:
    schema = wire.required(OFFSET_FETCH)
    if schema.version >= _SEVERAL_GROUPS:
        answers = await _ask(wire, schema, groups, topics=None)
    else:
        responses = await asyncio.gather(*(wire.ask(schema, group_id=g.name, topics=None) for g in groups))
        answers = {group.name: response for group, response in zip(groups, responses, strict=True)}
    for group in groups:
        group.commits = {}
        topics = _topics_of(group, answers.get(group.name))
        for topic, partitions in by_topic((each.name, each.partitions) for each in topics).items():
            if commits := _commits(gaps, group, partitions):
                group.commits[sys.intern(topic)] = commits


async def wait_until_settled(groups: Groups, wire: Wire) -> None:
    """A new coordinator gives the commit before the last until its followers fetch. A stable read waits for that."""
    schema = wire.required(OFFSET_FETCH)
    if schema.version >= _SEVERAL_GROUPS:  # The coordinator that does this came with Kafka 4.0.
        answers = await _ask(wire, schema, groups, topics=(), require_stable=True)
        for group in groups:
            _topics_of(group, answers.get(group.name))


async def _ask(wire: Wire, schema: Schema, groups: Groups, topics: object, **more: object) -> dict[str, Any]:
    """Each group's answer. Null topics are all of them."""
    asked = tuple(schema.part(f"{schema.name}RequestGroup", group_id=g.name, topics=topics) for g in groups)
    return {found.group_id: found for found in (await wire.ask(schema, groups=asked, **more)).groups or ()}


def _topics_of(group: GroupReading, answer: Any) -> Sequence[Any]:
    """Nothing, and the group's failure set, unless the answer is good."""
    if answer is None:
        group.failure = MALFORMED
    elif not answer.error_code:
        return answer.topics or ()
    elif (reason := reason_of(answer.error_code)) != "group_id_not_found":
        group.failure = reason
    return ()


def _commits(gaps: Gaps, group: GroupReading, partitions: Sequence[Any]) -> Offsets:
    offsets = list(map(_OFFSET, partitions))
    if offsets and min(offsets) >= 0 and list(map(_INDEX, partitions)) == list(range(len(offsets))):
        return array("q", offsets)  # The usual case, a hundred thousand times a poll.
    commits = {}
    for found in partitions:
        if found.committed_offset >= 0:
            commits[found.partition_index] = found.committed_offset
        elif found.error_code:
            commits[found.partition_index] = UNREADABLE
            gaps.setdefault(group.name, []).append(reason_of(found.error_code))
    return by_partition(commits)


async def fetch_shares(gaps: Gaps, started: dict[str, Started], groups: Groups, wire: Wire) -> None:
    """One group at a time, unless that takes long. For several, Kafka 4.4 often pauses for two seconds.

    It asks the leaders for each group's log ends, and takes a request that has to queue for one that has expired.
    """
    schema, answers, left = wire.required(DESCRIBE_SHARE_GROUP_OFFSETS), dict[str, Any](), groups
    hurry_from = time.monotonic() + _ONE_BY_ONE_FOR
    while left:
        count = 1 if time.monotonic() < hurry_from else len(left)
        answers |= await _ask(wire, schema, left[:count], topics=None)
        left = left[count:]
    for group in groups:
        topics = _topics_of(group, answers.get(group.name))
        now_started = _take_shares(gaps, group, topics, started.get(group.name, frozenset()))
        if not group.failure:
            started[group.name] = now_started


def _take_shares(gaps: Gaps, group: GroupReading, topics: Sequence[Any], started: Started) -> Started:
    group.commits, group.share_lags = {}, {}
    now_started = set()
    ids = {each.topic_name: str(each.topic_id) for each in topics}
    for topic, partitions in by_topic((each.topic_name, each.partitions) for each in topics).items():
        starts, lags = {}, {}
        for found in partitions:
            partition = found.partition_index
            had_start = (ids[topic], partition) in started
            starts[partition], lags[partition], failure = _start_and_lag(found, had_start)
            if failure:
                gaps.setdefault(group.name, []).append(failure)
            if had_start or starts[partition] >= 0:
                now_started.add((ids[topic], partition))
        group.commits[topic] = by_partition(starts)
        group.share_lags[topic] = by_partition(lags, gap=UNREADABLE)
    return frozenset(now_started)


def _start_and_lag(found: Any, had_start: bool) -> tuple[int, int, str | None]:
    """With the reason if one of them could not be read."""
    if found.error_code:  # The start offset is then a 0 that means nothing.
        return UNREADABLE, UNREADABLE, reason_of(found.error_code)
    if found.start_offset < 0 and had_start:  # Kafka tells of a failed share coordinator in no other way.
        return UNREADABLE, UNREADABLE, "share_coordinator_not_available"
    if found.start_offset < 0:
        return NO_COMMIT, UNREADABLE, None
    if (lag := getattr(found, "lag", -1)) < 0:  # Kafka tells it since 4.2.
        return found.start_offset, UNREADABLE, "lag_not_available"
    return found.start_offset, lag, None
