"""Look-ups by time on real tiered storage: Kafka's own LocalTieredStorage, which keeps segments in a folder."""

import os
import time

import pytest

from lagexporter.lab import clients
from lagexporter.lab.download import KAFKA_VERSION, jars
from tests.support.exporter import call
from tests.support.kafka import commit, create_topic
from tests.support.relay import FETCH, LIST_OFFSETS
from tests.support.relayed import after_polls, relayed_lab, through
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

PARTITIONS = 48
HOUR = 3600
AGE = "kafka_consumergroup_lag_seconds"
LOOK_UPS, FAILED = "lagexporter_timestamp_lookups_total", "lagexporter_timestamp_lookup_errors_total"
TIERED = {"remote.storage.enable": "true", "local.retention.ms": 1, "file.delete.delay.ms": 0}


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    return tmp_path_factory.mktemp("remote")


@pytest.fixture(scope="module")
def cluster(remote):
    plugin = f"org.apache.kafka:kafka-storage:jar:test-fixtures:{KAFKA_VERSION}"
    (jar,) = jars(f"tiered-storage-{KAFKA_VERSION}", (plugin,)).glob("kafka-storage-*test-fixtures.jar")
    settings = {
        "remote.log.storage.system.enable": "true",
        "remote.log.storage.manager.class.name": "org.apache.kafka.server.log.remote.storage.LocalTieredStorage",
        "remote.log.storage.manager.class.path": jar,
        "rsm.config.dir": remote,
        "remote.log.metadata.manager.listener.name": "INTERNAL",
        "rlmm.config.remote.log.metadata.topic.replication.factor": 1,
        "rlmm.config.remote.log.metadata.topic.min.isr": 1,
        "rlmm.config.remote.log.metadata.topic.num.partitions": 1,
        "remote.log.manager.task.interval.ms": 500,
        "log.retention.check.interval.ms": 500,
        "log.initial.task.delay.ms": 0,
        # The broker itself then rejects what goes beyond the exporter's promise.
        "remote.log.reader.threads": 1,
        "remote.log.reader.max.pending.tasks": 32,
    }
    with relayed_lab(settings) as lab:
        backlog(lab, "tiered", PARTITIONS, TIERED)
        backlog(lab, "lost", 2, TIERED)
        backlog(lab, "local", PARTITIONS, {})
        backlog(lab, "hung", PARTITIONS, TIERED)
        until(lambda: not any(first_segments(lab, name) for name in ("tiered", "lost", "hung")))
        yield lab


def backlog(lab, name, partitions, config):
    """A topic, and a group of that name whose oldest unread records are two hours old."""
    create_topic(lab, name, partitions, config=config)
    writer = clients.producer(lab.bootstrap)
    for partition in range(partitions):
        for hours in (3, 2, 1):
            writer.produce(name, b"", partition=partition, timestamp=int((time.time() - hours * HOUR) * 1000))
    assert writer.flush(60) == 0
    commit(lab, name, name, [1] * partitions)


def first_segments(lab, topic):
    """Those that are still on the broker's own disk."""
    return list(lab.nodes[0].data_folder.glob(f"{topic}-*/{0:020}.log"))


def start(exporter, relay, name, *flags):
    return exporter(*through(relay, groups=f"^{name}$", topics=f"^{name}$"), *flags)


def look_ups_in(exchange):
    if exchange.key != LIST_OFFSETS:
        return 0
    return sum(each.timestamp >= 0 for topic in exchange.request().topics for each in topic.partitions)


def most_in_flight(relay):
    sizes = [(each, size) for each in relay.of(LIST_OFFSETS) if (size := look_ups_in(each))]
    return max(
        sum(size for each, size in sizes if each.asked <= new.asked < each.answered) for new, _ in sizes
    )


def has_the_age(scrape):
    return 1.9 * HOUR < (scrape.value(AGE) or 0) < 2.2 * HOUR


def test_a_poll_and_a_probe_together_keep_within_32(cluster, relay, exporter):
    relay.round_trip = 0.05
    daemon = start(exporter, relay, "tiered")
    assert daemon.get("/probe/offset?group=tiered&max_lag_seconds=135m&timeout=60s").status == 200
    scrape = daemon.scrape_until(has_the_age)
    assert scrape.value(LOOK_UPS) >= PARTITIONS
    assert most_in_flight(relay) <= 32
    assert scrape.value(FAILED) == 0, cluster.nodes[0].log()[-20_000:]


def test_a_topic_known_to_be_untiered_is_asked_all_at_once(relay, exporter):
    start(exporter, relay, "local").scrape_until(has_the_age)
    assert most_in_flight(relay) == PARTITIONS


def test_failures_are_counted_and_the_topic_is_left_alone(relay, exporter, remote):
    for segment in remote.glob("**/lost-*/*.log"):
        segment.unlink()
    daemon = start(exporter, relay, "lost")
    failed = daemon.scrape_until(lambda scrape: scrape.value(FAILED))

    later = after_polls(daemon, 3)

    assert later.value(LOOK_UPS) == failed.value(LOOK_UPS) == sum(map(look_ups_in, relay.exchanges))
    assert (later.value("lagexporter_poll_complete"), later.value("kafka_consumergroup_total_lag")) == (1, 4)


def test_an_answer_that_comes_after_the_poll_does_not_end_the_search(relay, exporter):
    relay.holds = look_ups_in
    daemon = start(exporter, relay, "tiered", "--lag.search-budget=500ms", "--kafka.timeout=60s")
    daemon.scrape_until(lambda scrape: scrape.value(LOOK_UPS))

    relay.holds = lambda _: False

    assert daemon.scrape_until(has_the_age).value(FAILED) == 0


def test_look_ups_that_hang_are_counted_and_not_piled_up(relay, exporter):
    """They block their connection, so the next poll makes a new one. The broker is still at work on them."""
    relay.holds = look_ups_in
    daemon = start(exporter, relay, "tiered", "--lag.search-budget=200ms", "--kafka.timeout=2s")
    daemon.scrape_until(lambda scrape: scrape.value(FAILED))

    scrape = after_polls(daemon, 3)

    assert most_in_flight(relay) <= 32
    assert scrape.value(FAILED) == scrape.value(LOOK_UPS)
    assert scrape.value("kafka_consumergroup_total_lag") == 2 * PARTITIONS


def test_tails_that_the_broker_gave_up_on_are_not_asked_again_at_once(relay, remote):
    """Its reads stay in line after it has answered. This test is last: it blocks the one remote reader for good."""
    for segment in remote.glob("**/hung-*/*.log"):
        segment.unlink()
        os.mkfifo(segment)

    ended = call("wait", "hung", "--timeout=0", *through(relay, groups="^hung$", topics="^hung$"))

    fetched = [len(topic.partitions) for each in relay.of(FETCH) for topic in each.request().topics]
    assert 0 < sum(fetched) <= 16
    assert ended.returncode == 3
    assert "could not be read" in ended.stderr
