"""When the offsets of one partition were written, as far as is known. All groups on the partition share it.

A cut says that every offset below it was written by its `before` time, and every other one after its `after`
time. A poll that sees the log end makes a cut, and so does a look-up by timestamp. The two cuts around an offset
bracket its age. Nothing is ever interpolated.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import pairwise
from math import ceil, inf, sqrt
from typing import NamedTuple

from lagexporter.model.reading import TimeAnswer

MOST_CUTS = 128
PRECISION = 0.05
"""A bracket is narrow enough at this share of its age, or at one poll interval."""

_THINNED_CUTS = MOST_CUTS * 3 // 4
_TIDY_EVERY = 16
_CLOCK_SKEW = 5.0  # Seconds by which a timestamp may run ahead of our clock and still be believed.
_FIRST_RECORD = 0  # Every record is stamped at or after this millisecond.


def is_loose(oldest: float, youngest: float, now: float, resolution: float) -> bool:
    return youngest - oldest > max(PRECISION * (now - youngest), resolution)


class _Found(NamedTuple):
    """The record that a look-up found. Times are in seconds."""

    offset: int
    """The log end, if no record is stamped that late."""
    stamped: float
    asked: float
    first_in_log: bool
    """The question was for the log's first record, so the answer says nothing about offsets below it."""
    may_follow_gap: bool
    """Compaction may have removed the offsets below it, and they need not be older than was asked."""


