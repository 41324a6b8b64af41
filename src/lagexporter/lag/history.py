"""The second step: all that is remembered between polls, and when it is forgotten. Nothing else changes it."""

from array import array
from collections import deque
from collections.abc import Collection, Mapping
from math import nan
from statistics import median
from typing import NamedTuple, TypeAlias

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.comparison import Comparison
from lagexporter.lag.facts import Facts
from lagexporter.lag.measure import Measured
from lagexporter.lag.members import Members, workers
from lagexporter.lag.offsets import unread_of_each
from lagexporter.lag.policies import GroupPolicy, Policies
from lagexporter.lag.progress import NOT_STUCK, Progress
from lagexporter.lag.rates import usual_input
from lagexporter.lag.retention import may_have_lost, note_losses
from lagexporter.lag.rhythm import all_commit_promptly, find_overdue, note_pause, note_turns
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import GroupLag
from lagexporter.lag.topic_history import Proofs, TopicHistory
from lagexporter.lag.transactions import blocked, cleared, weighed
from lagexporter.model.reading import GroupReading, TopicFacts

_TREND_POLLS = 24
_GAPS_KEPT = 20  # Twenty polls back, 5% of the age is a poll interval.
_LONGEST_GAP = 4
_CLOCK_STEP = 2.0  # Seconds. Less than this is the jitter of reading two clocks.
_CLOCK_PROBATION = 600.0
_RESTART = 120.0  # Seconds. Stored state may be a minute old, and a start may take another.
Trend: TypeAlias = "array[float]"


class Findings(NamedTuple):
    """The answers to the questions that follow a reading, by topic. None where they were not asked."""

    facts: TopicFacts
    proofs: Mapping[str, Proofs] | None = None
    stable: Mapping[str, Mapping[int, int]] | None = None
    """Last stable offsets, by partition."""
    proving: Mapping[str, Collection[int]] = {}
    """The partitions whose proof is still to come."""


class History:
    def __init__(self, rules: Rules, cluster_name: str = "") -> None:
        self.rules = rules
        """May be replaced between two polls."""
        self.now = self._shift = 0.0
        self.topics: dict[str, TopicHistory] = {}
        self.epoch_shift: float | None = None
        """None while the wall clock is in doubt."""
        self.groups: dict[str, tuple[Members, Trend]] = {}
        """With each one's total lag at recent polls."""
        self._cluster_name = cluster_name
        self.cluster_id: str | None = None
        self.is_restored = False
        """Whether it is an earlier process's, and no reading has been held against it yet."""
        self._matcher = Policies(rules, cluster_name)
        self.gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._interval = rules.resolution
        self._last_asked: float | None = None
        self._believed_shift: float | None = None
        self._stepped_at = 0.0

    @property
    def resolution(self) -> float:
        """Polls are never exactly an interval apart, and a healthy group must not cause look-ups for that."""
        gaps = self.gaps if self.rules.periodic else ()
        return min(max([self.rules.resolution, *gaps]), _LONGEST_GAP * self.rules.resolution)

    def compare(self, measured: Measured) -> Comparison:
        return Comparison(measured, self.topics, self.cluster_id)

    def remember(self, comparison: Comparison, findings: Findings) -> dict[str, dict[str, Facts]]:
        """Take in a reading and the answers about it. Returns the facts, by group and topic."""
        measured, reading = comparison.measured, comparison.measured.reading
        if not comparison.same_cluster:
            self.cluster_id, self.topics, self.groups = reading.cluster_id, {}, {}
        if self.is_restored and measured.time - self.now > max(self.rules.window, _RESTART + self._interval):
            self._keep_what_both_ends_prove(measured)
        self.is_restored = False
        self._record_time(*reading.ends_read)
        self._record_wall_clock(reading.epoch_shift)
        self._forget_departed(measured)

        continued = comparison.continued(findings.facts)
        self.topics = {name: continued.get(name) or TopicHistory() for name in [*self.topics, *measured.rows]}
        for name in self.topics.keys() & reading.topics.keys():
            self._record_topic(name, comparison, findings)

        if self._matcher.defaults is not self.rules:
            self._matcher = Policies(self.rules, self._cluster_name)
        policies, last, self.groups = self._matcher.of(measured.groups), self.groups, {}
        facts = {}
        for name, group in measured.groups.items():
            members, trend = last.get(name) or (Members(), array("d"))
            group.trend = trend = _extended(trend, group.total_lag)
            group.labels, self.groups[name] = policies[name].labels, (members, trend)
            facts[name] = self._record_group(group, policies[name], findings)
        return facts

    def remember_search(self, narrowed: Mapping[tuple[str, int], Timeline]) -> None:
        """Take in the timelines that look-ups added to, by topic and partition. Then drop the cuts not needed."""
        for (name, partition), timeline in narrowed.items():
            self.topics[name].timelines[partition] = timeline
        resolution = self.resolution
        for topic in self.topics.values():
            topic.tidy(self.now, resolution)

    def missed_poll(self) -> None:
        self._last_asked = None
        for name, (members, trend) in self.groups.items():
            self.groups[name] = members, _extended(trend, None)

    def _keep_what_both_ends_prove(self, measured: Measured) -> None:
        """A short gap is like a few failed polls. Over a long one, rates and comings and goings are unknown.

        A commit that is where it was has stood all along, and a member that has the same id has stayed.
        """
        for topic in self.topics.values():
            topic.start_moves = {}
            for progress in topic.groups.values():
                progress.first_seen, progress.marks, progress.usual_input = measured.time, (), None
        present = {
            group.name: {member.id for member in group.members or ()} for group in measured.reading.groups
        }
        for name, (members, trend) in self.groups.items():
            kept = Members()
            if members.seats and members.seats.keys() == present.get(name):
                kept.seats, kept.occupied_since = members.seats, members.occupied_since
            self.groups[name] = kept, trend

    def _record_time(self, asked: float, answered: float) -> None:
        if self._last_asked is not None:
            self.gaps.append(answered - self._last_asked)
        self._last_asked, self.now = asked, answered
        self._interval = max(self.rules.resolution, median(self.gaps or [0.0]))

    def _record_wall_clock(self, shift: float) -> None:
        """After a step, nobody knows which setting the producers share. The new one is believed once it has lasted."""
        if abs(shift - self._shift) > _CLOCK_STEP:
            self._stepped_at = self.now
        has_stepped = self._believed_shift is not None and abs(shift - self._believed_shift) > _CLOCK_STEP
        self._shift, self.epoch_shift = shift, None
        if not has_stepped or self.now - self._stepped_at >= _CLOCK_PROBATION:
            self.epoch_shift = self._believed_shift = shift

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

    def _record_topic(self, name: str, comparison: Comparison, findings: Findings) -> None:
        topic, reading = self.topics[name], comparison.measured.reading
        topic.record_facts(name, findings.facts, self.now)
        topic.record_log(reading.topics[name], *reading.ends_read, self._interval)
        topic.ahead, topic.proving = comparison.ahead.get(name, set()), findings.proving.get(name, ())
        proofs = topic.proofs if findings.proofs is None else findings.proofs.get(name, {})
        topic.record_transactions(proofs, (findings.stable or {}).get(name, {}))

    def _record_group(self, measured: GroupLag, policy: GroupPolicy, findings: Findings) -> dict[str, Facts]:
        group, (members, _), now, rows = measured.reading, self.groups[measured.name], self.now, {}
        for row in measured.topics:
            name, offsets = row.log.name, row.offsets
            topic, rules = self.topics[name], policy.rules(name)
            row.rules, row.cleared = rules, cleared(offsets, topic.clearing)
            if not offsets.wholly_read:
                continue
            if findings.stable is not None and offsets.share_lags is None:
                row.blocked = blocked(offsets, row.cleared, topic)
            if (progress := topic.groups.get(group.name)) is None:
                progress = topic.groups[group.name] = Progress(now, row.commits)
            unread = unread_of_each(offsets, row.cleared)
            weights = weighed(offsets, unread, topic, rules)
            step = progress.step(offsets, unread, weights, topic.fresh(rules))
            rows[name] = Facts(name, group, row, rules, topic, progress, members, step, now, self._interval)
        if group.members is not None:
            committed = any(True in f.step.moved and f.row.offsets.lag is not None for f in rows.values())
            members.observe(group, now, committed=committed)
            measured.rebalances = members.rebalances
        for name, committed_on in _record_commits(group, rows).items():
            _record_row(rows[name], bytes(committed_on))
        for row in measured.topics:  # These hold through a poll that cannot read the row.
            if progress := self.topics[row.log.name].groups.get(group.name):
                row.overtaken = progress.overtaken
                row.last_used = None if progress.last_used is None else progress.last_used + self._shift
        return rows


