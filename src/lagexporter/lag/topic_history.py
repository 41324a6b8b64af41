"""What is remembered of one topic. Only `History` changes it."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.offsets import position_of_each
from lagexporter.lag.progress import Progress
from lagexporter.model.reading import Offsets, Retention, TopicFacts, TopicReading


class Proof(NamedTuple):
    """What a fetch found past a position, when the log ended at `end`."""

    clear_until: int
    found_record: bool
    end: int


Proofs = dict[tuple[int, int], Proof]
"""By partition and position."""


@dataclass(slots=True)
class TopicHistory:
    id: str | None = None
    timelines: list[Timeline] = field(default_factory=list)
    groups: dict[str, Progress] = field(default_factory=dict)
    proofs: Proofs = field(default_factory=dict)
    starts: Offsets = field(default_factory=lambda: array("q"))
    high_watermarks: Offsets = field(default_factory=lambda: array("q"))
    retention: Retention | None = None
    retention_read: float = -inf

    @property
    def compacted(self) -> bool:
        return self.retention is not None and self.retention.compacted

    @property
    def known_untiered(self) -> bool:
        return self.retention is not None and not self.retention.tiered

    def record_facts(self, name: str, facts: TopicFacts, now: float) -> None:
        self.id = facts.ids.get(name, self.id)
        if name in facts.retention:
            was_compacted = self.compacted
            self.retention, self.retention_read = facts.retention[name], now
            if self.compacted and not was_compacted:
                self.timelines = []  # What look-ups taught so far rests on there being no gaps.

    def record_log(self, log: TopicReading, asked: float, answered: float) -> None:
        self.timelines += [Timeline() for _ in range(len(self.timelines), len(log.high_watermarks))]
        for timeline, end in zip(self.timelines, log.high_watermarks, strict=True):
            if end >= 0:
                timeline.saw_end(end, asked, answered)
        self.starts, self.high_watermarks = log.starts, log.high_watermarks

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
