"""One group on one topic, followed from poll to poll. Part of remembering."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lagexporter.lag.offsets import positions, unread_of_each
from lagexporter.lag.progress import Progress
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Blocked, Cleared, TopicOffsets
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.lag.transactions.blocking import blocked, held_back
from lagexporter.lag.transactions.proofs import Proofs, cleared, clearing, record_remains
from lagexporter.model.reading import GroupReading, TopicFacts

_NOT_BLOCKED: Blocked = {}


class Findings(NamedTuple):
    """The answers to the questions that follow a reading, by topic. None where they were not asked."""

    facts: TopicFacts
    proofs: Mapping[str, Proofs] | None = None
    stable: Mapping[str, Mapping[int, int]] | None = None
    """Last stable offsets, by partition."""


@dataclass(slots=True)
class Track:
    group: GroupReading
    topic: TopicHistory
    offsets: TopicOffsets
    rules: Rules
    cleared: Cleared | None = None
    blocked: Blocked | None = None
    progress: Progress | None = None
    """None unless every offset was read. Then there is no status and no age."""
    backlog: int = 0
    """Including the partitions that have no commit."""

    def weighed(self, backlogs: list[int]) -> list[int]:
        """The backlogs as they are held against the tolerance: a record that a fetch has found exceeds it."""
        proofs, rules = self.topic.proofs, self.rules
        if rules.tolerates_records or not proofs or self.offsets.share_lags is not None:
            return backlogs
        if min(filter(None, backlogs), default=0) > rules.tolerance:
            return backlogs
        each = enumerate(zip(backlogs, positions(self.offsets), strict=True))
        return [
            backlog + rules.tolerance if backlog and record_remains(proofs.get(p, ()), first) else backlog
            for p, (backlog, first) in each
        ]


class Following:
    """Makes one poll's tracks."""

    def __init__(self, now: float, usual_interval: float, findings: Findings) -> None:
        self._now, self._usual_interval = now, usual_interval
        self._stable = findings.stable
        self._prepared: dict[str, tuple[Proofs, Mapping[int, int]]] = {}

    def track(self, group: GroupReading, topic: TopicHistory, row: TopicOffsets, rules: Rules) -> Track:
        clearing_proofs, open_at = self._transactions(topic, row)
        track = Track(group, topic, row, rules, cleared(row, clearing_proofs) if clearing_proofs else None)
        if not row.wholly_read:
            return track
        if self._stable is not None and row.share_lags is None:
            track.blocked = blocked(row, track.cleared, open_at, topic.proofs) if open_at else _NOT_BLOCKED
        if (progress := topic.groups.get(group.name)) is None:
            progress = topic.groups[group.name] = Progress(row.commits, self._now)
        backlogs = unread_of_each(row, track.cleared)
        committed = _where_committed(backlogs, row)
        weighed = track.weighed(committed)
        moves = progress.observe(row, committed, weighed, self._now, self._usual_interval, rules)
        progress.trace.observe(row, moves, backlogs, self._now, rules.window)
        if progress.first_stalled < self._now:
            progress.trace.look_closer(backlogs)
        if group.members and any(row.log.name in member.assignment for member in group.members):
            progress.last_used = self._now
        track.progress, track.backlog = progress, sum(backlogs)
        return track

    def _transactions(self, topic: TopicHistory, row: TopicOffsets) -> tuple[Proofs, Mapping[int, int]]:
        """The few proofs and last stable offsets that can change a row, picked once for all of a topic's groups."""
        name = row.log.name
        if name not in self._prepared:
            stable = (self._stable or {}).get(name, {})
            self._prepared[name] = clearing(topic.proofs), held_back(stable, row.log.high_watermarks)
        return self._prepared[name]


def _where_committed(backlogs: list[int], row: TopicOffsets) -> list[int]:
    if not row.uncommitted_partitions:
        return backlogs
    return [backlog if commit >= 0 else 0 for backlog, commit in zip(backlogs, row.commits, strict=True)]
