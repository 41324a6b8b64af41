"""The start offsets and lags of a batch of share groups."""

from collections.abc import Sequence
from typing import Any

from lagexporter.model.memory import Started
from lagexporter.model.reading import NO_COMMIT, UNREADABLE, GroupReading
from lagexporter.reader.direct.codec import DESCRIBE_SHARE_GROUP_OFFSETS, reason_of
from lagexporter.reader.direct.commits import Gaps, topics_of
from lagexporter.reader.direct.wire import Wire
from lagexporter.reader.groups import by_partition, by_topic


async def fetch_share_offsets(
    gaps: Gaps, started: dict[str, Started], groups: Sequence[GroupReading], wire: Wire
) -> None:
    schema = wire.required(DESCRIBE_SHARE_GROUP_OFFSETS)
    asked = tuple(
        schema.part("DescribeShareGroupOffsetsRequestGroup", group_id=group.name, topics=None)
        for group in groups
    )
    answers = {found.group_id: found for found in (await wire.ask(schema, groups=asked)).groups or ()}
    for group in groups:
        topics = topics_of(group, answers.get(group.name))
        now_started = _take(gaps, group, topics, started.get(group.name, frozenset()))
        if not group.failure:
            started[group.name] = now_started


def _take(gaps: Gaps, group: GroupReading, topics: Sequence[Any], started: Started) -> Started:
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
