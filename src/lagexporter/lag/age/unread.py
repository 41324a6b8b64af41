"""Which unread records give a group its age on a topic, and between which times the oldest was written."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from operator import le

from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.facts import Facts
from lagexporter.lag.offsets import positions
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.snapshot import NO_BACKLOG, Age, TopicOffsets

LEFT_OUT = -1


def age_between(earliest: float, latest: float, now: float) -> Age:
    least = max(now - latest, 0.0)
    return Age(least, max(now - earliest, least))


@dataclass(slots=True)
class OldestRecord:
    topic: str
    firsts: Sequence[int]
    """The first unread offset of each partition, or LEFT_OUT."""
    enough: float = inf
    """An age that is known to exceed this is not narrowed."""
    earliest: float = -inf
    latest: float = inf

    def locate(self, timelines: Sequence[Timeline]) -> None:
        earliest = latest = inf
        for timeline, first in zip(timelines, self.firsts, strict=True):
            if first >= 0:
                above = bisect_right(timeline.offsets, first)
                if (time := timeline.before[above]) < latest:
                    latest = time
                if (time := timeline.after[above - 1]) < earliest:
                    earliest = time
        self.earliest, self.latest = earliest, latest

    def age(self, now: float) -> Age:
        return age_between(self.earliest, self.latest, now)


Unread = tuple[OldestRecord | None, OldestRecord | None, OldestRecord | None]
"""The oldest record at the commits, past offsets that may need no reading, and where there is no commit."""


def unread_of(facts: Facts) -> Unread:
    row, stalled_since, rules = facts.row.offsets, facts.progress.stalled_since, facts.rules
    each = zip(positions(row, facts.row.cleared), stalled_since, strict=True)
    behind = [LEFT_OUT if since == NOT_STUCK else first for first, since in each]
    at_commits = committed = uncommitted = None
    if row.uncommitted_partitions:
        unstarted = [first if row.commits[p] < 0 else LEFT_OUT for p, first in enumerate(behind)]
        behind = [first if row.commits[p] >= 0 else LEFT_OUT for p, first in enumerate(behind)]
        if max(unstarted) >= 0:
            enough = inf if facts.topic.retention_seconds else max(rules.window, rules.objective or 0)
            uncommitted = OldestRecord(facts.name, unstarted, enough)
    if max(behind) >= 0:
        committed = OldestRecord(facts.name, behind)
        if (skipping := past_acknowledged(_past_markers(behind, facts), row)) != behind:
            at_commits, committed = committed, OldestRecord(facts.name, skipping)
    return at_commits, committed, uncommitted


def note_ages(facts: Facts, unread: Unread) -> None:
    at_commits, committed, uncommitted = (record.age(facts.now) if record else None for record in unread)
    facts.age, facts.uncommitted_age = committed or NO_BACKLOG, uncommitted
    if at_commits:
        facts.age = Age(facts.age.least, max(facts.age.most, at_commits.most))


def past_acknowledged(firsts: Sequence[int], row: TopicOffsets) -> Sequence[int]:
    """A share group's oldest unacknowledged record is, at the latest, its lag short of the log end."""
    if row.share_lags is None:
        return firsts
    each = zip(firsts, row.log.high_watermarks, row.share_lags, strict=True)
    return [first if first == LEFT_OUT else max(first, end - lag) for first, end, lag in each]


def _past_markers(firsts: Sequence[int], facts: Facts) -> Sequence[int]:
    """A tolerated offset may be a day-old transaction marker, whose age must not flare up at the next record.

    For one window after new records arrive, the age counts from them. Its upper bound still covers the marker.
    """
    row, progress, rules, now = facts.row.offsets, facts.progress, facts.rules, facts.now
    if progress.first_standing >= now or list(progress.standing_since) == list(progress.stalled_since):
        return firsts
    each = zip(firsts, progress.standing_since, progress.stalled_since, row.log.high_watermarks, strict=True)
    recently = now - rules.window
    return [
        min(first + rules.tolerance, end - 1)
        if first >= 0 and standing < stalled and stalled > recently
        else first
        for first, standing, stalled, end in each
    ]


class NewestBrackets:
    """A short cut for groups that keep up, which is most. They stand in the bracket below each log end."""

    def __init__(self, timelines: Sequence[Timeline], now: float, resolution: float) -> None:
        self._now, self._resolution = now, resolution
        self._floors = [timeline.offsets[-2] for timeline in timelines]
        self._earliest = sorted([(timeline.after[-2], p) for p, timeline in enumerate(timelines)])
        self._latest = sorted([(timeline.before[-1], p) for p, timeline in enumerate(timelines)])
        self._ages: dict[tuple[float, float], Age | None] = {}

    def age(self, facts: Facts) -> Age | None:
        """For a row within its log. None if the short cut does not apply, or leaves the age loose."""
        row, progress = facts.row.offsets, facts.progress
        if facts.row.cleared:
            return None
        if progress.first_standing < self._now or not all(map(le, self._floors, row.commits.tolist())):
            return None
        stalled_since = progress.stalled_since
        bounds = _first_behind(self._earliest, stalled_since), _first_behind(self._latest, stalled_since)
        if bounds not in self._ages:
            loose = is_loose(*bounds, self._now, self._resolution, facts.topic.retention_seconds)
            self._ages[bounds] = None if loose else age_between(*bounds, self._now)
        return self._ages[bounds]


def _first_behind(times: Sequence[tuple[float, int]], stalled_since: Sequence[float]) -> float:
    """The first of the times whose partition has a backlog."""
    for time, partition in times:
        if stalled_since[partition] != NOT_STUCK:
            return time
    return NOT_STUCK
