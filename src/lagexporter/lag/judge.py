"""The last step: a remembered reading and its ages become a snapshot."""

from collections.abc import Sequence
from itertools import islice
from math import inf

from lagexporter.lag.age.search import Search
from lagexporter.lag.age.unread import Ages
from lagexporter.lag.causes.decide import Diagnosis, needs_cause
from lagexporter.lag.history import History, Remembered
from lagexporter.lag.measure import GroupOffsets, measure
from lagexporter.lag.snapshot import Age, GroupLag, Past, Snapshot, TopicLag
from lagexporter.lag.status import status_of
from lagexporter.lag.track import Findings, Track
from lagexporter.model.reading import Reading, TopicFacts


def judge(remembered: Remembered, ages: Sequence[Ages | None]) -> Snapshot:
    """`ages` has an entry for each track."""
    measured, judging = remembered.measured, _Judging(remembered)
    each = zip(remembered.tracks, ages, strict=True)
    groups = {
        name: judging.group(name, group, list(islice(each, len(group.topics))))
        for name, group in measured.groups.items()
    }
    may_read = {name for name, topic in remembered.topics.items() if topic.may_read}
    time = measured.time + measured.reading.epoch_shift
    return Snapshot(measured.reading, groups, time, may_read=may_read, rules=remembered.rules)


def judge_alone(history: History, reading: Reading) -> Snapshot:
    """All steps, where Kafka can be asked nothing more."""
    remembered = history.remember(history.compare(measure(reading)), Findings(TopicFacts({}, {})))
    history.remember_search({}, remembered.measured.time)
    return judge(remembered, Search(remembered).ages())


class _Judging:
    def __init__(self, remembered: Remembered) -> None:
        self._remembered = remembered
        self._now, self._epoch_shift = remembered.measured.time, remembered.measured.reading.epoch_shift
        self._cuts = {
            name: [(timeline.offsets, timeline.before, timeline.after) for timeline in topic.timelines]
            for name, topic in remembered.topics.items()
        }

    def group(self, name: str, group: GroupOffsets, tracks: Sequence[tuple[Track, Ages | None]]) -> GroupLag:
        remembered = self._remembered
        membership = remembered.memberships.get(name)
        diagnosis = Diagnosis(membership, self._now, remembered.usual_interval)
        rebalances = membership.rebalances if membership else 0
        return GroupLag(
            group.reading,
            [self._row(track, ages, diagnosis) for track, ages in tracks],
            group.unavailable_topics,
            group.total_lag,
            group.unknown_partitions,
            group.idle_members,
            remembered.trends[name],
            remembered.policies[name].labels,
            None if group.reading.members is None else rebalances,
            diagnosis.members_needed([track for track, _ in tracks])
            if membership and group.total_lag
            else None,
        )

    def _row(self, track: Track, ages: Ages | None, diagnosis: Diagnosis) -> TopicLag:
        now, progress, offsets = self._now, track.progress, track.offsets
        status, catch_up_seconds = status_of(track, ages, now)
        if progress is None or ages is None:
            return TopicLag(offsets, track.rules, track.cleared, status, last_used=self._last_used(track))
        has_commits, oldest = offsets.lag is not None, ages.oldest()
        retention = track.topic.retention.seconds if track.topic.retention else None
        late = _is_late(track.rules.objective, oldest)
        cuts = self._cuts[offsets.log.name]
        return TopicLag(
            offsets=offsets,
            rules=track.rules,
            cleared=track.cleared,
            status=status,
            age=ages.committed if has_commits else None,
            stalled_seconds=max(now - progress.first_standing, 0.0) if has_commits else None,
            retention_left_seconds=_retention_left(retention, oldest),
            catch_up_seconds=catch_up_seconds,
            retention_seconds=retention,
            blocked=track.blocked,
            late=late,
            last_used=self._last_used(track),
            cause=diagnosis.cause(track, progress, ages) if needs_cause(track, status, late) else None,
            past=Past(now, progress.trace.oldest, cuts, progress.standing_since, progress.stalled_since),
        )

    def _last_used(self, track: Track) -> float | None:
        progress = track.progress or track.topic.groups.get(track.group.name)
        return (
            None if progress is None or progress.last_used is None else progress.last_used + self._epoch_shift
        )


def _is_late(objective: float | None, age: Age) -> bool | None:
    if objective is None or age.least <= objective < age.most:
        return None
    return age.least > objective


def _retention_left(retention: float | None, age: Age) -> float | None:
    """An age without an upper bound would promise time that may not be there."""
    return None if retention is None or age.most == inf else retention - age.least
