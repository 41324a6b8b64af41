"""The record of one group on one topic: its recent commits, and since when each has stood. Times are steady."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from math import inf
from operator import le, lt, ne
from typing import NamedTuple

from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.model.reading import NO_COMMIT, Offsets, filled

NOT_STUCK = inf
"""Later than any time, so that the earliest of several times is a plain `min`."""
NEVER = -inf
Times = Sequence[float]

_MARKS_APART = 0.22
"""Of the window. Nearly a quarter, or polls that are a quarter apart would miss every other mark."""
_MOST_MARKS = 16


class Mark(NamedTuple):
    """Each partition as it was just after its owner's last commit. That is free of the saw-tooth between commits."""

    taken: float
    times: Times
    ends: Offsets
    read: Offsets
    """The commits, moved by any jump that was not reading. So only a difference of two means something."""


class Step(NamedTuple):
    """What one poll shows, by partition."""

    read: Offsets
    """The commits. A share group's start offsets trail, so for it this is the log end minus the lag."""
    unread: list[int]
    weighed: list[int]
    """What the tolerance applies to."""
    moved: bytes
    level: bytes
    """Whether no more is unread than came in since the last poll."""


@dataclass(slots=True)
class Progress:
    """The sequences are by partition. They are replaced and never changed, as snapshots and other rows share them."""

    first_seen: float
    commits: Offsets
    last_seen: float = NEVER
    share_lags: Offsets | None = None
    marks: tuple[Mark, ...] = ()
    """Oldest first: the last two, and others that reach a span back from each owner's last commit."""
    moved_at: Times = ()
    level_at: Times = ()
    standing_since: Times = ()
    """Since when a commit has not moved, although there is a backlog."""
    stalled_since: Times = ()
    """The same, for more backlog than is tolerated, and also where there is no commit yet."""
    first_standing: float = NOT_STUCK
    first_stalled: float = NOT_STUCK
    last_used: float | None = None
    """When a commit last moved, or a member last owned a partition."""
    rewinds: dict[int, tuple[int, float]] | None = None
    """By partition, the commit that was left for an earlier one, and when."""

    # From these, rhythm.py tells what is overdue.
    pauses: tuple[tuple[float, float, Sequence[int]], ...] = ()
    """Long waits for a commit: when each ended, how long it took, and the partitions of the member that made it."""
    prompt_commits: int = 0
    was_overdue: bool = False
    turns: dict[int, tuple[float, int, float]] = field(default_factory=dict)
    """For a partition that stands while its owner commits elsewhere: when that owner last worked through backlog,
    how many rounds it has made without this partition, and when the latest began."""

    usual_input: float | None = None
    """Offsets a second, shortly before the group last kept up."""
    overtaken: int = 0
    overtaken_at: float = NEVER
    deletes_what_it_read: bool = False

    def step(self, row: TopicOffsets, unread: list[int], weighed: list[int], fresh: Sequence[int]) -> Step:
        """`fresh` is how much may be unread on a partition that is level."""
        if len(self.moved_at) != len(unread):
            self._widen(len(unread))
        if row.commits == self.commits:  # Marks then share one array.
            read, moved = self.commits, bytes(len(unread))
        else:
            read, moved = row.commits, bytes(map(ne, row.commits, self.commits))
        if row.share_lags:
            each = zip(row.commits, row.log.high_watermarks, row.share_lags, strict=True)
            read = array("q", [NO_COMMIT if start < 0 else end - lag for start, end, lag in each])
            moved = bytes(map(max, moved, map(lt, row.share_lags, self.share_lags or row.share_lags)))
        return Step(read, unread, weighed, moved, bytes(map(le, weighed, fresh)))

    def observe(self, row: TopicOffsets, step: Step, now: float, tolerance: int, window: float) -> None:
        committed = step.unread
        if row.uncommitted_partitions:
            committed = [unread * (row.commits[p] >= 0) for p, unread in enumerate(committed)]
        self.standing_since = _standing(self.standing_since, step.moved, committed, 0, now)
        self.stalled_since = _standing(self.stalled_since, step.moved, step.weighed, tolerance, now)
        self.first_standing, self.first_stalled = min(self.standing_since), min(self.stalled_since)
        self.level_at = _stamped(self.level_at, step.level, now)
        if True in step.moved:
            self._follow_commits(row, step, now)
        if self.rewinds or not self.marks:
            self._follow_rewinds(row.commits, now, window)
        if self.turns:
            self.turns = {p: turn for p, turn in self.turns.items() if self.stalled_since[p] < now}
        self.commits = row.commits if True in step.moved else self.commits
        self.last_seen, self.share_lags = now, row.share_lags

    def mark_is_due(self, now: float, window: float) -> bool:
        return not self.marks or now - self.marks[-1].taken >= _MARKS_APART * window

    def mark(self, ends: Offsets, read: Offsets, which: bytes, window: float, span: float) -> bool:
        """Marks these partitions. The others stay as they were. Returns whether the marks have moved on a step."""
        marks, now = list(self.marks), self.last_seen
        if marks and True not in which:
            return False
        if marks and False in which:
            _, times, last_ends, last_read = marks[-1]
            times = _stamped(times, which, now)
            marks.append(Mark(now, times, _merged(which, ends, last_ends), _merged(which, read, last_read)))
        else:
            marks.append(Mark(now, _all_at(now, len(ends)), ends, read))
        is_a_step = len(marks) <= 3 or marks[-3].taken - marks[-4].taken >= _MARKS_APART * window
        if not is_a_step:
            del marks[-3]
        elif len(marks) >= 3 and marks[-3].read is not marks[-2].read:
            marks[-3] = _packed(marks[-3])
        reach = (min(marks[-1].times) if False in which else now) - span
        while len(marks) > _MOST_MARKS or (len(marks) > 3 and marks[1].taken <= reach):
            del marks[0]
        self.marks = tuple(marks)
        return is_a_step

    def skip(self, partition: int, offsets: Iterable[int]) -> None:
        """A commit has jumped without reading. `offsets` has how much of that lies after each mark."""
        shifted = [mark._replace(read=array("q", mark.read)) for mark in self.marks]
        for mark, skipped in zip(shifted, offsets, strict=False):
            mark.read[partition] += skipped
        self.marks = tuple(shifted)

    def forget(self, partition: int) -> None:
        """Its log has shrunk, so its offsets may now be those of other records."""
        here = bytes(p == partition for p in range(len(self.commits)))
        self.standing_since = _stamped(self.standing_since, here, NOT_STUCK)
        self.stalled_since = _stamped(self.stalled_since, here, NOT_STUCK)
        self.marks = ()

    def _widen(self, width: int) -> None:
        added = width - len(self.moved_at)
        self.commits = self.commits + filled(NO_COMMIT, width - len(self.commits))
        self.share_lags, self.marks = None, ()
        self.moved_at, self.level_at = (*self.moved_at, *[NEVER] * added), (*self.level_at, *[NEVER] * added)
        self.standing_since = (*self.standing_since, *[NOT_STUCK] * added)
        self.stalled_since = (*self.stalled_since, *[NOT_STUCK] * added)

    def _follow_commits(self, row: TopicOffsets, step: Step, now: float) -> None:
        self.moved_at = _stamped(self.moved_at, step.moved, now)
        if row.within_log or max(compress(row.commits, step.moved)) >= 0:
            self.last_used = now  # But nobody moved a commit that Kafka expired.
        uncommitted = self.commits.count(NO_COMMIT)
        if uncommitted == len(self.commits) or any(map(lt, row.commits, self.commits)):
            self.marks = ()
        elif uncommitted:
            self._follow_first_commits(row)

    def _follow_first_commits(self, row: TopicOffsets) -> None:
        """A consumer begins at the log start, or at the end as it then was."""
        for partition, (before, commit) in enumerate(zip(self.commits, row.commits, strict=True)):
            if before == NO_COMMIT != commit and self.marks:
                if partition in self.turns or commit < self.marks[0].ends[partition]:
                    began = [min(row.log.starts[partition], commit)] * len(self.marks)
                else:
                    began = [min(mark.ends[partition], commit) for mark in self.marks]
                self.skip(partition, [offset - NO_COMMIT for offset in began])

    def _follow_rewinds(self, commits: Offsets, now: float, window: float) -> None:
        rewinds = self.rewinds or {}
        for partition, (commit, before) in enumerate(zip(commits, self.commits, strict=True)):
            place, when = rewinds.pop(partition, (-1, now))
            if 0 <= commit < before:
                place, when = max(place, before), now
            if 0 <= commit < place and now - when <= window:
                rewinds[partition] = place, when
        self.rewinds = rewinds or None