class Timeline:
    __slots__ = ("_searched", "_tidy_at", "after", "before", "offsets")

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        # The first cut stands below every offset.
        self.offsets = array("q", [-1])
        self.before = array("d", [-inf])
        self.after = array("d", [-inf])
        self._searched: dict[int, float] = {}
        """For the bracket below a cut: the time from which on asking again would teach nothing."""
        self._tidy_at = _TIDY_EVERY

    def copy(self) -> Timeline:
        other = Timeline()
        other.offsets, other.before, other.after = self.offsets[:], self.before[:], self.after[:]
        other._searched, other._tidy_at = dict(self._searched), self._tidy_at
        return other

    def saw_end(self, end: int, asked: float, answered: float) -> None:
        if end < self.offsets[-1] or asked < self.after[-1] - _CLOCK_SKEW:
            self._forget()  # The log was truncated or replaced, or our clock was set back.
        if end == self.offsets[-1]:
            self.after[-1] = max(asked, self.after[-1])
        else:
            self.offsets.append(end)
            self.before.append(max(answered, self.after[-1]))
            self.after.append(asked)

    def bracket_of(self, position: int) -> int:
        """The index of the cut above a position, which must lie below the last end seen."""
        return bisect_right(self.offsets, position)

    def time_to_ask(self, bracket: int, youngest: float, now: float, resolution: float) -> int | None:
        """The millisecond that halves a bracket's ages in log scale. Ages younger than `youngest` do not matter."""
        oldest = self.after[bracket - 1]
        youngest = min(youngest, self.before[bracket], self._searched.get(self.offsets[bracket], inf))
        if oldest >= youngest:
            return None
        if oldest == -inf:
            return _FIRST_RECORD
        most = max(now - oldest, 0.0)
        least = max(now - youngest, min(resolution, most / 4))
        millis = max(ceil((now - sqrt(least * most)) * 1000), round(oldest * 1000) + 1)
        if millis / 1000 >= youngest:
            millis = round(oldest * 1000) + 1
        return millis if millis / 1000 < youngest else None

    def learn(self, position: int, answer: TimeAnswer, *, compacted: bool) -> None:
        """Narrow a position's bracket by a look-up, which found the first record stamped at or after a time.

        An answer that contradicts what polls saw shows a producer's clock to be off, and ends that search.
        """
        bracket, end = self.bracket_of(position), self.offsets[-1]
        offset = end if answer.offset is None else min(answer.offset, end)
        found = _Found(
            offset,
            stamped=answer.millis / 1000,
            asked=answer.query.millis / 1000,
            first_in_log=answer.query.millis == _FIRST_RECORD,
            may_follow_gap=compacted and offset < end,
        )
        if offset < self.offsets[bracket - 1]:
            self._give_up(bracket)
        elif offset >= self.offsets[bracket]:
            self._found_above(bracket, found)
        elif found.asked <= found.stamped <= self.before[bracket] + _CLOCK_SKEW:
            self._found_within(bracket, found)
        else:
            self._found_misdated(bracket, found)

    def _found_above(self, bracket: int, found: _Found) -> None:
        """No record of the bracket is stamped as late as was asked."""
        top = self.offsets[bracket]
        if found.first_in_log:
            self._give_up(bracket)  # Its records are gone, or have no timestamps.
        elif found.may_follow_gap:
            self._searched[top] = found.asked
        elif found.offset == top:
            self.before[bracket] = min(found.asked, self.before[bracket])
        else:
            self._give_up(bracket)  # The record at the top is known to be that late, and was passed over.

    def _found_within(self, bracket: int, found: _Found) -> None:
        """The record's timestamp dates it exactly, so it gets a cut on either side."""
        offset, stamped = found.offset, min(found.stamped, self.before[bracket])
        if found.first_in_log:
            self.after[bracket - 1] = stamped
        elif found.may_follow_gap:
            self._cut(offset, before=stamped, after=stamped)
            self._searched[offset] = min(found.asked, self._searched.get(offset, inf))
        else:
            self._cut(offset, before=found.asked, after=stamped)
        self._cut(offset + 1, before=stamped, after=stamped)

    def _found_misdated(self, bracket: int, found: _Found) -> None:
        """A future-dated record hides all that follow it. Those before it are still older than was asked."""
        self._give_up(bracket)
        if not (found.first_in_log or found.may_follow_gap):
            self._cut(found.offset, before=found.asked, after=self.after[bracket - 1])

    def _give_up(self, bracket: int) -> None:
        self._searched[self.offsets[bracket]] = -inf

    def _cut(self, offset: int, before: float, after: float) -> None:
        at = bisect_left(self.offsets, offset)
        if self.offsets[at] == offset:
            self.before[at] = min(before, self.before[at])
            self.after[at] = max(after, self.after[at])
        else:
            self.offsets.insert(at, offset)
            self.before.insert(at, before)
            self.after.insert(at, after)

    def needs_tidying(self) -> bool:
        return len(self.offsets) > self._tidy_at

    def tidy(self, positions: Collection[int], now: float, resolution: float) -> None:
        """Drop the cuts that every group has passed. Above the cap, merge brackets, those in use last."""
        first_needed = max(1, self.bracket_of(min(positions)) - 1)
        keep = [0, *range(first_needed, len(self.offsets))]
        if len(keep) > MOST_CUTS:
            in_use = {self.bracket_of(position) - side for position in positions for side in (0, 1)}
            share = PRECISION
            while len(keep) > _THINNED_CUTS:
                spared = in_use if len(in_use) < _THINNED_CUTS - 3 else ()
                keep = self._merged(keep, spared, share, now + resolution)
                share *= 2
        if len(keep) < len(self.offsets):
            self.offsets = array("q", map(self.offsets.__getitem__, keep))
            self.before = array("d", map(self.before.__getitem__, keep))
            self.after = array("d", map(self.after.__getitem__, keep))
            self._searched = {
                offset: time for offset, time in self._searched.items() if offset in self.offsets
            }
        self._tidy_at = min(len(keep) + _TIDY_EVERY, MOST_CUTS)

    def _merged(self, cuts: list[int], spared: Collection[int], share: float, now: float) -> list[int]:
        """The cuts that remain if brackets may be as wide as this share of their age."""
        kept = cuts[:2]
        for cut, following in pairwise(cuts[2:]):
            youngest = self.before[following]
            if cut in spared or youngest - self.after[kept[-1]] > share * max(now - youngest, 0.001):
                kept.append(cut)
        return [*kept, cuts[-1]]
