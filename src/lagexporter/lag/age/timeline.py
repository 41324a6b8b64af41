"""When the offsets of one partition were written, as far as is known. All groups on the partition share it.

A cut says that every offset below it was written by its `before` time, and every other one after its `after`
time. A poll that sees the log end makes a cut, and so does a look-up by timestamp. The two cuts around an offset
bracket its age. Nothing is ever interpolated.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import pairwise
from math import ceil, inf, sqrt

MOST_CUTS = 128
PRECISION = 0.05
"""A bracket is narrow enough at this share of its age, or at one poll interval."""

_THINNED_CUTS = MOST_CUTS * 3 // 4
_TIDY_EVERY = 16
_CLOCK_SKEW = 5.0  # Seconds by which a timestamp may run ahead of our clock and still be believed.
_FIRST_RECORD = 0  # Every record is stamped at or after this millisecond.


def is_loose(oldest: float, youngest: float, now: float, resolution: float) -> bool:
    return youngest - oldest > max(PRECISION * (now - youngest), resolution)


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

    def learn(
        self, position: int, asked_millis: int, offset: int | None, millis: int, *, compacted: bool
    ) -> None:
        """Take the answer to a question about a position's bracket: the first record stamped that late, if any.

        An answer that contradicts what polls saw shows a producer's clock to be off, and ends that search.
        """
        above = self.bracket_of(position)
        low, high, end = self.offsets[above - 1], self.offsets[above], self.offsets[-1]
        asked, stamped = asked_millis / 1000, millis / 1000
        none_later = offset is None or offset >= end
        if offset is None or none_later:
            offset = end
        opening = asked_millis == _FIRST_RECORD
        # Past a gap left by compaction, the skipped offsets need not be older than the time that was asked.
        dense = none_later or not compacted

        if offset < low or (offset > high and dense) or (offset >= high and opening):
            self._searched[high] = -inf
        elif offset >= high:
            if dense:
                self.before[above] = min(asked, self.before[above])
            else:
                self._searched[high] = asked
        elif not asked <= stamped <= self.before[above] + _CLOCK_SKEW:
            # A future-dated record hides all that follow it.
            self._searched[high] = -inf
            if dense and not opening:
                self._cut(offset, asked, self.after[above - 1])
        else:
            stamped = min(stamped, self.before[above])
            if opening:
                self.after[above - 1] = stamped
            else:
                self._cut(offset, asked if dense else stamped, stamped)
                if not dense:
                    self._searched[offset] = min(asked, self._searched.get(offset, inf))
            self._cut(offset + 1, stamped, stamped)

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
