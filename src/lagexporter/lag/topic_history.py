"""What is remembered of one topic. Only `History` changes it."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress, count
from math import inf
from operator import ne
from typing import TypeVar

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.offsets import beyond_end, position_of_each, total_beyond_end
from lagexporter.lag.progress import Progress
from lagexporter.lag.transactions.proofs import Proofs
from lagexporter.model.reading import UNREADABLE, Offsets, Retention, TopicFacts, TopicReading

_Fact = TypeVar("_Fact")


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
    leaders: Offsets = field(default_factory=lambda: array("q"))
    starts: Offsets = field(default_factory=lambda: array("q"))
    high_watermarks: Offsets = field(default_factory=lambda: array("q"))
    """For each partition, the last that could be read."""
    may_read: bool = False
    retention: Retention | None = None
    retention_read: float = -inf

    @property
    def compacted(self) -> bool:
        return self.retention is not None and self.retention.compacted

    def shrunk(self, log: TopicReading) -> set[int]:
        """The partitions whose end has fallen, as after an unclean election."""
        if not total_beyond_end(self.high_watermarks, log.high_watermarks):
            return set()
        each = enumerate(zip(self.high_watermarks, log.high_watermarks, strict=False))
        return {partition for partition, (last, end) in each if beyond_end(last, end)}

    def proofs_for(self, log: TopicReading) -> Proofs:
        return self._still_true(self.proofs, log)

    def stable_for(self, log: TopicReading) -> Mapping[int, int]:
        return self._still_true(self.stable, log)

    def _still_true(self, by_partition: Mapping[int, _Fact], log: TopicReading) -> Mapping[int, _Fact]:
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

    def record_log(self, log: TopicReading, asked: float, answered: float) -> None:
        self.proofs, self.stable = self.proofs_for(log), self.stable_for(log)
        for partition in self.shrunk(log):
            for progress in self.groups.values():
                progress.forget(partition)
        self.timelines += [Timeline() for _ in range(len(self.timelines), len(log.high_watermarks))]
        for timeline, end in zip(self.timelines, log.high_watermarks, strict=True):
            if end >= 0:
                timeline.saw_end(end, asked, answered)
        self.leaders, self.starts = log.leaders, log.starts
        self.high_watermarks = _or_else(log.high_watermarks, self.high_watermarks)

    def tidy(self, now: float, resolution: float) -> None:
        for partition, timeline in enumerate(self.timelines):
            if timeline.needs_tidying():
                timeline.tidy(self._positions(partition), now, resolution)

    def _positions(self, partition: int) -> set[int]:
        """Where the groups stand. A new one would begin at the log start."""
        start = max(self.starts[partition], 0)
        commits = [
            group.commits[partition] for group in self.groups.values() if partition < len(group.commits)
        ]
        return set(position_of_each(commits, [start] * len(commits))) or {start}


def _or_else(offsets: Offsets, earlier: Offsets) -> Offsets:
    if UNREADABLE not in offsets:
        return offsets
    merged = offsets[:]
    for partition, (offset, last) in enumerate(zip(offsets, earlier, strict=False)):
        merged[partition] = last if offset == UNREADABLE else offset
    return merged