def _record_commits(group: GroupReading, rows: Mapping[str, Facts]) -> Mapping[str, bytes | bytearray]:
    """What each member has done since the last poll. Returns, by topic, which partitions' owners have committed."""
    losing = [name for name, facts in rows.items() if may_have_lost(facts)]
    moved = {name: facts.step.moved for name, facts in rows.items()}
    # In most groups nothing has moved, or everything has. It does not matter then who owns what.
    if not losing and True not in b"".join(moved.values()):
        return moved
    if not losing and all(map(all_commit_promptly, rows.values())):
        for facts in rows.values():
            facts.progress.prompt_commits += 1
        return moved

    committed_on = {name: bytearray(len(each)) for name, each in moved.items()}
    for worker in workers(group, {name: len(each) for name, each in moved.items()}):
        for name in worker.assignment.keys() & losing:
            note_losses(rows[name], worker.assignment[name])
        places = [(name, p) for name, owned in worker.assignment.items() for p in owned]
        if any(moved[name][p] for name, p in places):
            note_pause(worker, rows)
            note_turns(worker, rows)
            for name, p in places:
                committed_on[name][p] = True
    return committed_on


def _record_row(facts: Facts, committed_on: bytes) -> None:
    progress, now, window = facts.progress, facts.now, facts.rules.window
    progress.observe(facts.row.offsets, facts.step, now, facts.rules.tolerance, window)
    find_overdue(facts)
    progress.was_overdue = bool(facts.overdue)
    if True in committed_on or progress.mark_is_due(now, window):
        # A partition that has nothing to read, or is overdue, has no saw-tooth to wait out.
        if False in committed_on:
            overdue, each = set(facts.overdue), enumerate(progress.stalled_since)
            committed_on = bytes([committed_on[p] or since == NOT_STUCK or p in overdue for p, since in each])
        if progress.mark(facts.row.log.high_watermarks, facts.step.read, committed_on, window, facts.span):
            progress.usual_input = usual_input(facts)
    if facts.group.members and any(facts.name in member.assignment for member in facts.group.members):
        progress.last_used = now
    if facts.members.has_finished_a_job(progress, now, window):
        progress.prompt_commits = 0  # The pause before that run was its rhythm.


def _extended(trend: Trend, lag: int | None) -> Trend:
    """A new array, because the last snapshot is still serving the old one."""
    extended = trend[1 - _TREND_POLLS :]
    extended.append(nan if lag is None else lag)
    return extended
