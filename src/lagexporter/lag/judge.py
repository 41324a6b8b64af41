"""The last step: a remembered reading and its ages become a snapshot."""

from collections.abc import Sequence
from itertools import islice
from math import inf

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.history import Remembered
from lagexporter.lag.snapshot import Age, GroupLag, Snapshot, TopicLag
from lagexporter.lag.status import status_of
from lagexporter.lag.track import Track


def judge(remembered: Remembered, ages: Sequence[Ages | None]) -> Snapshot:
    """`ages` has an entry for each track."""
    measured, now = remembered.measured, remembered.measured.time
    shift = measured.reading.epoch_shift
    rows = (_judge_track(track, age, now, shift) for track, age in zip(remembered.tracks, ages, strict=True))
    groups = {
        name: GroupLag(
            group.reading,
            list(islice(rows, len(group.topics))),
            group.unavailable_topics,
            group.total_lag,
            group.unknown_partitions,
            group.idle_members,
            remembered.trends[name],
            remembered.policies[name].labels,
        )
        for name, group in measured.groups.items()
    }
    may_read = {name for name, topic in remembered.topics.items() if topic.may_read}
    return Snapshot(measured.reading, groups, now + shift, may_read=may_read, rules=remembered.rules)


def _judge_track(track: Track, ages: Ages | None, now: float, epoch_shift: float) -> TopicLag:
    status, catch_up_seconds = status_of(track, ages, now)
    progress = track.progress or track.topic.groups.get(track.group.name)
    last_used = None if progress is None or progress.last_used is None else progress.last_used + epoch_shift
    if track.progress is None or ages is None:
        return TopicLag(track.offsets, track.rules, track.cleared, status, last_used=last_used)
    has_commits = track.offsets.lag is not None
    retention = track.topic.retention.seconds if track.topic.retention else None
    oldest = ages.oldest()
    return TopicLag(
        offsets=track.offsets,
        rules=track.rules,
        cleared=track.cleared,
        status=status,
        age=ages.committed if has_commits else None,
        stalled_seconds=max(now - track.progress.first_standing, 0.0) if has_commits else None,
        retention_left_seconds=_retention_left(retention, oldest),
        catch_up_seconds=catch_up_seconds,
        retention_seconds=retention,
        blocked=track.blocked,
        late=_is_late(track.rules.objective, oldest),
        last_used=last_used,
    )


def _is_late(objective: float | None, age: Age) -> bool | None:
    if objective is None or age.least <= objective < age.most:
        return None
    return age.least > objective


def _retention_left(retention: float | None, age: Age) -> float | None:
    """An age without an upper bound would promise time that may not be there."""
    return None if retention is None or age.most == inf else retention - age.least
