"""All that is remembered between polls, and when it is forgotten."""

from __future__ import annotations

from array import array
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, nan
from operator import gt, lt

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.progress import Progress
from lagexporter.lag.snapshot import GroupLag, TopicLag
from lagexporter.lag.status import Rules
from lagexporter.lag.tails import Tails
from lagexporter.model.reading import NO_COMMIT, Offsets, Reading, Retention, TopicFacts, TopicReading, filled

_RETENTION_LIFETIME = 60.0
_TREND_POLLS = 24
_GAPS_KEPT = 20  # Twenty polls back, 5% of the age is a poll interval.
_LONGEST_GAP = 4


@dataclass(slots=True)
class TopicHistory:
    id: str | None = None
    timelines: list[Timeline] = field(default_factory=list)
    groups: dict[str, Progress] = field(default_factory=dict)
    starts: Offsets = field(default_factory=lambda: array("q"))
    ends: Offsets | None = None
    retention: Retention | None = None
    retention_read: float = -inf

    @property
    def compacted(self) -> bool:
        return self.retention is not None and self.retention.compacted

    def set_retention(self, retention: Retention | None, now: float) -> None:
        if retention and retention.compacted and not self.compacted:
            self.timelines = []  # What look-ups taught so far rests on there being no gaps.
        self.retention, self.retention_read = retention, now

    def record(self, log: TopicReading, asked: float, answered: float) -> None:
        self.timelines += [Timeline() for _ in range(len(self.timelines), len(log.high_watermarks))]
        for timeline, end in zip(self.timelines, log.high_watermarks, strict=True):
            if end >= 0:
                timeline.saw_end(end, asked, answered)
        self.starts, self.ends = log.starts, log.high_watermarks

    def progress_of(self, group: str, commits: Offsets, now: float) -> Progress:
        progress = self.groups.get(group)
        if progress is None:
            progress = self.groups[group] = Progress(commits, now)
        elif added := len(commits) - len(progress.commits):
            progress.commits = progress.commits + filled(NO_COMMIT, added)
            progress.standing_since = progress.standing_since + array("d", [inf] * added)
            progress.stalled_since = progress.stalled_since + array("d", [inf] * added)
        return progress

    def tidy(self, now: float, resolution: float) -> None:
        for partition, timeline in enumerate(self.timelines):
            if timeline.needs_tidying():
                start = max(self.starts[partition], 0)
                places = {
                    max(p.commits[partition], start)
                    for p in self.groups.values()
                    if partition < len(p.commits)
                }
                timeline.tidy(places or {start}, now, resolution)


