"""Which time to look up next on a partition, and what the answer teaches.

A look-up finds the first record that is stamped at or after a time. An answer that contradicts what polls saw shows
a producer's clock to be off, and ends the search of that bracket.
"""

from math import ceil, inf, sqrt
from typing import NamedTuple

from lagexporter.lag.age.timeline import Timeline
from lagexporter.model.reading import FIRST_RECORD, NEWEST_RECORD, TimeAnswer, TimeQuery

_CLOCK_SKEW = 5.0  # Seconds by which a timestamp may run ahead of our clock and still be believed.


class _Found(NamedTuple):
    """The record that a look-up found. Times are in steady seconds."""

    offset: int
    """The log end, if no record is stamped that late."""
    stamped: float
    asked: float
    first_in_log: bool
    """The question was for the log's first record, so the answer says nothing about offsets below it."""
    may_follow_gap: bool
    """The offsets below it may be compacted away or have no stamp, and need not be older than was asked."""


class Narrowing(NamedTuple):
    timeline: Timeline
    start: int
    compacted: bool
    shift: int
    """Milliseconds that turn a steady time into a timestamp."""

    def time_to_ask(self, bracket: int, youngest: float, now: float, resolution: float) -> int | None:
        """The timestamp that halves a bracket's ages in log scale. Ages younger than `youngest` do not matter."""
        timeline = self.timeline
        oldest = max(timeline.after[bracket - 1], timeline.blind_until)
        youngest = min(
            youngest, timeline.before[bracket], timeline.searched.get(timeline.offsets[bracket], inf)
        )
        if oldest >= youngest:
            return None
        if timeline.wants_witness:
            return NEWEST_RECORD
        if oldest == -inf:
            return FIRST_RECORD
        most = max(now - oldest, 0.0)
        least = max(now - youngest, min(resolution, most / 4))
        millis = max(ceil((now - sqrt(least * most)) * 1000), round(oldest * 1000) + 1)
        if millis / 1000 >= youngest:
            millis = round(oldest * 1000) + 1
        return max(millis + self.shift, FIRST_RECORD + 1) if millis / 1000 < youngest else None

    def learn(self, position: int, answer: TimeAnswer) -> None:
        timeline = self.timeline
        bracket, end = timeline.bracket_of(position), timeline.offsets[-1]
        offset = end if answer.offset is None else min(answer.offset, end)
        first_in_log = answer.query.millis == FIRST_RECORD
        if first_in_log and answer.offset is not None and answer.offset > self.start:
            timeline.has_gaps = True
        found = _Found(
            offset,
            stamped=(answer.millis - self.shift) / 1000,
            asked=(answer.query.millis - self.shift) / 1000,
            first_in_log=first_in_log,
            may_follow_gap=(self.compacted or timeline.has_gaps) and offset < end,
        )
        if answer.query.millis == NEWEST_RECORD:
            self._found_witness(bracket, found if answer.offset is not None and answer.millis >= 0 else None)
        elif answer.offset is None and self._may_be_blind(bracket, found.asked):
            self._found_nothing_past_deleted(found.asked)
        elif offset < timeline.offsets[bracket - 1]:
            self._give_up(bracket)
        elif offset >= timeline.offsets[bracket]:
            self._found_above(bracket, found)
        elif found.asked <= found.stamped <= timeline.before[bracket] + _CLOCK_SKEW:
            self._found_within(bracket, found)
        else:
            self._found_misdated(bracket, found)

    def learn_nothing(self, query: TimeQuery) -> None:
        """Not every broker can tell its newest record."""
        if query.millis == NEWEST_RECORD:
            self.timeline.wants_witness, self.timeline.lacks_witness = False, True

    def _found_above(self, bracket: int, found: _Found) -> None:
        """No record of the bracket is stamped as late as was asked."""
        timeline, top = self.timeline, self.timeline.offsets[bracket]
        if found.first_in_log:
            self._give_up(bracket)  # Its records are gone, or have no timestamps.
        elif found.may_follow_gap:
            timeline.searched[top] = found.asked
        elif found.offset == top:
            timeline.before[bracket] = min(found.asked, timeline.before[bracket])
        else:
            self._give_up(bracket)  # The record at the top is known to be that late, and was passed over.

    def _found_within(self, bracket: int, found: _Found) -> None:
        """The record's timestamp dates it exactly, so it gets a cut on either side."""
        timeline, searched = self.timeline, self.timeline.searched
        offset, stamped = found.offset, min(found.stamped, timeline.before[bracket])
        if found.first_in_log or found.may_follow_gap:
            timeline.cut(offset, before=stamped, after=stamped)
            searched[offset] = -inf if found.first_in_log else min(found.asked, searched.get(offset, inf))
        else:
            timeline.cut(offset, before=found.asked, after=stamped)
        timeline.cut(offset + 1, before=stamped, after=stamped)

    def _found_misdated(self, bracket: int, found: _Found) -> None:
        """A future-dated record hides all that follow it. Those before it are still older than was asked."""
        self._give_up(bracket)
        if not (found.first_in_log or found.may_follow_gap):
            self.timeline.cut(found.offset, before=found.asked, after=self.timeline.after[bracket - 1])

    def _may_be_blind(self, bracket: int, asked: float) -> bool:
        """Kafka searches only the first segment that has so late a stamp, even if all its records are deleted.

        Finding nothing then means nothing, unless the time is known to be later than every deleted record.
        """
        timeline = self.timeline
        if self.start == 0 or (timeline.witness[0] == self.start and asked > timeline.witness[1]):
            return False
        # A bracket that begins within the log is later than all deleted records, unless one is future-dated.
        return not timeline.lacks_witness or self.start > self.timeline.offsets[bracket - 1]

    def _found_nothing_past_deleted(self, asked: float) -> None:
        timeline = self.timeline
        if timeline.witness[0] == self.start:  # A record that late exists, so the time was too early.
            timeline.blind_until = max(asked, timeline.blind_until)
        else:
            timeline.wants_witness = True

    def _found_witness(self, bracket: int, found: _Found | None) -> None:
        """The newest record, which may itself be a deleted one."""
        timeline = self.timeline
        timeline.wants_witness = False
        if found is None or found.stamped > timeline.before[-1] + _CLOCK_SKEW:
            self._give_up(bracket)
            return
        timeline.witness = self.start, found.stamped
        within = timeline.offsets[bracket - 1] <= found.offset < timeline.offsets[bracket]
        if within and found.stamped >= timeline.after[bracket - 1]:
            stamped = min(found.stamped, timeline.before[bracket])
            timeline.cut(found.offset + 1, before=stamped, after=stamped)

    def _give_up(self, bracket: int) -> None:
        self.timeline.searched[self.timeline.offsets[bracket]] = -inf
