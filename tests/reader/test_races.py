"""Kafka changes while a poll reads it. The order of the reads must not make that look like a fault."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import TopicPartition

from lagexporter.lab import clients
from tests.support.kafka import admin, commit, create_topic, delete_topic, topics, unique
from tests.support.waiting import until

G = "kafka_consumergroup_"
FAST = {"interval": "10ms"}


@contextlib.contextmanager
def fast_consumer(lab, group, topic, after_commit=lambda offset: None):
    """Every 10 ms: 50 records, then a commit of the very end."""
    commit(lab, group, topic, 0)
    stopping = threading.Event()

    def work():
        producer, consumer, end = clients.producer(lab.bootstrap), clients.consumer(lab.bootstrap, group), 0
        with contextlib.closing(consumer):
            while not stopping.wait(0.01):
                for _ in range(50):
                    producer.produce(topic, b"fast")
                assert producer.flush(90) == 0
                end += 50
                clients.commit_with(consumer, topic, {0: end})
                after_commit(end)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            yield
        finally:
            stopping.set()
        running.result()


def moving_polls(daemon, count):
    """Scrapes of that many polls, each of which found another commit."""
    scrapes = {}

    def enough():
        scrape = daemon.scrape()
        if position := scrape.value(G + "current_offset"):
            scrapes[position] = scrape
        return len(scrapes) >= count

    until(enough, timeout=400, every=0.01)
    return scrapes.values()


def test_a_fast_consumer_never_seems_ahead_of_the_log(lab, watch, group):
    topic = create_topic(lab)
    with fast_consumer(lab, group, topic):
        scrapes = moving_polls(watch(group, topic, **FAST), 200)
    for scrape in scrapes:
        behind = scrape.value("kafka_topic_partition_current_offset") - scrape.value(G + "current_offset")
        assert scrape.value(G + "lag") == behind >= 0
        assert scrape.value(G + "ahead_offsets") == 0


def test_a_consumer_that_deletes_what_it_has_committed_loses_nothing(lab, watch, group):
    topic = create_topic(lab)
    with admin(lab) as client:

        def purge(offset):
            for future in client.delete_records([TopicPartition(topic, 0, offset)]).values():
                future.result()

        with fast_consumer(lab, group, topic, purge):
            scrapes = moving_polls(watch(group, topic, **FAST), 100)
    assert {scrape.value(G + "lost_offsets") for scrape in scrapes} == {0}
    assert len({scrape.value("kafka_topic_partition_oldest_offset") for scrape in scrapes}) > 50


def test_a_deleted_topic_goes_and_is_not_created_again(lab, watch, group):
    bait = unique("auto-created")
    clients.producer(lab.bootstrap, {"allow.auto.create.topics": True}).list_topics(bait, timeout=60)
    until(lambda: bait in topics(lab))  # so this broker does create what it is asked about

    stem = unique("topic")
    kept, doomed = (create_topic(lab, f"{stem}-{end}", ends=[5]) for end in ("kept", "doomed"))
    for topic in kept, doomed:
        commit(lab, group, topic, 2)
    daemon = watch(group, stem, **FAST)
    assert daemon.next_poll().by("topic", G + "lag") == {kept: 3, doomed: 3}

    delete_topic(lab, doomed)
    later = daemon.scrape().polls + 20
    scrape = daemon.scrape_until(lambda scrape: scrape.polls >= later)
    assert not scrape.find(topic=doomed)
    assert scrape.value(G + "total_lag") == 3
    assert scrape.value("lagexporter_poll_complete") == 1
    assert doomed not in topics(lab)