@lru_cache(maxsize=256)
def _all_at(time: float, width: int) -> Times:
    """Shared by all rows on which every partition did the same."""
    return (time,) * width


def _stamped(times: Times, which: bytes, now: float) -> Times:
    if True not in which:
        return times
    if False not in which:
        return _all_at(now, len(times))
    return [now if chosen else time for chosen, time in zip(which, times, strict=True)]


def _packed(mark: Mark) -> Mark:
    """Old marks are a third of the history. Most offsets fit into half the bytes."""
    try:
        return Mark(mark.taken, mark.times, mark.ends, array("i", mark.read))
    except OverflowError:
        return mark


def _merged(which: bytes, new: Offsets, old: Offsets) -> Offsets:
    return array("q", [one if chosen else other for chosen, one, other in zip(which, new, old, strict=True)])


def _standing(was: Times, moved: bytes, backlogs: list[int], tolerance: int, now: float) -> Times:
    """Since when each commit has stood still with more backlog than the tolerance."""
    if not any(backlogs):
        return _all_at(NOT_STUCK, len(backlogs))
    if False not in moved or was.count(NOT_STUCK) == len(was):  # What came before does not matter.
        return _standing_from(now, bytes([backlog > tolerance for backlog in backlogs]))
    each = zip(_stamped(was, moved, now), backlogs, strict=True)
    times = [NOT_STUCK if backlog <= tolerance else since if since < now else now for since, backlog in each]
    return was if (kept := tuple(times)) == was else kept  # The last snapshot still holds `was`.


@lru_cache(maxsize=256)
def _standing_from(now: float, behind: bytes) -> Times:
    """Shared by all rows on which the same partitions are behind."""
    return tuple(now if each else NOT_STUCK for each in behind)
