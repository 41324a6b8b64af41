"""Share groups that have acknowledged the first records of each partition, and have left."""

import contextlib
from collections import Counter

from lagexporter.lab import clients
from tests.faults import health
from tests.support import kafka, wire
from tests.support.waiting import until

GROUPS = {"sharing-queue": "queue", "sharing-live": "live"}
"""With their topics. The first one rests, and the second one's lag grows with the traffic."""

STATE_TOPIC, STATE_PARTITIONS, LONE_COORDINATOR = "__share_group_state", 2, 3


def create_state_topic(lab):
    """One partition has a single copy, and the other a coordinator that can move.

    Kafka's hash sends a topic's partitions to the two in turn, so that one node takes half a group's state with it.
    """
    kafka.create_topic(lab, STATE_TOPIC, replicas=[[LONE_COORDINATOR, 1, 2], [1, 2, 3]])

    def reassigned():  # A new topic must be even.
        wire.reassign(lab.nodes[0], STATE_TOPIC, 0, [LONE_COORDINATOR])
        return health.in_sync(lab)[STATE_TOPIC, 0][1] == [LONE_COORDINATOR]

    until(reassigned)


def acknowledge_some(lab, group, partitions):
    """How many records, by partition."""
    counts, settings = Counter(), {"share.acknowledgement.mode": "explicit"}

    def take():
        for record in member.poll(0.2):
            member.acknowledge(record)
            counts[record.partition()] = max(counts[record.partition()], record.offset() + 1)
        if failures := [error for error in member.commit_sync().values() if error]:
            raise RuntimeError(f"it is not known what {group} has acknowledged: {failures}")
        return len(counts) == partitions

    with contextlib.closing(clients.share_consumer(lab.bootstrap, group, GROUPS[group], settings)) as member:
        until(take, every=0)
    return counts


def is_readable(lab, group, partitions):
    """Whether Kafka tells the lag of every partition."""
    return any(sum(lag >= 0 for lag in wire.share_lags(node, group)) == partitions for node in lab.nodes)
