"""A cluster of one topic, `t`, on a fake clock. It stands in for the worker, so the real Monitor drives `lag/`."""

import contextlib
from array import array
from dataclasses import dataclass, field, replace
from functools import cache

from lagexporter.model import questions
from lagexporter.model.reading import (
    NO_COMMIT,
    UNREADABLE,
    GroupReading,
    LookUps,
    Problem,
    Reading,
    Retention,
    TailAnswer,
    TailAnswers,
    TimeAnswer,
    TopicFacts,
)
from lagexporter.service.cluster import Cluster
from lagexporter.service.monitor import Monitor
from lagexporter.settings.load import settings_from
from lagexporter.worker.supervisor import WorkerError
from tests.simulation.log import Log
from tests.support.world import DAY, topic_reading

EPOCH_SHIFT = 1_800_000_000.0


@dataclass
class Group:
    commits: list
    members: tuple = ()
    state: str = "Stable"
    type: str = "classic"
    epoch: int | None = None
    stored: list | None = None
    """A share group's start offsets, which trail `commits`."""
    when_read: tuple = ()
    """A share group's `commits`, and the log ends, when its lag was last read."""


@dataclass
class Faults:
    """Of the next read."""

    down: bool = False
    unreadable_ends: set = field(default_factory=set)
    unreadable_starts: set = field(default_factory=set)
    unreadable_commits: set = field(default_factory=set)
    old_ends: dict = field(default_factory=dict)
    failing_groups: set = field(default_factory=set)
    failing_questions: tuple = ()


@cache
def _configured():
    return Cluster(settings_from({"kafka": {"server": "127.0.0.1:1"}}).cluster(None))


class Simulated:
    def __init__(
        self, partitions, *, may_read=True, tells_settings=True, compacted=False, read_committed=False
    ):
        self.now = 1000.0
        self.clock_error = 0.0
        """Of the exporter's wall clock."""
        self.logs = [Log() for _ in range(partitions)]
        self.groups, self.faults = {}, Faults()
        self.may_read, self.read_committed = may_read, read_committed
        self.retention = Retention(7 * DAY, compacted) if tells_settings else None
        self.between_stages = lambda: None
        self.fetches, self.offsets_a_fetch = 0, 10**9

    def monitor(self, rules):
        return Monitor(_configured(), self, rules, search_budget=60)

    def reconfigure(self, monitor, rules):
        monitor.reconfigure(_configured(), rules, search_budget=60)

    def stamp(self, time):
        return round((time + EPOCH_SHIFT) * 1000)

    @contextlib.contextmanager
    def session(self, *_):
        yield self

    def ask(self, question, tries=2):
        if isinstance(question, self.faults.failing_questions):
            raise WorkerError("it was made to fail")
        match question:
            case questions.Read():
                return self._read(question)
            case questions.DescribeTopics(ids_of, retention_of):
                rights = dict.fromkeys(retention_of, self.may_read)
                return TopicFacts(
                    dict.fromkeys(ids_of, "id"), dict.fromkeys(retention_of, self.retention), rights
                )
            case questions.LookUpTimes():
                answers = [TimeAnswer(q, *self.logs[q.partition].look_up(q.millis)) for q in _all(question)]
                return LookUps(answers, len(answers), 0)
            case questions.ReadTails():
                assert self.may_read, "a fetch that would be denied"
                self.fetches += 1
                return TailAnswers(list(map(self._tail, _all(question))), {})
            case questions.ReadStableOffsets():
                return {"t": {partition: self.logs[partition].stable for _, partition in _all(question)}}
            case questions.TellTrouble():
                return []
        raise TypeError(question)

    def _tail(self, query):
        clear_until, found_record = self.logs[query.partition].first_record(query.position)
        reach = query.position + self.offsets_a_fetch
        return TailAnswer(query, min(clear_until, reach), found_record and clear_until <= reach)

    def _read(self, question):
        """In the reader's order, with time passing between the stages."""
        faults = self.faults
        if faults.down:
            return Reading(reached=False, problems=[Problem("metadata", "timed_out", 1, "the cluster")])
        starts = _without(faults.unreadable_starts, [log.start for log in self.logs])
        self.between_stages()
        groups = [
            self._group(name) for name in self.groups if question.list_groups or name in question.groups
        ]
        self.between_stages()
        stable, asked = [log.stable for log in self.logs], self.now
        self.between_stages()
        ends = [faults.old_ends.get(partition, log.end) for partition, log in enumerate(self.logs)]
        for partition in faults.unreadable_ends:
            ends[partition] = stable[partition] = UNREADABLE
        topic = topic_reading("t", ends, starts, [log.leader for log in self.logs])
        if self.read_committed:
            topic = replace(topic, ends=array("q", stable))
        self.between_stages()
        shift = EPOCH_SHIFT + self.clock_error
        return Reading(
            True, "c", topics={"t": topic}, groups=groups, ends_read=(asked, self.now), epoch_shift=shift
        )

    def _group(self, name):
        if name in self.faults.failing_groups:
            return GroupReading(name, failure="timed_out")
        group = self.groups[name]
        offsets = _without(self.faults.unreadable_commits, group.stored or group.commits)
        commits = {"t": array("q", offsets)} if set(offsets) != {NO_COMMIT} else {}
        state = group.state if group.members else "Empty"
        lags = {"t": self._share_lags(group, offsets)} if group.stored else None
        return GroupReading(name, group.type, state, group.members, commits, lags, group.epoch)

    def _share_lags(self, group, starts):
        group.when_read = list(group.commits), [log.end for log in self.logs]
        each = zip(starts, *group.when_read, strict=True)
        return array("q", [max(end - commit, 0) if start >= 0 else UNREADABLE for start, commit, end in each])


def _without(partitions, offsets):
    return [UNREADABLE if partition in partitions else offset for partition, offset in enumerate(offsets)]


def _all(question):
    return [each for queries in question.by_leader.values() for each in queries]
