"""The topics and groups of the fault run. Every change is recorded in the truth before and after it."""

import contextlib
import math

from lagexporter.lab import clients
from tests.faults import health, sharing, traffic
from tests.faults.truth import Fact
from tests.support import kafka, wire
from tests.support.waiting import until

RESTING_GROUPS = [f"resting-{number}" for number in range(6)]  # one for each partition of the offsets topic


class World(contextlib.ExitStack):
    """Closing it stops the traffic."""

    def __init__(self, lab, truth, random, *, shares):
        super().__init__()
        self._share_groups = sharing.GROUPS if shares else {}
        self.lab, self.truth, self.random = lab, truth, random

    def populate(self):
        """Always the same names and other offsets, so that what is remembered of an earlier cluster shows."""
        self.add_topic("replicated", 6, copies=3)
        self.add_topic("unreplicated", 3, replicas=[[1], [2], [3]])
        for group in RESTING_GROUPS:
            self.add_commits(group, "replicated")
        for group in RESTING_GROUPS[::2]:
            self.add_commits(group, "unreplicated")
        self.add_topic(traffic.TOPIC, traffic.PARTITIONS, most=0, copies=3, config={"min.insync.replicas": 2})
        self.enter_context(traffic.traffic(self.lab, self.truth))
        self.wait_for_traffic()
        if self._share_groups:
            sharing.create_state_topic(self.lab)
            self.add_topic("queue", 4, copies=3)
            for group, topic in self._share_groups.items():
                self._add_share_group(group, topic)
            self._add_records("queue")

    def add_topic(self, topic, partitions, most=200, **options):
        ends = [self.random.randint(min(1, most), most) for _ in range(partitions)]
        for partition, end in enumerate(ends):
            self.truth.may_reach((None, topic, partition), end)
        kafka.create_topic(self.lab, topic, ends=ends, **options)
        health.in_sync(self.lab)
        for partition, end in enumerate(ends):
            self.truth.has_reached((None, topic, partition), end)

    def add_commits(self, group, topic):
        offsets = {partition: self.random.randint(0, end) for partition, end in self._ends(topic).items()}
        self._commit(group, topic, offsets)

    def advance_commits(self, group, topic):
        """Each by one record, if there is one."""
        now = self.truth.now()
        ends = self._ends(topic).items()
        self._commit(group, topic, {at: min(now[group, topic, at].high + 1, end) for at, end in ends})

    def delete_topic(self, topic):
        keys = self.truth.may_vanish(lambda _, name, __: name == topic)
        kafka.delete_topic(self.lab, topic)
        until(lambda: (topic, 0) not in health.in_sync(self.lab))
        for group in {group for group, *_ in keys if group}:
            until(lambda group=group: kafka.committed(self.lab, group, topic) == [None])
        self.truth.has_vanished(keys)

    def delete_group(self, group):
        keys = self.truth.may_vanish(lambda name, *_: name == group)
        wire.delete_group(self.lab, group)
        self.truth.has_vanished(keys)

    def replace_cluster(self):
        self.close()
        keys = self.truth.may_vanish(lambda *_: True)
        self.lab.replace()
        self.truth.has_vanished(keys)
        self.populate()

    def wait_for_traffic(self):
        """Until both live groups have committed anew on every partition."""
        keys = [(group, traffic.TOPIC, n) for group in traffic.GROUPS for n in range(traffic.PARTITIONS)]

        def floors():
            now = self.truth.now()
            return [now[key].low if key in now and now[key].certain else 0 for key in keys]

        before = floors()
        until(lambda: all(new > old for new, old in zip(floors(), before, strict=True)), timeout=180)

    def wait_until_recovered(self):
        """Until every leader and every coordinator answers. Returns the placement."""

        def recovered():
            placement = health.in_sync(self.lab)
            for topic in {topic for _, topic, _ in self.truth.now()}:
                clients.log_ends(self.lab.bootstrap, topic, len(self._ends(topic)))
            for group in RESTING_GROUPS:
                kafka.committed(self.lab, group, "replicated")
            for group, topic in self._share_groups.items():
                assert sharing.is_readable(self.lab, group, len(self._ends(topic)))
            assert health.in_sync(self.lab) == placement
            return placement

        return until(recovered, timeout=180)

    def keys_held_by(self, node):
        """The log ends of the partitions that it leads, and the commits of the groups that it coordinates."""
        placement = health.in_sync(self.lab)

        def holder(group, topic, partition):
            return health.coordinator(placement, group) if group else placement[topic, partition][0]

        return {key for key in self.truth.now() if holder(*key) == node.id}

    def _commit(self, group, topic, offsets):
        for partition, offset in offsets.items():
            self.truth.may_reach((group, topic, partition), offset)
        kafka.commit(self.lab, group, topic, offsets)
        for partition, offset in offsets.items():
            self.truth.has_reached((group, topic, partition), offset)

    def _add_share_group(self, group, topic):
        partitions = self._ends(topic).keys()
        for partition in partitions:
            self.truth.record((group, topic, partition), Fact(0, math.inf, certain=False))
        counts = sharing.acknowledge_some(self.lab, group, len(partitions))
        until(lambda: sharing.is_readable(self.lab, group, len(partitions)))
        for partition, count in counts.items():
            self.truth.record((group, topic, partition), Fact(0, count))

    def _add_records(self, topic):
        before = self._ends(topic)
        counts = [self.random.randint(1, 50) for _ in before]
        for partition, count in enumerate(counts):
            self.truth.may_reach((None, topic, partition), before[partition] + count)
        clients.fill(self.lab.bootstrap, topic, counts)
        for partition, count in enumerate(counts):
            self.truth.has_reached((None, topic, partition), before[partition] + count)

    def _ends(self, topic):
        now = self.truth.now()
        return {key[2]: fact.low for key, fact in now.items() if key[:2] == (None, topic)}
