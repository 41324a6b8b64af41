"""A cluster on a fake clock, for rules that take hours or days to show. It feeds `lag` as the monitor does."""

from array import array
from bisect import bisect_left
from itertools import accumulate

from lagexporter.lag.age.search import Search
from lagexporter.lag.history import Findings, History
from lagexporter.lag.judge import judge
from lagexporter.lag.measure import measure
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.reading import (
    NO_COMMIT,
    GroupReading,
    Member,
    Reading,
    Retention,
    TimeAnswer,
    TopicFacts,
    TopicReading,
)

EPOCH = 1_800_000_000.0
MINUTE, HOUR, DAY = 60, 3600, 86400


def topic_reading(name, ends, starts=None, leaders=None):
    ends, ones = array("q", ends), array("q", [1] * len(ends))
    return TopicReading(
        name=name,
        leaders=array("q", leaders) if leaders else ones,
        replicas=ones,
        in_sync=ones,
        preferred=ones,
        starts=array("q", starts or [0] * len(ends)),
        high_watermarks=ends,
        ends=ends,
    )


def group_reading(name, commits, owned=None, **fields):
    """`commits` and `owned` are by topic; None among the commits is a partition without one."""
    members = (Member("member-1", "app", "/10.0.0.1", owned),) if owned is not None else ()
    arrays = {t: array("q", [NO_COMMIT if c is None else c for c in each]) for t, each in commits.items()}
    state = "Stable" if members else "Empty"
    return GroupReading(
        name, **{"type": "classic", "state": state, "members": members, "commits": arrays} | fields
    )


def snapshot_of(topics, groups, **fields):
    reading = Reading(
        **{"reached": True, "cluster_id": "c", "brokers": {1: "kafka:9092"}, "ends_read": (EPOCH, EPOCH)}
        | fields,
        topics={topic.name: topic for topic in topics},
        groups=groups,
    )
    return assess(History(Rules(1, 300, 15)), reading)


def assess(history, reading, facts=lambda comparison: TopicFacts({}, {}), narrow=lambda search: None):
    """The monitor's steps. By default Kafka answers no further question."""
    comparison = history.compare(measure(reading))
    found = history.remember(comparison, Findings(facts(comparison), stable={}))
    search = Search(history, found)
    narrow(search)
    history.remember_search(search.finish())
    return judge(history, comparison.measured, found)


class Log:
    """Runs of records that share a millisecond. Compaction removes whole runs."""

    def __init__(self):
        self.start = self.end = 0
        self.ends, self.written, self.stamps, self.removed = [], [], [], set()

    def append(self, count, written, stamp=None):
        self.end += count
        self.ends.append(self.end)
        self.written.append(round(written, 3))
        self.stamps.append(round((written if stamp is None else stamp) * 1000))

    def written_at(self, offset):
        return self.written[bisect_left(self.ends, offset + 1)]

    def look_up(self, millis):
        runs = [run for run, end in enumerate(self.ends) if end > self.start and run not in self.removed]
        at = bisect_left(list(accumulate((self.stamps[run] for run in runs), max)), millis)
        if at == len(runs):
            return None, -1
        return max(self.start, self.ends[runs[at] - 1] if runs[at] else 0), self.stamps[runs[at]]


class World:
    """One topic, `t`, and any groups on it."""

    def __init__(self, partitions=1, *, interval=15, window=300, tolerance=1, compacted=False):
        self.now, self.interval = EPOCH, interval
        self.logs = [Log() for _ in range(partitions)]
        self.commits, self.live = {}, set()
        self.cluster_id, self.topic_id = "cluster", "topic"
        self.retention = Retention(7 * DAY, compacted)
        self.rules = Rules(tolerance, window, interval, periodic=True)
        self.asked = []
        self.restart()

    def restart(self):
        self.history = History(self.rules)

    def produce(self, count=1, partition=0, *, ago=0, stamp=None):
        self.logs[partition].append(count, self.now - ago, stamp)

    def commit(self, offsets, group="g", *, live=True):
        self.commits[group] = [offsets] if isinstance(offsets, int) else list(offsets)
        (self.live.add if live else self.live.discard)(group)

    def catch_up(self, group="g"):
        self.commit([log.end for log in self.logs], group)

    def fail_poll(self):
        self.now += self.interval
        self.history.missed_poll()

    def poll(self, *, rounds=100, look_ups=True, failing=()) -> Snapshot:
        """Lets an interval pass first."""
        self.now += self.interval
        owned = {"t": range(len(self.logs))}
        groups = [
            GroupReading(name, failure="timed_out")
            if name in failing
            else group_reading(name, {"t": commits}, owned if name in self.live else None)
            for name, commits in self.commits.items()
        ]
        topic = topic_reading("t", [log.end for log in self.logs], [log.start for log in self.logs])
        reading = Reading(
            True, self.cluster_id, topics={"t": topic}, groups=groups, ends_read=(self.now, self.now)
        )
        return assess(
            self.history, reading, self._facts, lambda search: self._narrow(search, rounds, look_ups)
        )

    def _facts(self, comparison):
        return TopicFacts(dict.fromkeys(comparison.ids_due(), self.topic_id), {"t": self.retention})

    def _narrow(self, search, rounds, look_ups):
        for _ in range(rounds):
            if not (queries := search.queries()):
                break
            self.asked += queries
            search.learn(
                [TimeAnswer(q, *self.logs[q.partition].look_up(q.millis)) for q in queries if look_ups]
            )

    def row(self, group="g", **options):
        return self.poll(**options).groups[group].topics[0]

    def run(self, seconds, step=lambda: None, group="g"):
        """The group's row at each poll of that span, with `step` done before each."""
        rows = []
        for _ in range(round(seconds / self.interval)):
            step()
            rows.append(self.row(group))
        return rows
