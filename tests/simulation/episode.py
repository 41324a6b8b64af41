"""A seeded run of a small cluster to which anything may happen. Each step is a few events and one read."""

from dataclasses import replace
from random import Random

from lagexporter.lag.rules import Rules
from lagexporter.model import questions
from lagexporter.model.policies import Entry
from lagexporter.model.reading import NO_COMMIT, Member
from lagexporter.waiting.reached import Result, Wait
from lagexporter.waiting.targets import Target
from tests.simulation.cluster import Faults, Group, Simulated
from tests.simulation.log import UNSTAMPED, Log
from tests.simulation.shown import show
from tests.simulation.truth import Referee
from tests.support.world import DAY, HOUR

STEPS = 250
_QUESTIONS = (
    questions.DescribeTopics,
    questions.LookUpTimes,
    questions.ReadTails,
    questions.ReadStableOffsets,
)
_TARGETS = ({}, {}, {"max_lag": 0}, {"max_lag": 5}, {"max_lag_seconds": 5}, {"max_lag_seconds": 100})
_LONGEST_CLOCK_ERROR = 500
_GROUPS = "abs"
"""The last is a share group."""
_MOST_PARTITIONS = 4
_SHOWN = 0.2
"""The share of snapshots that go through the views."""


class Episode:
    def __init__(self, seed, tally):
        self.random = random = Random(seed)
        self.compacted = random.random() < 0.15
        self.cluster = cluster = Simulated(
            random.choice([1, 2, 2, 3]),
            may_read=random.random() < 0.7,
            tells_settings=self.compacted or random.random() < 0.7,
            compacted=self.compacted,
            read_committed=random.random() < 0.3,
        )
        self.odd_stamps = random.choice([None, None, None, "none", "future", "past"])
        self.transactional, self.busy = random.random() < 0.5, random.choice([0.05, 0.3, 0.9])
        self.failing = random.choice([0, 0, 0.05, 0.2])
        window, interval = random.choice([(60, 5), (60, 15), (300, 15)])
        self.rules = Rules(1, window, interval, True, "permitted", tolerates_records=False)
        self.referee = Referee(cluster, self.rules, tally, fetches_fail=bool(self.failing))
        self.referee.may_look_older = self.odd_stamps in ("none", "past")
        self.habits, self._clock_wrong_since, self._just_stale = {}, None, False
        self._fill()
        self.daemon = cluster.monitor(self.rules)
        self.prober = cluster.monitor(replace(self.rules, tolerance=0, resolution=0.1, periodic=False))
        self.prober.read_groups(["a"])
        self._begin_wait()
        cluster.between_stages = self._moment

    def run(self):
        self._poll(Faults())
        for _ in range(STEPS - 1):
            self._pass_time(self.rules.resolution * self.random.choice([0.5] * 30 + [3, 40]))
            if self.random.random() < 0.15:
                self._upset()
            (self._poll if self.random.random() < 0.6 else self._probe)(self._faults())

    def _fill(self):
        """What was there before the exporter."""
        cluster, random = self.cluster, self.random
        end, cluster.now = cluster.now, cluster.now - random.choice([100, HOUR, 6 * DAY])
        for time in sorted(random.uniform(cluster.now, end) for _ in range(random.choice([0, 5, 40]))):
            cluster.now = time
            self._produce(random.choice(cluster.logs))
            if random.random() < 0.15:
                random.choice(cluster.logs).roll()
        cluster.now = end
        for name in _GROUPS:
            commits = [
                random.choice([NO_COMMIT, log.end, *[random.randint(0, log.end)] * 4]) for log in cluster.logs
            ]
            cluster.groups[name] = Group(
                commits, **({"type": "share", "stored": commits[:]} if name == "s" else {})
            )
            self._change_habit(name)
        for _ in range(random.choice([0, 3])):
            random.choice([self._delete, self._compact])(random.choice(cluster.logs))

    def _poll(self, faults):
        self.cluster.faults = faults
        snapshot = self.daemon.read_all()
        self.referee.poll(snapshot, stale=bool(faults.old_ends))
        self._show(snapshot)

    def _show(self, snapshot):
        if self.random.random() < _SHOWN:
            show(snapshot, show_all=self.random.random() < 0.5)

    def _probe(self, faults):
        cluster, began = self.cluster, self.cluster.now
        # An old end can be told only from a later one that the same wait has seen.
        faults.old_ends = {p: end for p, end in faults.old_ends.items() if end < self._ends_seen.get(p, 0)}
        cluster.faults = faults
        detail = "transactions" if self.wait.target.max_lag_seconds is None else "ages"
        snapshot = self.prober.read_groups([self.wait.target.group], ["t"], detail=detail)
        if snapshot.up and not faults.old_ends:
            self._ends_seen |= {
                p: end for p, end in enumerate(snapshot.reading.topics["t"].high_watermarks) if end >= 0
            }
        self._show(snapshot)
        reached = self.wait.judge(snapshot, began, cluster.now).result is Result.REACHED
        if reached:
            self.referee.wait_passed(self.wait.target, self._wait_began, began)
        if reached or self.random.random() < 0.05:
            self._begin_wait()

    def _begin_wait(self):
        target = Target(group=self.random.choice(_GROUPS), topics=("t",), **self.random.choice(_TARGETS))
        self.wait, self._wait_began, self._ends_seen = Wait(target), self.cluster.now, {}

    def _faults(self):
        random, faults, logs = self.random, Faults(), self.cluster.logs
        if random.random() >= self.failing:
            return faults
        partition = random.randrange(len(logs))
        match random.choice(["down", "end", "start", "commit", "group", "question", "old"]):
            case "down":
                faults.down = True
            case "end":
                faults.unreadable_ends.add(partition)
            case "start":
                faults.unreadable_starts.add(partition)
            case "commit":
                faults.unreadable_commits.add(partition)
            case "group":
                faults.failing_groups.add(random.choice(_GROUPS))
            case "question":
                faults.failing_questions = (random.choice(_QUESTIONS),)
            case "old" if not self._just_stale and (seen := self.referee.ends_seen.get(partition, 0)):
                faults.old_ends[partition] = random.randrange(min(seen, max(logs[partition].end, 1)))
                self._just_stale = True  # Once an episode: a deposed leader soon learns.
        return faults

    def _pass_time(self, seconds):
        for _ in range(2):
            self.cluster.now += seconds * self.random.uniform(0.3, 0.7)
            self._traffic(self.busy)
        if self._clock_wrong_since and self.cluster.now - self._clock_wrong_since > _LONGEST_CLOCK_ERROR:
            self.cluster.clock_error, self._clock_wrong_since = 0.0, None

    def _moment(self):
        """Within a read, which is sometimes slow."""
        self.cluster.now += self.random.choice([0.002] * 20 + [2])
        if self.random.random() < 0.1:
            self._traffic(self.busy)

    def _traffic(self, chance):
        for log in self.cluster.logs:
            if self.random.random() < chance:
                self._produce(log)
        for name, group in self.cluster.groups.items():
            if self.random.random() < 0.6:
                self._consume(group, self.habits[name])

    def _produce(self, log):
        random, now = self.random, self.cluster.now
        stamp = honest = self.cluster.stamp(now)
        if self.odd_stamps and random.random() < 0.5:
            stamp = {"none": UNSTAMPED, "future": honest * 2, "past": honest - 30 * DAY * 1000}[
                self.odd_stamps
            ]
        if log.open and random.random() < 0.6:
            log.finish(random.choice(log.open), random.choice(["committed"] * 2 + ["aborted"]), now, honest)
        else:
            transaction = log.begin() if self.transactional and random.random() < 0.7 else None
            log.append(random.choice([1, 1, 2, 9]), now, stamp, transaction)

    def _consume(self, group, habit):
        for partition, log in enumerate(self.cluster.logs):
            readable = [batch for batch in log.owed(group.commits[partition]) if batch.end <= log.stable]
            if habit == "to the end":
                group.commits[partition] = max(log.stable, group.commits[partition])
            elif readable and (habit == "to the last record" or (habit == "one stuck" and partition)):
                group.commits[partition] = readable[-1].end
            elif readable and habit == "slow":
                group.commits[partition] = max(readable[0].first, group.commits[partition], log.start) + 1
            if group.stored and (group.stored[partition] == NO_COMMIT or self.random.random() < 0.3):
                group.stored[partition] = group.commits[partition]

    def _upset(self):
        random, cluster = self.random, self.cluster
        log, name = random.choice(cluster.logs), random.choice(_GROUPS)
        match random.choice(
            ["habit", "roll", "roll", "delete", "drop", "compact", "reset", "reload", "rare"]
        ):
            case "habit":
                self._change_habit(name)
            case "roll":
                log.roll()
            case "delete":
                self._delete(log)
            case "drop":
                log.drop_segments()
            case "compact":
                self._compact(log)
            case "reset" if random.random() < 0.3:
                group, partition = cluster.groups[name], cluster.logs.index(log)
                group.commits[partition] = (group.stored or group.commits)[partition] = random.randint(
                    0, log.end
                )
            case "reload":
                self._reload()
            case "rare":
                random.choice([self._restart, self._step_clock, self._truncate, self._add_partition])(log)

    def _change_habit(self, name):
        habits = [
            "to the end",
            "to the last record",
            "to the last record",
            "slow",
            "one stuck",
            "stuck",
            "dead",
        ]
        self.habits[name] = self.random.choice(habits)
        count = 0 if self.habits[name] == "dead" else self.random.choice([1, 1, 2])
        shares = [range(len(self.cluster.logs))[n::count] for n in range(count)]
        self.cluster.groups[name].members = tuple(
            Member(f"m{n}", f"client{n}", "/host", {"t": share} if share else {})
            for n, share in enumerate(shares)
        )

    def _reload(self):
        values = {"objective": self.random.choice([None, 30, HOUR]), "window": self.random.choice([60, 300])}
        self.rules = replace(self.rules, policies=[Entry(values=values)])
        self.cluster.reconfigure(self.daemon, self.rules)
        self.referee.reloaded(replace(self.rules, window=values["window"]))

    def _add_partition(self, _):
        if len(self.cluster.logs) < _MOST_PARTITIONS:
            self.cluster.logs.append(Log())
            for group in self.cluster.groups.values():
                for offsets in filter(None, [group.commits, group.stored]):
                    offsets.append(NO_COMMIT)

    def _delete(self, log):
        """By retention, or up to a commit, as Kafka Streams does."""
        commit = self.cluster.groups["a"].commits[self.cluster.logs.index(log)]
        log.start = max(
            log.start, min(self.random.choice([commit, self.random.randint(0, log.end)]), log.stable)
        )

    def _compact(self, log):
        for batch in log.batches[:-1] if self.compacted else ():
            if (
                batch.end < min(log.segments[-1], log.stable)
                and not batch.transaction
                and self.random.random() < 0.3
            ):
                batch.compacted_away = True

    def _restart(self, _):
        if not self.cluster.clock_error:  # A clock that is wrong from the start cannot be told.
            self.daemon = self.cluster.monitor(self.rules)
            self.referee.restarted()
            self._poll(Faults())

    def _step_clock(self, _):
        self.cluster.clock_error = self.random.choice([-1, 1]) * self.random.uniform(60, 2 * HOUR)
        self._clock_wrong_since = self.cluster.now

    def _truncate(self, log):
        if self.compacted:  # The log would then end in a gap, which Kafka's never does.
            return
        log.truncate(self.random.randint(1, 3))
        self.referee.truncated(self.cluster.logs.index(log))
        between, self.cluster.between_stages = self.cluster.between_stages, lambda: None
        if self.random.random() < 0.7:
            self._poll(Faults())
        else:  # It may grow back unseen, and its new records then get the old ones' ages.
            self.referee.may_look_older = True
        self.cluster.between_stages = between
