"""What is remembered of one topic. Only `History` changes it."""

from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count
from math import inf
from operator import ne, sub
from typing import NamedTuple, TypeVar

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.offsets import beyond_end, position_of_each, total_beyond_end
from lagexporter.lag.progress import Progress
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Cuts
from lagexporter.model.reading import UNREADABLE, Offsets, Retention, TopicFacts, TopicReading

_Fact = TypeVar("_Fact")
_no_offsets = partial(array, "q")
_MOVES_KEPT = 8
_MISSED_MOVES = 4
"""A log start that has missed this many of its usual moves has stopped."""


class Proof(NamedTuple):
    """Only markers and aborted records lie from `first` to `clear_until`. The log then ended at `end`."""

    first: int
    clear_until: int
    found_record: bool
    """At `clear_until`."""
    end: int

    def covers(self, position: int) -> bool:
        return self.first <= position <= self.clear_until


Proofs = Mapping[int, Sequence[Proof]]
"""By partition."""
_NO_RECORD = -1


def last_record(proofs: Sequence[Proof]) -> int:
    """The highest offset at which a fetch found a record. Every group at or below it has that still to read."""
    return max([proof.clear_until for proof in proofs if proof.found_record], default=_NO_RECORD)


@dataclass(slots=True)
class TopicHistory:
    id: str | None = None
    timelines: list[Timeline] = field(default_factory=list)
    groups: dict[str, Progress] = field(default_factory=dict)
    ahead: set[str] = field(default_factory=set)
    """The groups that had a commit beyond an end."""
    proofs: Proofs = field(default_factory=dict)
    stable: Mapping[int, int] = field(default_factory=dict)
    """By partition, the last stable offset when it was last asked for."""
    clearing: Proofs = field(default_factory=dict)
    """Of `proofs`, the few that cleared some offsets. On most partitions, a fetch finds a record at once."""
    last_records: list[int] = field(default_factory=list)
    """By partition, the `last_record` of its proofs."""
    open_at: Mapping[int, int] = field(default_factory=dict)
    """Of this poll's last stable offsets, those that show an open transaction or could not be read."""
    proving: Collection[int] = ()
    """The partitions on which a fetch may yet show that nothing is left to read."""
    cuts: Sequence[Cuts] = ()
    start_moves: dict[int, list[tuple[float, int]]] = field(default_factory=dict)
    """By partition, when the log start was last seen to move, and to where."""
    arrived: Sequence[int] = ()
    """By partition, what came in since the last poll, or in an interval if that was longer ago, and one marker."""
    last_read: float = -inf
    last_starts: Offsets = field(default_factory=_no_offsets)
    """As they were one poll before."""
    leaders: Offsets = field(default_factory=_no_offsets)
    starts: Offsets = field(default_factory=_no_offsets)
    high_watermarks: Offsets = field(default_factory=_no_offsets)
    """For each partition, the last that could be read."""
    may_read: bool = False
    retention: Retention | None = None
    retention_read: float = -inf

    @property
    def compacted(self) -> bool:
        return self.retention is not None and self.retention.compacted

    @property
    def retention_seconds(self) -> float | None:
        return self.retention.seconds if self.retention else None

    def fresh(self, rules: Rules) -> Sequence[int]:
        """By partition, how much a group that keeps up may have left unread."""
        return self.arrived if rules.tolerance <= 1 else [count + rules.tolerance for count in self.arrived]

    def deletion(self, partition: int, now: float) -> tuple[float, float] | None:
        """When the log start last moved, and its offsets a second. None unless it keeps moving."""
        moves = self.start_moves[partition]
        (began, first), (moved, last) = moves[0], moves[-1]
        if moved == began or now - moved > _MISSED_MOVES * (moved - began):
            return None
        return moved, (last - first) / (moved - began)

    def shrunk(self, log: TopicReading) -> set[int]:
        """The partitions whose end has fallen, as after an unclean election."""
        if not total_beyond_end(self.high_watermarks, log.high_watermarks):
            return set()
        each = enumerate(zip(self.high_watermarks, log.high_watermarks, strict=False))
        return {partition for partition, (last, end) in each if beyond_end(last, end)}

    def still_true(self, by_partition: Mapping[int, _Fact], log: TopicReading) -> Mapping[int, _Fact]:
        """A new leader may have other records at the same offsets, even if its log is no shorter."""
        if not by_partition:
            return by_partition
        changed = self.shrunk(log)
        if log.leaders != self.leaders:
            changed |= set(compress(count(), map(ne, log.leaders, self.leaders)))
        return {p: fact for p, fact in by_partition.items() if p not in changed} if changed else by_partition

    def record_facts(self, name: str, facts: TopicFacts, now: float) -> None:
        self.id = facts.ids.get(name, self.id)
        self.may_read = facts.may_read.get(name, self.may_read)
        if name in facts.retention:
            was_compacted = self.compacted
            self.retention, self.retention_read = facts.retention[name], now
            if self.compacted and not was_compacted:
                self.timelines = []  # What look-ups taught so far rests on there being no gaps.

    def record_log(self, log: TopicReading, asked: float, answered: float, interval: float) -> None:
        self.proofs, self.stable = self.still_true(self.proofs, log), self.still_true(self.stable, log)
        for partition in self.shrunk(log):
            for progress in self.groups.values():
                progress.forget(partition)
        self.timelines += [Timeline() for _ in range(len(self.timelines), len(log.high_watermarks))]
        for timeline, end in zip(self.timelines, log.high_watermarks, strict=True):
            if end >= 0:
                timeline.saw_end(end, asked, answered)
        starts, ends = _or_else(log.starts, self.starts), _or_else(log.high_watermarks, self.high_watermarks)
        for partition in compress(count(), map(ne, starts, self.starts)):
            moves = self.start_moves.get(partition, [])[1 - _MOVES_KEPT :]
            if starts[partition] > self.starts[partition] >= 0:
                self.start_moves[partition] = [*moves, (answered, starts[partition])]
        share = min(1.5 * interval / (answered - self.last_read or interval), 1)
        arrived = [round(offsets * share) + 1 for offsets in map(sub, ends, self.high_watermarks)]
        self.arrived, self.last_read = arrived + [1] * (len(ends) - len(arrived)), answered
        self.last_starts, self.starts = self.starts, starts
        self.leaders, self.high_watermarks = log.leaders, ends

    def record_transactions(self, proofs: Proofs, stable: Mapping[int, int]) -> None:
        self.proofs, self.stable = proofs, {**self.stable, **stable}
        self.clearing = {p: each for p, each in proofs.items() if any(a < b for a, b, _, _ in each)}
        self.last_records = [_NO_RECORD] * len(self.high_watermarks)
        for partition, each in proofs.items():
            self.last_records[partition] = last_record(each)
        self.open_at = {p: offset for p, offset in stable.items() if offset < self.high_watermarks[p]}

    def tidy(self, now: float, resolution: float) -> None:
        for partition, timeline in enumerate(self.timelines):
            if timeline.needs_tidying():
                timeline.tidy(self._positions(partition), now, resolution)
        self.cuts = [(timeline.offsets, timeline.before, timeline.after) for timeline in self.timelines]

    def _positions(self, partition: int) -> set[int]:
        """Where the groups stand. A new one would begin at the log start."""
        start = max(self.starts[partition], 0)
        commits = [each.commits[partition] for each in self.groups.values() if partition < len(each.commits)]
        return set(position_of_each(commits, [start] * len(commits))) or {start}


def _or_else(offsets: Offsets, earlier: Offsets) -> Offsets:
    if UNREADABLE not in offsets:
        return offsets
    known = [last if new == UNREADABLE else new for new, last in zip(offsets, earlier, strict=False)]
    return array("q", known) + offsets[len(known) :]
