"""The last step: a remembered reading and its ages become a snapshot."""

from collections.abc import Mapping
from math import inf

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.history import Remembered
from lagexporter.lag.snapshot import Age, GroupLag, Snapshot, TopicLag
from lagexporter.lag.status import status_of
from lagexporter.model.reading import GroupReading, Retention


def judge(remembered: Remembered, ages: Mapping[tuple[str, str], Ages]) -> Snapshot:
    """`ages` is by group and topic."""
    measured, groups = remembered.measured, {}
    for name, group in measured.groups.items():
        topics = [row.log.name for row in group.topics]
        groups[name] = GroupLag(
            group.reading,
            [_judge_topic(remembered, group.reading, topic, ages.get((name, topic))) for topic in topics],
            group.unavailable_topics,
            group.total_lag,
            group.unknown_partitions,
            group.idle_members,
            remembered.trends[name],
        )
    return Snapshot(measured.reading, groups, measured.time)


def _judge_topic(remembered: Remembered, group: GroupReading, topic: str, ages: Ages | None) -> TopicLag:
    track, now = remembered.tracks[topic][group.name], remembered.measured.time
    status, catch_up_seconds = status_of(group, track, ages, remembered.rules, now)
    if track.progress is None or ages is None:
        return TopicLag(track.offsets, track.cleared, status)
    stalled_seconds = max(now - min(track.progress.standing_since), 0.0)
    retention_left = _retention_left(remembered.topics[topic].retention, ages.committed)
    return TopicLag(
        track.offsets,
        track.cleared,
        status,
        ages.committed,
        stalled_seconds,
        retention_left,
        catch_up_seconds,
    )


def _retention_left(retention: Retention | None, age: Age) -> float | None:
    """An age without an upper bound would promise time that may not be there."""
    if retention is None or retention.seconds is None or age.most == inf:
        return None
    return retention.seconds - age.least
