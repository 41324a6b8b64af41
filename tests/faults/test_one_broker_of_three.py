"""What is published while one broker of three is dead or frozen."""

from contextlib import contextmanager

import pytest

from lagexporter.lab import Lab
from tests.faults import health
from tests.support.exporter import call
from tests.support.kafka import commit, committed, create_topic
from tests.support.tables import rows

pytestmark = pytest.mark.cluster

G = "kafka_consumergroup_"
TIMEOUT = 3
GROUPS = [f"group-{number}" for number in range(6)]  # one for each partition of the offsets topic


@contextmanager
def populated(properties):
    """Topic `spread` has one unreplicated partition on each node; `safe` is on the first two nodes."""
    with Lab(3, properties=properties) as lab:
        create_topic(lab, "spread", ends=[10, 20, 30], replicas=[[1], [2], [3]])
        create_topic(lab, "safe", ends=[5], replicas=[[1, 2]])
        for group in GROUPS:
            commit(lab, group, "spread", [1, 1, 1])
            commit(lab, group, "safe", 1)
        yield lab


@pytest.fixture(scope="module")
def cluster():
    """The controller never gives a node up, so a killed or frozen one stays in the metadata.

    Nor can a node start again here, since it cannot register while its old session lasts.
    """
    with populated({"broker.session.timeout.ms": 600_000, "auto.leader.rebalance.enable": "false"}) as lab:
        yield lab


def watching(lab, exporter):
    health.in_sync(lab)
    daemon = exporter(
        "--kafka.server", lab.bootstrap, f"--kafka.timeout={TIMEOUT}s", "--group.filter=^group-"
    )
    daemon.scrape_until(is_whole)
    return daemon


@pytest.fixture
def daemon(cluster, exporter):
    return watching(cluster, exporter)


def is_whole(scrape):
    totals = scrape.by("consumergroup", G + "total_lag")
    return scrape.value("lagexporter_poll_complete") == 1 and totals == dict.fromkeys(GROUPS, 61)


def coordinated_by(lab, node):
    placement = health.in_sync(lab)
    return {group for group in GROUPS if health.coordinator(placement, group) == node.id}


def assert_all_but_the_third_node(scrape, groups):
    assert scrape.value("lagexporter_up") == 1
    assert scrape.value("lagexporter_poll_complete") == 0
    assert scrape.by("partition", "kafka_topic_partition_current_offset", topic="spread") == {
        "0": 10,
        "1": 20,
    }
    assert scrape.by("consumergroup", G + "lag_sum") == dict.fromkeys(groups, 4)  # only that of `safe`
    assert not scrape.find(G + "total_lag")
    for group in groups:
        assert scrape.by("partition", G + "lag", consumergroup=group, topic="spread") == {"0": 9, "1": 19}
        assert scrape.value(G + "unknown_partitions", consumergroup=group) == 1
        assert scrape.by("status", G + "status", consumergroup=group, topic="spread") == {"unknown": 1}
        assert "unknown" not in scrape.by("status", G + "status", consumergroup=group, topic="safe")


def test_a_partition_without_a_leader_is_all_that_is_unknown_and_passes_no_wait(exporter):
    with populated({}) as lab:
        commit(lab, "done", "spread", [10, 20, 30])
        daemon, node = watching(lab, exporter), lab.nodes[2]
        node.stop()  # in order: it hands over what has a replica
        health.wait_until_fenced(lab, node)
        for group in GROUPS:
            assert committed(lab, group, "safe") == [1]
        scrape = daemon.next_poll()
        described = call("describe", GROUPS[0], "--kafka.server", lab.bootstrap)
        wait = "wait", "done", "--kafka.server", lab.bootstrap
        elsewhere, everywhere = call(*wait, "--at=spread:0:10"), call(*wait, "--timeout=2s")
        node.start()
        daemon.scrape_until(is_whole)
    assert_all_but_the_third_node(scrape, GROUPS)
    assert scrape.by("partition", "kafka_topic_partition_leader", topic="spread") == {"0": 1, "1": 2}
    assert scrape.value("kafka_brokers") == 2
    assert [GROUPS[0], "spread", "2", "1", "-", "-"] in [row[:6] for row in rows(described.stdout, GROUPS[0])]
    assert (elsewhere.returncode, everywhere.returncode) == (0, 3)
    assert "partition spread:2 could not be read" in everywhere.stderr


def assert_the_rest_is_published(daemon, lost_groups):
    assert lost_groups
    scrapes = [daemon.next_poll()]
    for _ in range(2):
        scrapes.append(daemon.scrape_until(lambda scrape: scrape.polls > scrapes[-1].polls))
    for scrape in scrapes:
        assert_all_but_the_third_node(scrape, set(GROUPS) - lost_groups)
        assert scrape.value("lagexporter_groups", result="failed") == len(lost_groups)
    # Two stages that each waited out the timeout would make a poll take twice that.
    durations = [scrape.value("lagexporter_poll_duration_seconds") for scrape in scrapes]
    assert max(durations) < 2 * TIMEOUT, durations


def test_with_a_frozen_broker_the_rest_is_published(cluster, daemon):
    node = cluster.nodes[2]
    health.elect_preferred_leaders(cluster)
    lost_groups = coordinated_by(cluster, node)
    node.freeze()
    try:
        assert_the_rest_is_published(daemon, lost_groups)
    finally:
        node.thaw()
    daemon.scrape_until(is_whole)


def test_with_a_killed_broker_the_rest_is_published(cluster, daemon):
    """The last test of this cluster."""
    node = cluster.nodes[2]
    health.elect_preferred_leaders(cluster)
    lost_groups = coordinated_by(cluster, node)
    node.kill()
    assert_the_rest_is_published(daemon, lost_groups)
