"""Which unread records give a group its age on a topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from lagexporter.lag.age.oldest import LEFT_OUT, OldestRecord
from lagexporter.lag.offsets import positions, unread_of_each
from lagexporter.lag.progress import NOT_STUCK, Progress
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Age, TopicOffsets
from lagexporter.lag.track import Track

NO_BACKLOG = Age(0.0, 0.0)


@dataclass(slots=True)
class Ages:
    committed: Age
    uncommitted: Age | None
    """Of the backlog on partitions without a commit, if there is any. Narrowed only as far as matters."""

    def oldest(self) -> Age:
        committed, uncommitted = self.committed, self.uncommitted
        if uncommitted is None:
            return committed
        return Age(max(committed.least, uncommitted.least), max(committed.most, uncommitted.most))


class Unread(NamedTuple):
    """Each is None if there is no such record."""

    at_commits: OldestRecord | None
    """Bounds the age from above, where `committed` starts past offsets that may need no reading."""
    committed: OldestRecord | None
    uncommitted: OldestRecord | None

    def ages(self, now: float) -> Ages:
        age = self.committed.age(now) if self.committed else NO_BACKLOG
        if self.at_commits:
            age = Age(age.least, max(age.most, self.at_commits.age(now).most))
        return Ages(age, self.uncommitted.age(now) if self.uncommitted else None)


def unread_of(track: Track, now: float) -> Unread | None:
    """None if the age cannot be told: something was not read."""
    row, progress, rules = track.offsets, track.progress, track.rules
    if progress is None:
        return None
    topic, firsts = row.log.name, positions(row, track.cleared)
    at_commits = committed = uncommitted = None
    if progress.first_stalled != NOT_STUCK:
        behind = [
            LEFT_OUT if since == NOT_STUCK else first
            for first, since in zip(firsts, progress.stalled_since, strict=True)
        ]
        committed = OldestRecord(topic, behind)
        if (skipping := past_acknowledged(_past_markers(behind, row, progress, rules, now), row)) != behind:
            at_commits, committed = committed, OldestRecord(topic, skipping)
    if row.uncommitted_partitions:
        each = zip(firsts, track.weighed(unread_of_each(row, track.cleared)), row.commits, strict=True)
        behind = [
            first if backlog > rules.tolerance and commit < 0 else LEFT_OUT for first, backlog, commit in each
        ]
        if max(behind) >= 0:
            expires = track.topic.retention is not None and track.topic.retention.seconds is not None
            uncommitted = OldestRecord(
                topic, behind, enough=inf if expires else max(rules.window, rules.objective or 0)
            )
    return Unread(at_commits, committed, uncommitted)


def past_acknowledged(firsts: Sequence[int], row: TopicOffsets) -> Sequence[int]:
    """A share group's oldest unacknowledged record is, at the latest, its lag short of the log end."""
    if row.share_lags is None:
        return firsts
    each = zip(firsts, row.log.high_watermarks, row.share_lags, strict=True)
    return [first if first == LEFT_OUT else max(first, end - lag) for first, end, lag in each]


def _past_markers(
    firsts: Sequence[int], row: TopicOffsets, progress: Progress, rules: Rules, now: float
) -> Sequence[int]:
    """A tolerated offset may be a day-old transaction marker, whose age must not flare up at the next record.

    For one window after new records arrive, the age counts from them. Its upper bound still covers the marker.
    """
    if progress.first_standing >= now or progress.standing_since == progress.stalled_since:
        return firsts
    each = zip(firsts, progress.standing_since, progress.stalled_since, row.log.high_watermarks, strict=True)
    recently = now - rules.window
    return [
        min(first + rules.tolerance, end - 1)
        if first >= 0 and standing < stalled and stalled > recently
        else first
        for first, standing, stalled, end in each
    ]
