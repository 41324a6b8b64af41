"""Commits that are missing, beyond the end, before the start, or behind an open transaction."""

import pytest
from confluent_kafka import TopicPartition

from lagexporter.lab import clients
from tests.support import wire
from tests.support.exporter import Exporter, Scrape
from tests.support.kafka import Member, commit, create_topic, delete_records, settled, unique
from tests.support.tables import kafka_describe, our_describe, rows
from tests.support.transactions import begin, finish

G = "kafka_consumergroup_"
STEM = unique("commits")


@pytest.fixture(scope="module")
def daemon(lab, tmp_path_factory):
    flags = (
        "--kafka.server",
        lab.bootstrap,
        "--kafka.timeout=30s",
        f"--group.filter={STEM}",
        f"--topic.filter={STEM}",
    )
    with Exporter(tmp_path_factory.mktemp("commits"), *flags) as running:
        yield running


@pytest.fixture
def group():
    """Its topic has the same name."""
    return unique(STEM)


def polled(daemon, group):
    """What the next poll says of this group and its topic."""
    return Scrape(
        "".join(line for line in daemon.next_poll().text.splitlines(keepends=True) if group in line)
    )


def test_a_commit_beyond_the_end_is_no_lag_and_is_counted(lab, daemon, group):
    topic = create_topic(lab, group, ends=[10])
    commit(lab, group, topic, 1000)
    scrape = polled(daemon, group)
    assert scrape.value(G + "current_offset") == 1000
    assert scrape.value(G + "lag") == scrape.value(G + "lag_sum") == scrape.value(G + "total_lag") == 0
    assert scrape.value(G + "ahead_offsets") == 990
    assert scrape.by("status", G + "status") == {"ahead": 1}


def test_a_partition_without_a_commit_has_no_lag_series(lab, daemon, group):
    topic = create_topic(lab, group, ends=[100, 100, 100])
    commit(lab, group, topic, [40, None, 90])
    scrape = polled(daemon, group)
    assert scrape.by("partition", G + "lag") == {"0": 60, "2": 10}
    assert scrape.by("partition", G + "current_offset") == {"0": 40, "2": 90}
    assert scrape.value(G + "lag_sum") == scrape.value(G + "total_lag") == 70
    assert scrape.value(G + "current_offset_sum") == 130
    assert scrape.value(G + "uncommitted_partitions") == 1
    assert scrape.value(G + "uncommitted_backlog") == 100


def test_a_member_that_has_never_committed(lab, daemon, group):
    topic = create_topic(lab, group, ends=[200])
    with Member(lab, group, topic) as member:
        settled([member], 1)
        scrape = polled(daemon, group)
        ours, theirs = rows(our_describe(lab, group), group), rows(kafka_describe(lab, group), group)
    for family in "lag", "lag_sum", "total_lag", "current_offset", "current_offset_sum", "lag_seconds":
        assert not scrape.find(G + family)
    assert scrape.value(G + "members") == 1
    assert scrape.value(G + "uncommitted_backlog") == 200
    assert ours == theirs
    assert [cells[3:6] for cells in ours] == [["-", "200", "-"]]


def test_records_deleted_before_they_were_read(lab, daemon, group):
    topic = create_topic(lab, group, ends=[100])
    commit(lab, group, topic, 10)
    delete_records(lab, topic, before=60)
    scrape = polled(daemon, group)
    assert scrape.value(G + "lag") == 90
    assert scrape.value(G + "lost_offsets") == 50
    assert scrape.value("kafka_topic_partition_oldest_offset") == 60
    assert rows(our_describe(lab, group), group) == rows(kafka_describe(lab, group), group)


def test_a_negative_commit_is_no_commit(lab, daemon, group):
    topic = create_topic(lab, group, ends=[10, 10])
    commit(lab, group, topic, {1: 4})
    wire.commit(lab.nodes[0], group, topic, -5)
    scrape = polled(daemon, group)
    assert scrape.by("partition", G + "lag") == {"1": 6}
    assert scrape.by("partition", G + "current_offset") == {"1": 4}


def test_commits_made_without_joining(lab, daemon, group):
    topic = create_topic(lab, group, ends=[10])
    flink = clients.consumer(lab.bootstrap, group)
    try:
        flink.assign([TopicPartition(topic, 0, 0)])
        assert len(flink.consume(7, timeout=90)) == 7
        clients.commit_with(flink, topic, {0: 7})
        scrape = polled(daemon, group)
    finally:
        flink.close()
    assert scrape.value(G + "lag") == scrape.value(G + "total_lag") == 3
    assert scrape.value(G + "members") == 0
    assert scrape.value(G + "info", type="simple", state="Empty") == 1


def test_an_open_transaction_is_lag_unless_reading_committed(lab, daemon, watch, group):
    topic = create_topic(lab, group, ends=[5])
    commit(lab, group, topic, 5)
    producer = begin(lab, topic, 20)

    committed = watch(group, topic, "--kafka.isolation-level=read_committed")
    assert polled(daemon, group).value(G + "lag") == 20
    scrape = committed.next_poll()
    assert scrape.value(G + "lag") == 0
    assert scrape.value("kafka_topic_partition_current_offset") == 25

    finish(lab, topic, producer)
    committed.scrape_until(lambda scrape: scrape.value(G + "lag") == 21)  # with the marker
