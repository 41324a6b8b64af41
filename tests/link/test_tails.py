"""The tail reader on real Kafka: what a log can hold, what a fetch costs, and what it must not hold up."""

import os

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import NewPartitions

from lagexporter.lab import clients
from lagexporter.model.questions import ReadTails
from lagexporter.model.reading import TailQuery
from lagexporter.worker.supervisor import Worker
from tests.support.kafka import change, commit, create_topic, delete_records, delete_topic, produce, unique
from tests.support.quotas import set_quota
from tests.support.relay import FETCH, OFFSET_FETCH
from tests.support.relayed import after_polls, errors, through
from tests.support.secure import sasl
from tests.support.transactions import begin, finish, transact
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

CODECS = "none", "gzip", "snappy", "lz4", "zstd"
COMPACTED = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}


@pytest.fixture
def read(connector, relay):
    """Gives, by position: how far it is clear and whether a record lies there, or else why it failed."""
    connection = connector(*sasl("scram-sha256"), server=relay.address).connection()

    def ask(topic, positions, end, *, budget=60, partition=0):
        queries = [TailQuery(topic, partition, position, end) for position in positions]
        with worker.session(connection, 60) as session:
            found = session.ask(ReadTails({1: queries}, {1: relay.address}, budget, {topic}, "any"))
        answers = {
            answer.query.position: (answer.clear_until, answer.found_record) for answer in found.answers
        }
        return answers | {query.position: reason for query, reason in found.failures.items()}

    with Worker() as worker:  # A shared one would keep its consumer, which connects to later tests' relays.
        yield ask


def write_batch(lab, topic, keys, codec):
    """One batch, from a producer of its own."""
    writer = clients.producer(lab.bootstrap, {"compression.type": codec, "linger.ms": 60_000})
    clients.retried(lambda: writer.list_topics(topic, timeout=10), "find the topic")
    for key in keys:
        writer.produce(topic, bytes(200), key=key, partition=0)
    assert writer.flush(60) == 0


def write_noise(writer, topic, count, size):
    for _ in range(count):
        writer.produce(topic, os.urandom(size), partition=0)
    assert writer.flush(60) == 0


@pytest.mark.parametrize("codec", CODECS)
def test_what_compaction_leaves_of_a_batch(cluster, read, codec):
    topic = create_topic(cluster, config=COMPACTED)
    write_batch(cluster, topic, "abcde", codec)  # 0 to 4. It loses its first, its middle and its last record.
    write_batch(cluster, topic, "fg", codec)  # 5 and 6. It stays, empty, as its producer's last.
    write_batch(cluster, topic, "acefg", codec)  # 7 to 11
    write_batch(cluster, topic, "z", codec)  # 12. The cleaner leaves the newest segment alone.
    until(lambda: read(topic, [6], 13) == {6: (7, True)})

    firsts = [1, 1, 3, 3, 7, 7, 7, 7, 8]
    assert read(topic, range(9), 13) == {position: (first, True) for position, first in enumerate(firsts)}


@pytest.mark.parametrize("codec", CODECS)
def test_aborted_batches_between_committed_ones_of_the_same_producer(cluster, read, codec):
    topic = create_topic(cluster, config={"compression.type": codec.replace("none", "uncompressed")})
    writer = begin(cluster, topic, 3)
    finish(cluster, topic, writer, abort=True)  # 0 to 2, and a marker
    for abort in False, True:  # 4 to 6 and a marker, and then 8 to 10 and a marker
        writer.begin_transaction()
        write_noise(writer, topic, 3, 10)
        finish(cluster, topic, writer, abort=abort)

    assert read(topic, range(12), 12) == {
        position: (max(position, 4), True) if position <= 6 else (12, False) for position in range(12)
    }


def test_an_open_transaction_ends_the_proof_wherever_the_position_lies(cluster, read):
    topic = create_topic(cluster)
    transact(cluster, topic, 2, abort=True)
    writer = begin(cluster, topic, 3)

    assert read(topic, [1, 3, 4], 6) == {1: (3, False), 3: (3, False), 4: (4, False)}
    finish(cluster, topic, writer)
    assert read(topic, [1, 3, 4], 7) == {1: (3, True), 3: (3, True), 4: (4, True)}


def test_one_long_aborted_transaction_is_passed_in_steps(cluster, relay, read):
    topic = create_topic(cluster)
    writer = begin(cluster, topic, 0)
    for _ in range(15):
        write_noise(writer, topic, 100, 400)
    finish(cluster, topic, writer, abort=True)
    produce(cluster, topic)
    relay.round_trip = 0.05

    steps = [(0, False)]
    while not steps[-1][1]:
        position = steps[-1][0]
        steps.append(read(topic, [position], 1502, budget=0.01)[position])
        assert steps[-1] > (position, False)

    assert steps[-1] == (1501, True)
    assert 0 < steps[1][0] < 1500


def test_a_far_end_costs_little_when_a_record_comes_first(cluster, relay, read):
    topic, writer = create_topic(cluster), clients.producer(cluster.bootstrap, {"batch.size": 16384})
    write_noise(writer, topic, 5000, 1000)
    relay.round_trip = 0.05

    assert read(topic, [10], 5000) == {10: (10, True)}
    assert sum(len(each.answer) for each in relay.of(FETCH)) < 100_000


def test_a_kept_consumer_follows_what_becomes_of_a_topic(cluster, read):
    topic = create_topic(cluster, ends=[3])
    delete_records(cluster, topic, 2)
    assert read(topic, [0, 2], 3) == {0: "auto_offset_reset", 2: (2, True)}

    delete_topic(cluster, topic)
    create_topic(cluster, topic)
    transact(cluster, topic, 3, abort=True)
    until(lambda: read(topic, [2], 4) == {2: (4, False)})

    wider = [NewPartitions(topic, 2)]
    change(cluster, lambda client: client.create_partitions(wider), done_if=KafkaError.INVALID_PARTITIONS)
    produce(cluster, topic, partition=1)
    until(lambda: read(topic, [0], 1, partition=1) == {0: (0, True)})


def test_a_byte_quota_on_a_large_record_holds_up_no_poll(cluster, relay, exporter):
    """The broker stops reading the fetch's connection for over a minute. Polls go on, and open no other."""
    group, topic = unique(), create_topic(cluster)
    write_noise(clients.producer(cluster.bootstrap), topic, 1, 900_000)
    commit(cluster, group, topic, 0)
    set_quota(cluster, group, "consumer_byte_rate", 10_000.0)
    daemon = exporter(*through(relay, groups=group, topics=topic), f"--kafka.property=client.id={group}")
    daemon.scrape_until(lambda scrape: ("tails", "throttled") in errors(scrape))
    opened, commits_read = relay.connections, len(relay.of(OFFSET_FETCH))

    scrape = after_polls(daemon, 5)

    assert len(relay.of(OFFSET_FETCH)) >= commits_read + 4
    assert [bool(each.answer) for each in relay.of(FETCH)] in ([True], [True, False]), (
        "the throttle has ended"
    )
    assert (scrape.value("lagexporter_poll_complete"), scrape.value("kafka_consumergroup_lag")) == (1, 1)
    assert errors(scrape).keys() == {("tails", "throttled")}
    assert relay.connections == opened
