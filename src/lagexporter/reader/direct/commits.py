"""The commits of a batch of groups."""

import asyncio
import sys
from array import array
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from lagexporter.model.reading import MALFORMED, UNREADABLE, GroupReading, Offsets
from lagexporter.reader.direct.codec import OFFSET_FETCH, reason_of
from lagexporter.reader.direct.wire import Wire
from lagexporter.reader.groups import by_partition, by_topic

Gaps = dict[str, list[str]]
"""For each group, the reasons why single partitions could not be read."""

_SEVERAL_GROUPS = 8  # The version of OffsetFetch that came with Kafka 3.0.
_INDEX, _OFFSET = attrgetter("partition_index"), attrgetter("committed_offset")


async def fetch_commits(gaps: Gaps, groups: Sequence[GroupReading], wire: Wire) -> None:
    schema = wire.required(OFFSET_FETCH)
    if schema.version >= _SEVERAL_GROUPS:
        asked = tuple(schema.part("OffsetFetchRequestGroup", group_id=g.name, topics=None) for g in groups)
        answers = {found.group_id: found for found in (await wire.ask(schema, groups=asked)).groups or ()}
    else:
        responses = await asyncio.gather(*(wire.ask(schema, group_id=g.name, topics=None) for g in groups))
        answers = {group.name: response for group, response in zip(groups, responses, strict=True)}
    for group in groups:
        group.commits = {}
        topics = topics_of(group, answers.get(group.name))
        for topic, partitions in by_topic((each.name, each.partitions) for each in topics).items():
            if commits := _commits(gaps, group, partitions):
                group.commits[sys.intern(topic)] = commits


async def wait_until_settled(groups: Sequence[GroupReading], wire: Wire) -> None:
    """A new coordinator gives the commit before the last until its followers fetch. A stable read waits for that."""
    schema = wire.required(OFFSET_FETCH)
    if schema.version >= _SEVERAL_GROUPS:  # The coordinator that does this came with Kafka 4.0.
        asked = tuple(schema.part("OffsetFetchRequestGroup", group_id=g.name, topics=()) for g in groups)
        response = await wire.ask(schema, groups=asked, require_stable=True)
        answers = {found.group_id: found for found in response.groups or ()}
        for group in groups:
            topics_of(group, answers.get(group.name))


def topics_of(group: GroupReading, answer: Any) -> Sequence[Any]:
    """Nothing, and the group's failure set, unless the answer is good."""
    if answer is None:
        group.failure = MALFORMED
    elif not answer.error_code:
        return answer.topics or ()
    elif (reason := reason_of(answer.error_code)) != "group_id_not_found":
        group.failure = reason
    return ()


@lru_cache(maxsize=256)
def _counting_to(count: int) -> list[int]:
    return list(range(count))


def _commits(gaps: Gaps, group: GroupReading, partitions: Sequence[Any]) -> Offsets:
    offsets = list(map(_OFFSET, partitions))
    if offsets and min(offsets) >= 0 and list(map(_INDEX, partitions)) == _counting_to(len(offsets)):
        return array("q", offsets)  # The usual case, a hundred thousand times a poll.
    commits = {}
    for found in partitions:
        if found.committed_offset >= 0:
            commits[found.partition_index] = found.committed_offset
        elif found.error_code:
            commits[found.partition_index] = UNREADABLE
            gaps.setdefault(group.name, []).append(reason_of(found.error_code))
    return by_partition(commits)
