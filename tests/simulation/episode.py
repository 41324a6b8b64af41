"""A seeded run of a small cluster to which anything may happen. Each step is a few events and one read."""

from dataclasses import replace
from random import Random

from lagexporter.lag.rules import Rules
from lagexporter.lag.waiting.reached import Result, Wait
from lagexporter.lag.waiting.targets import Target
from lagexporter.model import questions
from lagexporter.model.reading import NO_COMMIT, Member
from tests.simulation.cluster import Faults, Group, Simulated
from tests.simulation.log import UNSTAMPED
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
        for name in "ab":
            commits = [
                random.choice([NO_COMMIT, log.end, *[random.randint(0, log.end)] * 4]) for log in cluster.logs
            ]
            cluster.groups[name] = Group(commits)
            self._change_habit(name)
        for _ in range(random.choice([0, 3])):
            random.choice([self._delete, self._compact])(random.choice(cluster.logs))

    def _poll(self, faults):
        self.cluster.faults = faults
        snapshot = self.daemon.read_all()
        self.referee.poll(snapshot, stale=bool(faults.old_ends))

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
        reached = self.wait.judge(snapshot, began, cluster.now).result is Result.REACHED
        if reached:
            self.referee.wait_passed(self.wait.target, self._wait_began, began)
        if reached or self.random.random() < 0.05:
            self._begin_wait()

    def _begin_wait(self):
        target = Target(group=self.random.choice("ab"), topics=("t",), **self.random.choice(_TARGETS))
        self.wait, self._wait_began, self._ends_seen = Wait(target), self.cluster.now, {}

    def _faults(self):
        random, faults, logs = self.random, Faults(), self.cluster.logs
        if random.random() >= self.failing:
            return faults
        partition = random.randrange(len(logs))
        match random.choice(["down", "end", "group", "question", "old"]):
            case "down":
                faults.down = True
            case "end":
                faults.unreadable_ends.add(partition)
            case "group":
                faults.failing_groups.add(random.choice("ab"))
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

    def _upset(self):
        random, cluster = self.random, self.cluster
        log, name = random.choice(cluster.logs), random.choice("ab")
        match random.choice(["habit", "roll", "roll", "delete", "drop", "compact", "reset", "rare"]):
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
                cluster.groups[name].commits[cluster.logs.index(log)] = random.randint(0, log.end)
            case "rare":
                random.choice([self._restart, self._step_clock, self._truncate])(log)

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
        owner = Member("m", "client", "/host", {"t": range(len(self.cluster.logs))})
        self.cluster.groups[name].members = () if self.habits[name] == "dead" else (owner,)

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
