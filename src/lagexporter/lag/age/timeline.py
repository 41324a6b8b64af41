"""When the offsets of one partition were written, as far as is known. All groups on the partition share it.

A cut says that every offset below it was written by its `before` time, and every other one after its `after`
time. A poll that sees the log end makes a cut, and so does a look-up by timestamp. The two cuts around an offset
bracket its age. Nothing is ever interpolated.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from copy import copy
from itertools import pairwise
from math import inf

MOST_CUTS = 128
PRECISION = 0.05
"""A bracket is narrow enough at this share of its age, or at one poll interval."""

_THINNED_CUTS = MOST_CUTS * 3 // 4
_TIDY_EVERY = 16


def is_loose(oldest: float, youngest: float, now: float, resolution: float, retention: float | None) -> bool:
    """Near the retention time, what is left of that has to be as exact as the age."""
    age = now - youngest
    span = age if retention is None else min(age, abs(retention - age))
    return youngest - oldest > max(PRECISION * span, resolution)


class Timeline:
    __slots__ = ("_just_shrank", "_tidy_at", "after", "before", "blind_until", "has_gaps", "lacks_witness", "offsets",
                 "searched", "wants_witness", "witness")  # fmt: skip

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        # The first cut stands below every offset.
        self.offsets, self.before, self.after = array("q", [-1]), array("d", [-inf]), array("d", [-inf])
        self._tidy_at, self._just_shrank = _TIDY_EVERY, False
        # The rest is what `narrowing.py` has learned, apart from cuts.
        self.searched: dict[int, float] = {}
        """For the bracket below a cut: the time from which on asking again would teach nothing."""
        self.has_gaps = False
        """A look-up has passed over offsets: they are compacted away, or have no timestamp."""
        self.blind_until = -inf
        """Look-ups up to this time end among deleted records."""
        self.witness = -1, -inf
        """A log start, and when the newest record was stamped while the log started there."""
        self.wants_witness = self.lacks_witness = False

    def copy(self) -> "Timeline":
        other = copy(self)
        other.offsets, other.before, other.after = self.offsets[:], self.before[:], self.after[:]
        other.searched = dict(self.searched)
        return other

    def saw_end(self, end: int, asked: float, answered: float) -> None:
        last = self.offsets[-1]
        # A low end that is seen only once may be a deposed leader's, and says nothing of the offsets above it.
        if end < last or (self._just_shrank and end > last):
            self._forget()
        self._just_shrank = end < last
        if end == last:
            self.after[-1] = max(asked, self.after[-1])
        else:
            self.offsets.append(end)
            self.before.append(max(answered, self.after[-1]))
            self.after.append(asked)

    def bracket_of(self, position: int) -> int:
        """The index of the cut above a position, which must lie below the last end seen."""
        return bisect_right(self.offsets, position)

    def written(self, offset: int) -> tuple[float, float]:
        """Between which times. An offset beyond the last end seen is yet to come."""
        above = self.bracket_of(offset)
        return self.after[above - 1], self.before[above] if above < len(self.before) else inf

    def cut(self, offset: int, before: float, after: float) -> None:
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
            self.searched = {cut: time for cut, time in self.searched.items() if cut in self.offsets}
        self._tidy_at = min(len(keep) + _TIDY_EVERY, MOST_CUTS)

    def _merged(self, cuts: list[int], spared: Collection[int], share: float, now: float) -> list[int]:
        """The cuts that remain if brackets may be as wide as this share of their age."""
        kept = cuts[:2]
        for cut, following in pairwise(cuts[2:]):
            youngest = self.before[following]
            if cut in spared or youngest - self.after[kept[-1]] > share * max(now - youngest, 0.001):
                kept.append(cut)
        return [*kept, cuts[-1]]
