"""Whether a lab cluster is well, found out without the exporter."""

from confluent_kafka import KafkaException

from lagexporter.lab import clients
from tests.support import wire
from tests.support.waiting import until

OFFSETS_TOPIC = "__consumer_offsets"


def metadata(node):
    """The cluster as a client that starts from this node sees it."""
    with clients.admin(node.address) as client:
        try:
            return client.list_topics(timeout=3)
        except KafkaException as error:
            raise AssertionError(f"node {node.id}: {error}") from None


def placement(view):
    """(leader, replicas, those in sync) by (topic, partition)."""
    return {
        (name, number): (each.leader, each.replicas, set(each.isrs))
        for name, topic in view.topics.items()
        for number, each in topic.partitions.items()
    }


def in_sync(lab):
    """The placement, once all nodes agree on it and every replica is in sync."""

    def agreed():
        views = [metadata(node) for node in lab.nodes]
        assert all(len(view.brokers) == len(lab.nodes) for view in views)
        first, *others = map(placement, views)
        assert all(other == first for other in others)
        assert all(leader >= 0 and set(replicas) == synced for leader, replicas, synced in first.values())
        return first

    return until(agreed, timeout=180, every=0.2)


def coordinator(placement, group):
    """The id of the node that leads the group's partition of the offsets topic, which Java's hash picks."""
    partitions = sum(topic == OFFSETS_TOPIC for topic, _ in placement)
    value = sum(ord(letter) * 31**power for power, letter in enumerate(reversed(group))) % 2**32
    return placement[OFFSETS_TOPIC, min(value, 2**32 - value) % partitions][0]


def misplaced(lab):
    """The partitions that are not led by their preferred replica."""
    return [key for key, (leader, replicas, _) in in_sync(lab).items() if leader != replicas[0]]


def elect_preferred_leaders(lab):
    """Moves leaders, and so coordinators, between brokers that stay up."""

    def done():
        wire.elect_preferred_leaders(lab.nodes[0])
        return not misplaced(lab)

    until(done, timeout=180)


def wait_until_fenced(lab, node):
    """Until the others have given this node up, and have taken over what they can."""

    def gone():
        views = [metadata(other) for other in lab.nodes if other is not node]
        return all(node.id not in view.brokers for view in views)

    until(gone, timeout=180, every=0.2)
