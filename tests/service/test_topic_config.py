"""kafka_exporter's --topic.config."""

from lagexporter.model.reading import Reading, TopicFacts
from lagexporter.model.selection import Shard
from lagexporter.service.topic_settings import TopicSettings
from tests.support.kafka import create_topic, unique
from tests.support.secure import sasl


def test_numbers_and_other_values_of_every_topic_that_the_filters_keep(lab, exporter):
    name = unique()
    own = create_topic(lab, f"{name}-own", config={"retention.ms": 1234, "cleanup.policy": "compact,delete"})
    usual = create_topic(lab, f"{name}-usual")
    daemon = exporter(
        *(f"--kafka.server={lab.bootstrap}", f"--topic.filter={name}", f"--group.filter={name}"),
        "--topic.config=retention.ms, cleanup.policy,retention.ms",
        "--topic.config=min.cleanable.dirty.ratio,no.such.setting,leader.replication.throttled.replicas",
        "--kafka.labels=value=ours",
    )

    scrape = daemon.scrape_until(lambda scrape: len(scrape.by("topic", "kafka_topic_config_info")) == 2)

    assert {(s.labels["topic"], s.labels["config"]): s.value for s in scrape.find("kafka_topic_config")} == {
        (own, "retention.ms"): 1234,
        (own, "min.cleanable.dirty.ratio"): 0.5,
        (usual, "retention.ms"): 604_800_000,
        (usual, "min.cleanable.dirty.ratio"): 0.5,
    }
    others = scrape.find("kafka_topic_config_info", config="cleanup.policy", exported_value="ours")
    assert {s.labels["topic"]: (s.labels["value"], s.value) for s in others} == {
        own: ("compact,delete", 1),
        usual: ("delete", 1),
    }


def test_without_the_right_they_are_absent_and_the_poll_is_complete(broker, exporter):
    daemon = exporter(f"--kafka.server={broker.address('SASL')}", *sasl(), "--topic.config=retention.ms")

    scrape = daemon.scrape_until(lambda scrape: scrape.value("lagexporter_poll_complete") == 1)

    assert scrape.value("kafka_topic_partitions", topic="orders") == 2
    assert scrape.find("kafka_topic_config") == []


def test_a_value_serves_for_a_minute_and_never_stands_in_for_a_failed_read():
    settings = TopicSettings(["a"])

    def at(now, value):
        facts = TopicFacts({}, {"t": None}, {}, {"t": {"a": value}}) if value else TopicFacts({}, {})
        reading = Reading(reached=True, topics={"t": None}, ends_read=(now, now))
        return settings.of(reading, Shard(), lambda _: facts).get("t", {}).get("a")

    assert [at(0, "1"), at(59, "2"), at(61, "3"), at(122, None), at(123, "4")] == ["1", "1", "3", None, "4"]
