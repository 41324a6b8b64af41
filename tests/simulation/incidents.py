"""Seeded incidents with a known cause: one group on the simulated cluster, with the default window and interval."""

from collections import Counter
from itertools import count, pairwise
from math import exp, log, sqrt
from random import Random

from lagexporter.lag.rules import Rules
from lagexporter.model.policies import Entry
from lagexporter.model.reading import Member
from tests.simulation.cluster import Faults, Group, Simulated

KINDS = (
    "open_transaction", "no_members", "left_topic", "rebalancing", "stuck_group", "stuck_member", "stuck_partition",
    "hot_partition", "slow_member", "surge", "slowdown", "too_few_members", "too_few_partitions", "healthy",
)  # fmt: skip
WINDOW, INTERVAL, TICK = 300, 15, 3
_DURATION = 2.5 * WINDOW
_LOOKED_AT_AFTER = 60
"""Seconds from a group's first cause until somebody reads it, at the earliest: an alert takes that long."""

_FITS = {
    "stuck_group": lambda partitions, members: partitions > 1,
    "stuck_member": lambda partitions, members: 1 < members <= partitions // 2,
    "hot_partition": lambda partitions, members: partitions > 1,
    "slow_member": lambda partitions, members: min(partitions, members) > 1,
    "too_few_members": lambda partitions, members: members < partitions,
    "too_few_partitions": lambda partitions, members: members >= partitions,
}


class Consumer:
    def __init__(self, number, partitions, capacity, commit_every):
        self.member = Member(
            f"member-{number}", f"client-{number}", "/host", {"t": partitions} if partitions else {}
        )
        self.partitions, self.capacity, self.commit_every = partitions, capacity, commit_every
        self.next_commit = 0.0


