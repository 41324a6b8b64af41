"""The second step: all that is remembered between polls, and when it is forgotten."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

from lagexporter.lag import offsets, tails
from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.comparison import Comparison
from lagexporter.lag.measure import Measured
from lagexporter.lag.progress import Progress
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Cleared, TopicOffsets
from lagexporter.lag.topic_history import Proofs, TopicHistory
from lagexporter.model.reading import GroupReading, TopicFacts

_TREND_POLLS = 24
_GAPS_KEPT = 20  # Twenty polls back, 5% of the age is a poll interval.
_LONGEST_GAP = 4


@dataclass(slots=True)
class Track:
    """One group on one topic, once the reading is remembered."""

    group: GroupReading
    topic: TopicHistory
    offsets: TopicOffsets
    cleared: Cleared | None
    progress: Progress | None = None
    """None unless every offset was read. Then there is no status and no age."""
    backlog: int = 0
    """Including the partitions that have no commit."""


class Remembered(NamedTuple):
    """What the later steps go by. They only read it, and only until the next reading is remembered."""

    measured: Measured
    rules: Rules
    resolution: float
    topics: Mapping[str, TopicHistory]
    tracks: Sequence[Track]
    """In the order of the measured groups, and of their topics."""
    trends: Mapping[str, Sequence[float]]


class History:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.topics: dict[str, TopicHistory] = {}
        self._cluster_id: str | None = None
        self._trends: dict[str, array[float]] = {}
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._last_asked: float | None = None

    def compare(self, measured: Measured) -> Comparison:
        return Comparison(measured, self.topics, self._cluster_id)

    def remember(self, comparison: Comparison, facts: TopicFacts, proofs: Mapping[str, Proofs]) -> Remembered:
        """Take in a reading, and what was asked about its topics and tails."""
        measured = comparison.measured
        reading, now = measured.reading, measured.time
        if not comparison.same_cluster:
            self._cluster_id, self.topics, self._trends = reading.cluster_id, {}, {}
        self._record_gap(*reading.ends_read)
        self._record_trends(measured)
        self._forget_departed(measured)

        continued = comparison.continued(facts)
        self.topics = {name: continued.get(name) or TopicHistory() for name in [*self.topics, *measured.rows]}
        for name, topic in self.topics.items():
            topic.proofs = proofs.get(name, {})
            if log := reading.topics.get(name):
                topic.record_facts(name, facts, now)
                topic.record_log(log, *reading.ends_read)

        tracks = [
            self._follow(group.reading, row, now)
            for group in measured.groups.values()
            for row in group.topics
        ]
        return Remembered(measured, self.rules, self._resolution(), self.topics, tracks, self._trends)

    def remember_search(self, narrowed: Mapping[tuple[str, int], Timeline], now: float) -> None:
        """Take in the timelines that look-ups added to, by topic and partition. Then drop the cuts not needed."""
        for (name, partition), timeline in narrowed.items():
            self.topics[name].timelines[partition] = timeline
        resolution = self._resolution()
        for topic in self.topics.values():
            topic.tidy(now, resolution)

    def missed_poll(self) -> None:
        self._last_asked = None
        self._trends = {group: _extended(trend, None) for group, trend in self._trends.items()}

    def _record_gap(self, asked: float, answered: float) -> None:
        if self.rules.periodic and self._last_asked is not None:
            self._gaps.append(answered - self._last_asked)
        self._last_asked = asked

    def _resolution(self) -> float:
        """Polls are never exactly an interval apart, and a healthy group must not cause look-ups for that."""
        return min(max([self.rules.resolution, *self._gaps]), _LONGEST_GAP * self.rules.resolution)

    def _record_trends(self, measured: Measured) -> None:
        last, empty = self._trends, array("d")
        self._trends = {
            name: _extended(last.get(name, empty), group.total_lag) for name, group in measured.groups.items()
        }

    def _forget_departed(self, measured: Measured) -> None:
        """A group or topic that could not be read has not departed."""
        reading = measured.reading
        unread = {group.name for group in reading.groups if group.failure or group.assignment_failure}
        for name in self.topics.keys() - reading.unavailable_topics.keys():
            topic, staying = self.topics[name], measured.rows.get(name, {})
            for group in topic.groups.keys() - staying.keys() - unread:
                del topic.groups[group]
            if not (topic.groups or staying):
                del self.topics[name]

    def _follow(self, group: GroupReading, row: TopicOffsets, now: float) -> Track:
        topic = self.topics[row.log.name]
        cleared = tails.cleared(row, topic.proofs) if topic.proofs else None
        if not row.wholly_read:
            return Track(group, topic, row, cleared)
        if (progress := topic.groups.get(group.name)) is None:
            progress = topic.groups[group.name] = Progress(row.commits, now)
        backlogs = offsets.backlogs(row, cleared)
        progress.observe(row, _where_committed(backlogs, row), now, self.rules)
        return Track(group, topic, row, cleared, progress, sum(backlogs))


def _where_committed(backlogs: list[int], row: TopicOffsets) -> list[int]:
    if not row.uncommitted_partitions:
        return backlogs
    return [backlog if commit >= 0 else 0 for backlog, commit in zip(backlogs, row.commits, strict=True)]


def _extended(trend: array[float], lag: int | None) -> array[float]:
    """A new array, because the last snapshot is still serving the old one."""
    extended = trend[1 - _TREND_POLLS :]
    extended.append(nan if lag is None else lag)
    return extended