class History:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.topics: dict[str, TopicHistory] = {}
        self.tails = Tails()
        self._cluster_id: str | None = None
        self._trends: dict[str, array[float]] = {}
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._last_asked: float | None = None

    @property
    def resolution(self) -> float:
        """Polls are never exactly an interval apart, and a healthy group must not cause look-ups for that."""
        return min(max([self.rules.resolution, *self._gaps]), _LONGEST_GAP * self.rules.resolution)

    def doubts(self, reading: Reading) -> bool:
        """Whether a log has shrunk, or a commit has newly passed its end.

        Either is rare, and is also what a thawed broker shows in the moment before it learns that it was deposed.
        """
        known = {name: self.topics.get(name) or TopicHistory() for name in reading.topics}
        if any(_replaced(known[name], log, None) for name, log in reading.topics.items()):
            return True
        for group in reading.groups:
            for name, commits in group.commits.items():
                if name in known and _is_ahead(commits, reading.topics[name].high_watermarks):
                    last = known[name].groups.get(group.name)
                    if last is None or not _is_ahead(last.commits, known[name].ends or ()):
                        return True
        return False

    def facts_due(self, reading: Reading) -> tuple[list[str], list[str]]:
        """The topics whose id, and those whose retention, should be read before this reading is recorded.

        An id tells a topic from its replacement. That matters only once a group stands in what earlier polls saw.
        """
        used = reading.topics.keys() & set().union(*(group.topic_names() for group in reading.groups))
        known = {name: self.topics.get(name) or TopicHistory() for name in sorted(used)}
        looked_back = {
            name
            for group in reading.groups
            for name, commits in group.commits.items()
            if name in known and any(map(lt, commits, known[name].ends or ()))
        }
        now = reading.ends_read[1]
        return (
            [name for name, topic in known.items() if topic.id is None or name in looked_back],
            [name for name, topic in known.items() if now - topic.retention_read > _RETENTION_LIFETIME],
        )

    def missed_poll(self) -> None:
        self._last_asked = None
        for trend in self._trends.values():
            _extend(trend, nan)

    def record(self, reading: Reading, groups: Collection[GroupLag], facts: TopicFacts) -> None:
        asked, answered = reading.ends_read
        if reading.cluster_id != self._cluster_id:
            self._cluster_id, self.topics, self.tails, self._trends = reading.cluster_id, {}, Tails(), {}
        if self.rules.periodic and self._last_asked is not None:
            self._gaps.append(answered - self._last_asked)
        self._last_asked = asked

        rows: defaultdict[str, dict[str, TopicLag]] = defaultdict(dict)
        for group in groups:
            for row in group.topics:
                rows[row.log.name][group.name] = row
        unread = {group.name for group in groups if group.reading.failure or group.reading.members_failure}
        self._forget_departed(rows, unread, reading.unavailable_topics)
        self.topics.update((name, TopicHistory()) for name in rows.keys() - self.topics.keys())
        for name in self.topics.keys() & reading.topics.keys():
            log, topic = reading.topics[name], self.topics[name]
            if _replaced(topic, log, facts.ids.get(name)):
                topic = self.topics[name] = TopicHistory()
                self.tails.forget(name)
            topic.id = facts.ids.get(name, topic.id)
            if name in facts.retention:
                topic.set_retention(facts.retention[name], answered)
            if self.rules.read_tail:
                self._consider_tails(topic, rows[name])
            topic.record(log, asked, answered)
        self._record_trends(groups)

    def _forget_departed(
        self,
        rows: Mapping[str, Collection[str]],
        unread_groups: Collection[str],
        unread_topics: Collection[str],
    ) -> None:
        """A group or topic that could not be read has not departed."""
        for name in self.topics.keys() - unread_topics:
            topic, staying = self.topics[name], rows.get(name, ())
            topic.groups = {
                g: progress for g, progress in topic.groups.items() if g in staying or g in unread_groups
            }
            if not (topic.groups or staying):
                del self.topics[name]

    def _consider_tails(self, topic: TopicHistory, rows: Mapping[str, TopicLag]) -> None:
        for group, row in rows.items():
            progress = topic.groups.get(group)
            self.tails.consider(row, progress.commits if progress else None, topic.ends)

    def _record_trends(self, groups: Iterable[GroupLag]) -> None:
        trends = {}
        for group in groups:
            # A copy, because the last snapshot is still being served.
            group.trend = trends[group.name] = array("d", self._trends.get(group.name, ()))
            _extend(trends[group.name], nan if group.total_lag is None else group.total_lag)
        self._trends = trends


def _extend(trend: array[float], value: float) -> None:
    trend.append(value)
    del trend[:-_TREND_POLLS]


def _is_ahead(commits: Offsets, ends: Sequence[int]) -> bool:
    return any(map(gt, commits, ends)) and any(c > end >= 0 for c, end in zip(commits, ends, strict=False))


def _replaced(topic: TopicHistory, log: TopicReading, topic_id: str | None) -> bool:
    if topic.id is not None and topic_id is not None and topic.id != topic_id:
        return True
    ends = log.high_watermarks
    return topic.ends is not None and (len(ends) < len(topic.ends) or _is_ahead(topic.ends, ends))
