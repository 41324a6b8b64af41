"""What the causes need to remember of one group on one topic.

Every row keeps a few totals. Only a row that lags keeps anything for each partition.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import compress
from math import inf
from operator import sub
from typing import NamedTuple

from lagexporter.lag.offsets import totals
from lagexporter.lag.snapshot import TopicOffsets, Totals
from lagexporter.model.reading import Offsets

MARKS = 6
"""A window is kept as this many steps."""
_NEARLY_A_STEP = 0.9 / MARKS  # Or polls that are a step apart would miss every other mark.
_KEPT_UP = 0.97
"""A group that reads this share of what arrives keeps up."""
_UNNOTICED_STEPS = MARKS // 2
"""For this long after a surge has begun, its backlog may be too small to show."""


class Mark(NamedTuple):
    time: float
    ends: Offsets
    troughs: Offsets


class Detail:
    __slots__ = ("marks", "moved_at", "troughs")

    def __init__(self, backlogs: Sequence[int]) -> None:
        self.marks: tuple[Mark, ...] = ()
        self.moved_at: array[float] | None = None
        """By partition, when its commit last moved. None until one has."""
        self.troughs = array("q", backlogs)
        """By partition, the backlog just after its last commit, which is free of the saw-tooth."""

    def observe(self, moves: Sequence[int], backlogs: Sequence[int], now: float) -> None:
        if not any(moves):
            return
        if all(moves):
            self.moved_at, self.troughs = array("d", [now]) * len(moves), array("q", backlogs)
            return
        self.moved_at = self.moved_at or array("d", [-inf]) * len(moves)
        self.troughs = self.troughs[:]  # The marks share the old one.
        for partition in compress(range(len(moves)), moves):
            self.moved_at[partition], self.troughs[partition] = now, backlogs[partition]


class Trace:
    __slots__ = ("_inputs", "_last_mark", "_marked_ends", "_shape", "_totals", "detail", "oldest")

    def __init__(self) -> None:
        self.oldest: Totals | None = None
        """About a window ago."""
        self.detail: Detail | None = None
        self._inputs = array("d")
        """Records a second over a window, at the last few marks at which the group kept up."""
        self._totals = array("d")
        self._marked_ends: Offsets | None = None
        self._last_mark = -inf
        self._shape = 0, 0

    @property
    def usual_input(self) -> float | None:
        """Records a second, in a window shortly before the group stopped keeping up."""
        return self._inputs[0] if self._inputs else None

    def observe(
        self, row: TopicOffsets, moves: Sequence[int], backlogs: Sequence[int], now: float, window: float
    ) -> None:
        """For a row that was wholly read. `moves` are negative where a commit went back."""
        shape = len(moves), row.uncommitted_partitions or 0
        if shape != self._shape or row.ahead or min(moves) < 0:
            self._start_over(shape)
        if self.detail:
            self.detail.observe(moves, backlogs, now)
        if now >= self._last_mark + _NEARLY_A_STEP * window:
            self._mark(row, backlogs, now, window)

    def look_closer(self, backlogs: Sequence[int]) -> None:
        """For a row on which some commit has begun to stand."""
        self.detail = self.detail or Detail(backlogs)

    def _start_over(self, shape: tuple[int, int]) -> None:
        """The totals before and after such a change cannot be compared."""
        if self.detail and shape[0] != self._shape[0]:
            self.detail = None
        elif self.detail:
            self.detail.marks = ()
        self._shape, self._totals, self._last_mark = shape, array("d"), -inf

    def _mark(self, row: TopicOffsets, backlogs: Sequence[int], now: float, window: float) -> None:
        step, ends, self._last_mark = window / MARKS, row.log.high_watermarks, now
        since, latest = now - window - step / 2, totals(row, now)
        earlier_ends, self._marked_ends = self._marked_ends, ends
        self.oldest = self._add_totals(latest, since)
        if earlier_ends is None:
            return
        if lagging := _is_lagging(backlogs, ends, earlier_ends):
            detail = self.detail = self.detail or Detail(backlogs)
            kept = [mark for mark in detail.marks if mark.time >= since]
            detail.marks = (*kept, Mark(now, ends, detail.troughs))
        else:
            self.detail = None
        seconds, arrived, read = map(sub, latest, self.oldest)
        kept_up = not lagging or (read > 0 and read >= _KEPT_UP * arrived)
        if kept_up and seconds >= window / 4 and arrived >= 0 and not _misses_input(row, earlier_ends):
            del self._inputs[:-_UNNOTICED_STEPS]
            self._inputs.append(arrived / seconds)

    def _add_totals(self, latest: Totals, since: float) -> Totals:
        """Returns the oldest that are kept."""
        kept = self._totals
        while len(kept) > len(latest) and kept[0] < since:
            del kept[: len(latest)]
        kept.extend(latest)
        return Totals(*kept[: len(latest)])


def _misses_input(row: TopicOffsets, earlier_ends: Offsets) -> bool:
    """Whether records came in on a partition that has no commit, which the totals leave out."""
    if not row.uncommitted_partitions:
        return False
    each = zip(row.commits, row.log.high_watermarks, earlier_ends, strict=False)
    return any(commit < 0 and end > earlier for commit, end, earlier in each)


def _is_lagging(backlogs: Sequence[int], ends: Offsets, earlier_ends: Offsets) -> bool:
    """Whether a good part of what some partition got since the last mark, or more, is still unread."""
    arrived = map(sub, ends, earlier_ends)
    return any(2 * backlog > max(count, 1) for backlog, count in zip(backlogs, arrived, strict=False))
