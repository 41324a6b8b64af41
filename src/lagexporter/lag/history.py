"""The second step: all that is remembered between polls, and when it is forgotten."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from math import nan
from statistics import median
from typing import NamedTuple

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.causes.membership import Membership
from lagexporter.lag.comparison import Comparison
from lagexporter.lag.measure import Measured
from lagexporter.lag.policies import GroupPolicy, Policies
from lagexporter.lag.rules import Rules
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.lag.track import Findings, Following, Track
from lagexporter.lag.wall_clock import WallClock

_TREND_POLLS = 24
_GAPS_KEPT = 20  # Twenty polls back, 5% of the age is a poll interval.
_LONGEST_GAP = 4


class Remembered(NamedTuple):
    """What the later steps go by. They only read it, and only until the next reading is remembered."""

    measured: Measured
    rules: Rules
    policies: Mapping[str, GroupPolicy]
    resolution: float
    epoch_shift: float | None
    """None while the wall clock is in doubt."""
    topics: Mapping[str, TopicHistory]
    tracks: Sequence[Track]
    """In the order of the measured groups, and of their topics."""
    trends: Mapping[str, Sequence[float]]
    memberships: Mapping[str, Membership | None]
    usual_interval: float


class History:
    def __init__(self, rules: Rules, cluster_name: str = "") -> None:
        self.rules = rules
        """May be replaced between two polls."""
        self._cluster_name = cluster_name
        self._policies = Policies(rules, cluster_name)
        self.topics: dict[str, TopicHistory] = {}
        self._cluster_id: str | None = None
        self._trends: dict[str, array[float]] = {}
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._memberships: dict[str, Membership | None] = {}
        """None for a group that has never been seen with members."""
        self._last_asked: float | None = None
        self._wall_clock = WallClock()

    def compare(self, measured: Measured) -> Comparison:
        return Comparison(measured, self.topics, self._cluster_id)

    def remember(self, comparison: Comparison, findings: Findings) -> Remembered:
        """Take in a reading, and the answers to the further questions about it."""
        measured = comparison.measured
        reading, now = measured.reading, measured.time
        if not comparison.same_cluster:
            self._cluster_id, self.topics, self._trends, self._memberships = reading.cluster_id, {}, {}, {}
        self._record_gap(*reading.ends_read)
        self._record_trends(measured)
        self._record_memberships(measured)
        self._forget_departed(measured)

        continued = comparison.continued(findings.facts)
        self.topics = {name: continued.get(name) or TopicHistory() for name in [*self.topics, *measured.rows]}
        for name in self.topics.keys() & reading.topics.keys():
            self._record_topic(name, comparison, findings)

        if self._policies.defaults is not self.rules:
            self._policies = Policies(self.rules, self._cluster_name)
        policies = self._policies.of(measured.groups)
        following = Following(now, self._usual_interval(), findings)
        tracks = [
            following.track(group.reading, self.topics[row.log.name], row, policies[name].rules(row.log.name))
            for name, group in measured.groups.items()
            for row in group.topics
        ]
        shift = self._wall_clock.see(reading.epoch_shift, now)
        return Remembered(
            measured,
            self.rules,
            policies,
            self._resolution(),
            shift,
            self.topics,
            tracks,
            self._trends,
            self._memberships,
            self._usual_interval(),
        )

    def _record_topic(self, name: str, comparison: Comparison, findings: Findings) -> None:
        topic, reading = self.topics[name], comparison.measured.reading
        topic.record_facts(name, findings.facts, comparison.measured.time)
        topic.record_log(reading.topics[name], *reading.ends_read)
        topic.ahead = comparison.ahead.get(name, set())
        if findings.proofs is not None:
            topic.proofs = findings.proofs.get(name, {})
        if findings.stable and name in findings.stable:
            topic.stable = {**topic.stable, **findings.stable[name]}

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
        if self._last_asked is not None:
            self._gaps.append(answered - self._last_asked)
        self._last_asked = asked

    def _resolution(self) -> float:
        """Polls are never exactly an interval apart, and a healthy group must not cause look-ups for that."""
        gaps = self._gaps if self.rules.periodic else ()
        return min(max([self.rules.resolution, *gaps]), _LONGEST_GAP * self.rules.resolution)

    def _usual_interval(self) -> float:
        return max(self.rules.resolution, median(self._gaps or [0.0]))

    def _record_trends(self, measured: Measured) -> None:
        last, empty = self._trends, array("d")
        self._trends = {
            name: _extended(last.get(name, empty), group.total_lag) for name, group in measured.groups.items()
        }

    def _record_memberships(self, measured: Measured) -> None:
        last, self._memberships = self._memberships, {}
        for group in measured.reading.groups:
            membership = last.get(group.name)
            if group.members and membership is None:
                membership = Membership(group, was_empty=group.name in last)
            if group.members is not None and membership:
                membership.observe(group, measured.time)
            if group.members is not None or group.name in last:
                self._memberships[group.name] = membership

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


def _extended(trend: array[float], lag: int | None) -> array[float]:
    """A new array, because the last snapshot is still serving the old one."""
    extended = trend[1 - _TREND_POLLS :]
    extended.append(nan if lag is None else lag)
    return extended