class Incident:
    def __init__(self, seed):
        self.random = random = Random(f"incident {seed}")
        self.kind = KINDS[seed % len(KINDS)]
        partitions, members = self._size()
        self.cluster = Simulated(partitions, may_read=False)
        unevenness, mean = random.uniform(0, 0.6), self._between(1, 200)
        self.rates = [mean * random.lognormvariate(0, unevenness) for _ in range(partitions)]
        self.burstiness, self._burst, self._burst_ends = random.uniform(0, 1), 1.0, 0.0
        self.positions, self.frozen = [0.0] * partitions, set()
        self.paused_until, self.next_crash, self._numbers = 0.0, float("inf"), count(members)
        self.failing = random.choice([0, 0, 0.05, 0.15])

        shares = _ranges(partitions, members)
        heaviest, commit_every = max(map(self._load, shares)), self._between(0.1, 30)
        capacity = heaviest * random.uniform(1.5, 3)
        self.consumers = [
            Consumer(n, share, capacity * random.uniform(0.9, 1.1), commit_every)
            for n, share in enumerate(shares)
        ]
        for consumer in self.consumers:
            consumer.next_commit = self.cluster.now + random.uniform(0, commit_every)
        self.group = self.cluster.groups["g"] = Group(
            [0] * partitions, **random.choice([{}, {"type": "consumer", "epoch": 1}])
        )
        self._seat()
        objective = random.choice([None, 60, 120])
        policies = [Entry(values={"objective": objective})]
        self.monitor = self.cluster.monitor(
            Rules(1, WINDOW, INTERVAL, True, "permitted", False, policies=policies)
        )

    def run(self):
        """The cause at each poll after the onset, or None; for a healthy group, at every poll."""
        from_the_start = self.kind.startswith("too_few")
        before = [] if from_the_start else self._polls(self.random.uniform(0.5, 1.5) * WINDOW)
        getattr(self, f"_{self.kind}")()
        return (before if self.kind == "healthy" else []) + self._polls(_DURATION)

    def verdict(self):
        """What somebody reads who looks at a random moment, once alerted. For a healthy group, any cause at all."""
        given = [(time, cause) for time, cause in self.run() if cause]
        if given and self.kind != "healthy":
            given = [
                (time, cause) for time, cause in given if time >= given[0][0] + _LOOKED_AT_AFTER
            ] or given
        return self.random.choice(given)[1] if given else "none"

    def _size(self):
        while True:
            partitions, members = round(self._between(1, 200)), round(self._between(1, 50))
            if _FITS.get(self.kind, lambda *_: True)(partitions, members):
                return partitions, members

    def _between(self, low, high):
        """Evenly on a logarithmic scale."""
        return exp(self.random.uniform(log(low), log(high)))

    def _load(self, partitions):
        return sum(self.rates[partition] for partition in partitions)

    def _working(self):
        return [consumer for consumer in self.consumers if consumer.partitions]

    def _seat(self):
        self.group.members = tuple(consumer.member for consumer in self.consumers)
        if self.group.epoch is not None:
            self.group.epoch += 1

    def _polls(self, seconds):
        causes = []
        for _ in range(round(seconds / INTERVAL)):
            for _ in range(INTERVAL // TICK):
                self._tick()
            self.cluster.faults = self._faults()
            group = self.monitor.read_all().groups.get("g")
            causes.append((self.cluster.now, group.cause.name.value if group and group.cause else None))
        return causes

    def _faults(self):
        if self.random.random() >= self.failing:
            return Faults()
        return self.random.choice(
            [Faults(down=True), Faults(unreadable_ends={0}), Faults(failing_groups={"g"})]
        )

    def _tick(self):
        cluster, random = self.cluster, self.random
        cluster.now += TICK
        self._produce()
        if cluster.now >= self.next_crash:
            self._replace_a_member(pause=self._crash_every * self._paused_share)
            self.next_crash += self._crash_every * random.uniform(0.8, 1.2)
        paused = cluster.now < self.paused_until
        self.group.state = (
            "Stable" if not paused else "Reconciling" if self.group.epoch else "PreparingRebalance"
        )
        for consumer in () if paused else self.consumers:
            self._consume(consumer)

    def _produce(self):
        cluster, random = self.cluster, self.random
        if cluster.now >= self._burst_ends:  # Mostly near the mean, and now and then up to three times it.
            spike = random.random() < 0.08
            self._burst = 1 + self.burstiness * (2 if spike else random.uniform(-0.6, 0.45))
            self._burst_ends = cluster.now + random.uniform(3, 10 if spike else 30)
        stamp = cluster.stamp(cluster.now)
        for partition, rate in zip(cluster.logs, self.rates, strict=True):
            mean = rate * self._burst * TICK
            if (records := round(random.gauss(mean, sqrt(mean)))) > 0:
                partition.append(records, cluster.now, stamp)

    def _consume(self, consumer):
        logs, now = self.cluster.logs, self.cluster.now
        waiting = {p: logs[p].stable - self.positions[p] for p in consumer.partitions if p not in self.frozen}
        share = min(consumer.capacity * TICK / (sum(waiting.values()) or 1), 1)
        for partition, records in waiting.items():
            self.positions[partition] += records * share
        if now >= consumer.next_commit:
            consumer.next_commit = max(consumer.next_commit + consumer.commit_every, now - TICK)
            # The commit was made a moment ago, at some point of this tick.
            since = self.random.random() * min(consumer.commit_every / TICK, 1)
            for partition, records in waiting.items():
                position = round(self.positions[partition] - records * share * since)
                self.group.commits[partition] = max(position, self.group.commits[partition])

    def _replace_a_member(self, pause):
        consumer = self.random.choice(self.consumers)
        consumer.member = consumer.member._replace(id=f"member-{next(self._numbers)}")
        self.paused_until = self.cluster.now + pause
        self._seat()

    def _set_capacity(self, share_of_load):
        working = self._working()
        for consumer in working:
            consumer.capacity = sum(self.rates) / len(working) * share_of_load * self.random.uniform(0.9, 1.1)

    def _healthy(self):
        if self.random.random() < 0.3:
            self._replace_a_member(pause=self.random.uniform(0, 6))

    def _open_transaction(self):
        logs = self.cluster.logs
        for partition in self.random.sample(
            logs, self.random.choice([1, len(logs), self.random.randint(1, len(logs))])
        ):
            partition.append(1, self.cluster.now, self.cluster.stamp(self.cluster.now), partition.begin())

    def _no_members(self):
        self.consumers = []
        self._seat()

    def _left_topic(self):
        for number, consumer in enumerate(self.consumers):
            consumer.member, consumer.partitions = (
                consumer.member._replace(assignment={"other": [number]}),
                [],
            )
        self._seat()

    def _rebalancing(self):
        self.next_crash = self.cluster.now
        self._crash_every, self._paused_share = self.random.uniform(20, 80), self.random.uniform(0.8, 1.3)

    def _stuck_group(self):
        self.frozen = set(range(len(self.rates)))

    def _stuck_member(self):
        self.frozen = set(self.random.choice(self.consumers).partitions)

    def _stuck_partition(self):
        several = min(len(consumer.partitions) for consumer in self._working()) > 2
        self.frozen = set(self.random.sample(range(len(self.rates)), self.random.choice([1, 1, 1 + several])))

    def _hot_partition(self):
        hot, owner = self.random.choice([(p, each) for each in self.consumers for p in each.partitions])
        others, share = sum(self.rates) - self.rates[hot], self.random.uniform(0.7, 0.9)
        self.rates[hot] = max(others * share / (1 - share), owner.capacity * self.random.uniform(1.5, 3))

    def _slow_member(self):
        consumer = self.random.choice(self._working())
        consumer.capacity = self._load(consumer.partitions) * self.random.uniform(0.2, 0.6)

    def _surge(self):
        headroom = sum(consumer.capacity for consumer in self._working()) / sum(self.rates)
        factor = headroom * self.random.uniform(1.4, 3)
        self.rates = [rate * factor for rate in self.rates]

    def _slowdown(self):
        self._set_capacity(self.random.uniform(0.25, 0.6))

    def _too_few_members(self):
        self._set_capacity(self.random.uniform(0.4, 0.75))

    _too_few_partitions = _too_few_members


def _ranges(partitions, members):
    """As the range assignor deals them. Members beyond the partitions get none."""
    size, larger = divmod(partitions, members)
    bounds = [size * number + min(number, larger) for number in range(members + 1)]
    return [list(range(first, end)) for first, end in pairwise(bounds)]


def confusion(seeds):
    """How often each true cause got each verdict."""
    return Counter((incident.kind, incident.verdict()) for incident in map(Incident, seeds))
