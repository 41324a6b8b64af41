"""The last step: a remembered reading and its ages become a snapshot."""

from collections.abc import Sequence
from itertools import islice
from math import inf

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.history import Remembered
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import GroupLag, Snapshot, TopicLag
from lagexporter.lag.status import status_of
from lagexporter.lag.track import Track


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
    may_read = {name for name, topic in remembered.topics.items() if topic.may_read}
    return Snapshot(measured.reading, groups, now + measured.reading.epoch_shift, may_read=may_read)


def _judge_track(track: Track, ages: Ages | None, rules: Rules, now: float) -> TopicLag:
    status, catch_up_seconds = status_of(track, ages, rules, now)
    if track.progress is None or ages is None:
        return TopicLag(track.offsets, track.cleared, status, blocked=track.blocked)
    stalled_seconds = max(now - track.progress.first_standing, 0.0)
    retention = track.topic.retention.seconds if track.topic.retention else None
    return TopicLag(
        track.offsets,
        track.cleared,
        status,
        ages.committed,
        stalled_seconds,
        _retention_left(retention, ages),
        catch_up_seconds,
        retention,
        track.blocked,
    )


def _retention_left(retention: float | None, ages: Ages) -> float | None:
    """An age without an upper bound would promise time that may not be there."""
    committed, uncommitted = ages.committed, ages.uncommitted or ages.committed
    if retention is None or inf in (committed.most, uncommitted.most):
        return None
    return retention - max(committed.least, uncommitted.least)
