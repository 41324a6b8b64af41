"""Share groups that have acknowledged the first records of each partition, and have left."""

import contextlib
from collections import Counter

from lagexporter.lab import clients
from tests.support import wire
from tests.support.waiting import until

GROUPS = {"sharing-queue": "queue", "sharing-live": "live"}
"""With their topics. The first one rests, and the second one's lag grows with the traffic."""

LONE_COORDINATOR = 3
# Kafka's hash sends a topic's partitions to these two in turn. So when that node is down, half of a group's
# state is out of reach, and the other half has a coordinator that can move.
STATE_REPLICAS = [[LONE_COORDINATOR], [1, 2, 3]]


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
