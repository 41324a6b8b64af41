"""A broker that has just become a group's coordinator gives the commit before the last, until its followers fetch."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lagexporter.lab import Lab
from tests.faults import health
from tests.faults.workers import kill_as_coordinator_moves
from tests.support.kafka import commit, create_topic

COMMIT = "kafka_consumergroup_current_offset"
SLOW_FOLLOWERS = {"replica.fetch.wait.max.ms": 6000, "offsets.topic.num.partitions": 1}


@pytest.mark.cluster
@pytest.mark.parametrize("worker", ["kept", "lost"])
def test_a_commit_does_not_go_back_when_its_coordinator_changes(exporter, worker):
    with Lab(3, properties=SLOW_FOLLOWERS) as lab:
        create_topic(lab, "__consumer_offsets", replicas=[[1, 2, 3]])
        create_topic(lab, "keeps-node-3-in-a-long-fetch", replicas=[[2, 3]])
        topic = create_topic(lab, ends=[10], replicas=[[2]])
        commit(lab, "g", topic, 3)
        health.in_sync(lab)
        daemon = exporter("--kafka.server", lab.nodes[1].address, interval="100ms")
        daemon.scrape_until(lambda scrape: scrape.value(COMMIT) == 3)
        commit(lab, "g", topic, 7)
        daemon.scrape_until(lambda scrape: scrape.value(COMMIT) == 7)

        seen = set()

        def moved(scrape):
            seen.add(scrape.value(COMMIT))
            leader = scrape.value("kafka_topic_partition_leader", topic="__consumer_offsets")
            return leader == 2 and scrape.value(COMMIT) == 7

        with ThreadPoolExecutor() as pool:
            if worker == "kept":
                moving = pool.submit(lab.nodes[0].stop)
            else:
                moving = pool.submit(kill_as_coordinator_moves, [daemon], lab, "g")
            daemon.scrape_until(moved)
            moving.result()

    assert seen <= {7, None}
