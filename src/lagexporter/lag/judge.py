"""The last step: a remembered reading and its ages become a snapshot."""

from collections.abc import Sequence
from itertools import islice
from math import inf

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.history import Remembered, Track
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Age, GroupLag, Snapshot, TopicLag
from lagexporter.lag.status import status_of
from lagexporter.model.reading import Retention


def judge(remembered: Remembered, ages: Sequence[Ages | None]) -> Snapshot:
    """`ages` has an entry for each track."""
    measured, rules, now = remembered.measured, remembered.rules, remembered.measured.time
    rows = (_judge_track(track, age, rules, now) for track, age in zip(remembered.tracks, ages, strict=True))
    groups = {
        name: GroupLag(
            group.reading,
            list(islice(rows, len(group.topics))),
            group.unavailable_topics,
            group.total_lag,
            group.unknown_partitions,
            group.idle_members,
            remembered.trends[name],
        )
        for name, group in measured.groups.items()
    }
    return Snapshot(measured.reading, groups, now)


def _judge_track(track: Track, ages: Ages | None, rules: Rules, now: float) -> TopicLag:
    status, catch_up_seconds = status_of(track, ages, rules, now)
    if track.progress is None or ages is None:
        return TopicLag(track.offsets, track.cleared, status)
    age = ages.committed
    stalled_seconds = max(now - track.progress.first_standing, 0.0)
    retention_left = _retention_left(track.topic.retention, age)
    return TopicLag(
        track.offsets, track.cleared, status, age, stalled_seconds, retention_left, catch_up_seconds
    )


def _retention_left(retention: Retention | None, age: Age) -> float | None:
    """An age without an upper bound would promise time that may not be there."""
    if retention is None or retention.seconds is None or age.most == inf:
        return None
    return retention.seconds - age.least
