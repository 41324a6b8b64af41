"""One reading turned into a snapshot, in steps between which the caller may answer further questions.

assessment = Assessment(history, reading, facts)
search = assessment.measure(answers to history.tails.queries())
search.learn(answers to search.queries()), any number of times
assessment.finish()
"""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from lagexporter.lag import offsets
from lagexporter.lag.age.search import Backlog, Search
from lagexporter.lag.history import History, TopicHistory
from lagexporter.lag.progress import Progress
from lagexporter.lag.snapshot import Age, Snapshot, Status, TopicLag
from lagexporter.lag.status import judge, neglects_partition
from lagexporter.model.reading import UNREADABLE, GroupReading, Reading, TailAnswer, TopicFacts

_LEFT_OUT = -1


class _Backlogs(NamedTuple):
    row: TopicLag
    committed: Backlog | None
    forgiven: Backlog | None
    """The same from the commits themselves, where `committed` starts past tolerated offsets."""
    uncommitted: Backlog | None


class Assessment:
    def __init__(self, history: History, reading: Reading, facts: TopicFacts) -> None:
        self._history, self._reading, self._rules = history, reading, history.rules
        self._now = reading.ends_read[1]
        self._groups = {group.name: offsets.measure_group(group, reading) for group in reading.groups}
        self._backlogs: list[_Backlogs] = []
        history.record(reading, self._groups.values(), facts)

    def measure(self, tails: Iterable[TailAnswer] = ()) -> Search:
        history = self._history
        history.tails.learn(tails)
        compacted = {name for name, topic in history.topics.items() if topic.compacted}
        search = Search(self._now, history.resolution, compacted)
        wholly_read = {
            name
            for name, log in self._reading.topics.items()
            if UNREADABLE not in log.starts + log.ends + log.high_watermarks
        }
        for group in self._groups.values():
            for row in group.topics:
                if self._rules.read_tail:
                    row.cleared = history.tails.cleared(row)
                if row.log.name in wholly_read and UNREADABLE not in row.commits:
                    self._measure_row(group.reading, row, search)
        return search

    def _measure_row(self, group: GroupReading, row: TopicLag, search: Search) -> None:
        rules, now, name = self._rules, self._now, row.log.name
        topic = self._history.topics[name]
        firsts = offsets.positions(row)
        backlogs = behind_commits = offsets.backlogs(firsts, row.log.ends)
        if row.uncommitted_partitions:
            behind_commits = [
                b if commit >= 0 else 0 for b, commit in zip(backlogs, row.commits, strict=True)
            ]
        progress = topic.progress_of(group.name, row.commits, now)
        progress.observe(row.commits, behind_commits, rules.tolerance, now, rules.window)
        row.status, row.catch_up_seconds = judge(group, row, progress, backlogs, rules, now)
        if row.lag is None:
            return
        row.stalled_seconds = max(now - min(progress.standing_since), 0.0)

        committed = forgiven = uncommitted = None
        tolerance = rules.tolerance
        if max(behind_commits) > tolerance:
            unread = [f if b > tolerance else _LEFT_OUT for f, b in zip(firsts, behind_commits, strict=True)]
            if row.stalled_seconds and (past_markers := self._past_markers(unread, progress)) is not None:
                forgiven, unread = search.add(Backlog(name, topic.timelines, unread)), past_markers
            committed = search.add(Backlog(name, topic.timelines, unread))
        if row.uncommitted_backlog:
            each = zip(firsts, backlogs, row.commits, strict=True)
            unread = [first if b > tolerance and commit < 0 else _LEFT_OUT for first, b, commit in each]
            if max(unread) >= 0:
                uncommitted = search.add(Backlog(name, topic.timelines, unread, enough=rules.window))
        self._backlogs.append(_Backlogs(row, committed, forgiven, uncommitted))

    def _past_markers(self, unread: list[int], progress: Progress) -> list[int] | None:
        """A tolerated offset may be a day-old transaction marker, whose age must not flare up at the next record.

        For one window after new records arrive, the age counts from them. Its upper bound still covers the marker.
        """
        if progress.standing_since is progress.stalled_since:
            return None
        each = zip(unread, progress.standing_since, progress.stalled_since, strict=True)
        recently = self._now - self._rules.window
        skipped = [
            first + self._rules.tolerance
            if first >= 0 and standing < stalled and stalled > recently
            else first
            for first, standing, stalled in each
        ]
        return None if skipped == unread else skipped

    def finish(self) -> Snapshot:
        now = self._now
        for row, committed, forgiven, uncommitted in self._backlogs:
            row.age = committed.age(now) if committed else Age(0.0, 0.0)
            if forgiven:
                row.age = Age(row.age.least, max(row.age.most, forgiven.age(now).most))
            row.retention_left_seconds = _retention_left(self._history.topics[row.log.name], row.age)
            if uncommitted and neglects_partition(row.status, uncommitted.age(now).least, self._rules):
                row.status, row.catch_up_seconds = Status.UNCOMMITTED, None
        for topic in self._history.topics.values():
            topic.tidy(now, self._history.resolution)
        return Snapshot(self._reading, self._groups, now)


def _retention_left(topic: TopicHistory, age: Age) -> float | None:
    """An age without an upper bound would promise time that may not be there."""
    if topic.retention is None or topic.retention.seconds is None or age.most == inf:
        return None
    return topic.retention.seconds - age.least
