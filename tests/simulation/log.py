"""A partition's log that knows when each record was really written. test_fidelity.py compares it with Kafka's."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import chain

from lagexporter.model.reading import NEWEST_RECORD

UNSTAMPED = -1


@dataclass(eq=False, slots=True)
class Transaction:
    first: int
    outcome: str = "open"


@dataclass(slots=True)
class Batch:
    first: int
    end: int
    written: float
    stamp: int
    transaction: Transaction | None = None
    is_marker: bool = False
    compacted_away: bool = False

    @property
    def is_owed(self):
        """A read_committed consumer will be given it, unless its transaction is yet aborted."""
        aborted = self.transaction is not None and self.transaction.outcome == "aborted"
        return not (self.is_marker or aborted or self.compacted_away)


class Log:
    def __init__(self):
        self.start = self.end = 0
        self.leader = 1
        self.batches, self.open = [], []
        self._ends = []
        self.segments = [0]
        """The first offset of each. One that lies wholly below the start stays until `drop_segments`."""

    @property
    def stable(self):
        return max(min((each.first for each in self.open), default=self.end), self.start)

    def append(self, count, written, stamp, transaction=None, *, is_marker=False):
        self.batches.append(Batch(self.end, self.end + count, written, stamp, transaction, is_marker))
        self.end += count
        self._ends.append(self.end)

    def begin(self):
        self.open.append(Transaction(self.end))
        return self.open[-1]

    def finish(self, transaction, outcome, written, stamp):
        self.open.remove(transaction)
        transaction.outcome = outcome
        self.append(1, written, stamp, transaction, is_marker=True)

    def open_since(self, time):
        """The transactions that are open, or that ended at that time or later."""
        ended = [each.transaction for each in self.batches if each.is_marker and each.written >= time]
        return [*self.open, *ended]

    def roll(self):
        if self.segments[-1] < self.end:
            self.segments.append(self.end)

    def drop_segments(self):
        del self.segments[: bisect_right(self.segments, self.start) - 1]

    def truncate(self, batches):
        """As in an unclean election. It stops short of transactions, and of the log start."""
        for _ in range(batches):
            if self.batches and not self.batches[-1].transaction and self.batches[-1].first >= self.start:
                self.end = self.batches.pop().first
                self._ends.pop()
        self.segments = [first for first in self.segments if first <= self.end]
        self.leader += 1

    def from_offset(self, offset):
        return self.batches[bisect_right(self._ends, offset) :]

    def owed(self, commit):
        """The batches that a consumer with this commit has yet to read."""
        return [batch for batch in self.from_offset(max(commit, self.start)) if batch.is_owed]

    def first_record(self, position):
        """What a read_committed fetch finds: an offset, and whether it holds a record."""
        for batch in self.from_offset(position):
            if batch.first >= self.stable:
                break
            if batch.is_owed:
                return max(batch.first, position), True
        return max(self.stable, position), False

    def look_up(self, millis):
        """Kafka searches only the first segment that has so late a stamp."""
        segments = [self._segment(at) for at in range(len(self.segments))]
        if millis == NEWEST_RECORD:
            newest = max(chain(*segments), key=lambda batch: batch.stamp, default=None)
            return (newest.first, newest.stamp) if newest else (None, -1)
        for segment in segments:
            if late_enough := [batch for batch in segment if batch.stamp >= millis]:
                kept = [batch for batch in late_enough if batch.end > self.start]
                return (max(kept[0].first, self.start), kept[0].stamp) if kept else (None, -1)
        return None, -1

    def _segment(self, at):
        end = self.segments[at + 1] if at + 1 < len(self.segments) else self.end
        batches = self.batches[bisect_right(self._ends, self.segments[at]) : bisect_left(self._ends, end + 1)]
        return [batch for batch in batches if not batch.compacted_away]
