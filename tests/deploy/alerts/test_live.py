"""Real Kafka, the real daemon and a real Prometheus."""

import contextlib
import itertools

import pytest

from deploy.prometheus.generate import THRESHOLDS, plain_rules
from lagexporter.lab import clients
from lagexporter.lab.scenes import join
from tests.support import kafka
from tests.support.background import repeating
from tests.support.prometheus import Prometheus, promtool, target
from tests.support.waiting import until

pytestmark = pytest.mark.tool

ODD_NAMES = [
    'say "hi"',
    "back\\slash\\n",
    "line\nbreak",
    "{a=1},b} 7",
    "größe ✓",
    "<script>alert(1)</script>",
]
SHORT = THRESHOLDS | {
    "intervalSeconds": 1,
    "windowSeconds": 6,
    "confirmSeconds": 1,
    "risingMinLag": 50,
    "risingMinAgeSeconds": 4,
}


def watching(exporter, lab, stem, *flags):
    return exporter(
        f"--kafka.server={lab.bootstrap}", f"--group.filter=^{stem}", f"--topic.filter=^{stem}", *flags
    )


def test_prometheus_answers_with_the_total_of_lab_2_and_keeps_odd_names(lab, exporter, tmp_path):
    stem = kafka.unique("scraped")
    topic = kafka.create_topic(lab, stem, ends=[0, 1, 3, 0, 1, 2])
    groups = [f"{stem} {name}" for name in ["billing", *ODD_NAMES]]
    for group in groups:
        kafka.commit(lab, group, topic, [0, 1, 3, 0, 0, 0])

    with Prometheus(tmp_path, [target(watching(exporter, lab, stem))]) as prometheus:

        def answers():
            for query in [
                "sum by (consumergroup) (kafka_consumergroup_lag)",
                "kafka_consumergroup_total_lag",
            ]:
                assert prometheus.by("consumergroup", query) == dict.fromkeys(groups, 3)
            return True

        until(answers)


def test_promtool_objects_only_to_two_names_of_kafka_exporter(lab, exporter):
    stem = kafka.unique("linted")
    topic = kafka.create_topic(lab, stem, ends=[5, 5])
    with kafka.Member(lab, stem, topic) as member:
        member.commit([2, None])
        scrape = watching(exporter, lab, stem, "--metrics.owners").scrape_until(
            lambda scrape: (
                scrape.find("kafka_consumergroup_partition_owner")
                and scrape.find("kafka_consumergroup_retention_left_seconds")
            )
        )

    findings = promtool("check", "metrics", stdin=scrape.text).stdout.splitlines()
    assert sorted(findings) == [
        f'kafka_consumergroup_{name}_sum non-histogram and non-summary metrics should not have "_sum" suffix'
        for name in ["current_offset", "lag"]
    ]


def test_a_slowed_consumer_fires_the_rising_lag_alert_and_no_healthy_one_does(lab, exporter, tmp_path):
    stem = kafka.unique("rising")
    topic = kafka.create_topic(lab, stem)
    pace = {"prompt": 1000, "saw-tooth": 1000, "slowed": 1000}  # records a round, of 20 that arrive
    rounds = itertools.count()

    with contextlib.ExitStack() as stack:
        producer = clients.producer(lab.bootstrap)
        consumers = {}
        for name in pace:
            consumers[name] = clients.consumer(lab.bootstrap, f"{stem}-{name}")
            stack.callback(consumers[name].close)
            join(consumers[name], topic)
        positions = dict.fromkeys(pace, 0)

        def one_round():
            # On one thread, so that a busy machine holds up the producer as much as the consumers.
            number = next(rounds)
            for _ in range(20):
                producer.produce(topic, b"record")
            producer.flush(60)
            for name, consumer in consumers.items():
                positions[name] += len(consumer.consume(pace[name], 0.03))
                if name != "saw-tooth" or number % 10 == 0:
                    clients.commit_with(consumer, topic, {0: positions[name]})

        stack.enter_context(repeating(one_round, every=0.05))
        replicas = [watching(exporter, lab, stem, "--metrics.detail=topic") for _ in range(2)]
        prometheus = stack.enter_context(
            Prometheus(tmp_path, list(map(target, replicas)), plain_rules(SHORT))
        )

        def fired():
            alerts = prometheus.query('last_over_time(ALERTS{alertstate="firing", consumergroup!=""}[1h])')
            return [each["metric"] for each in alerts]

        until(lambda: len(prometheus.query("lagexporter_topic:lag offset 6s")) == len(pace))
        assert not fired()
        pace["slowed"] = 4

        assert until(fired, timeout=240) == [
            {
                "__name__": "ALERTS",
                "alertname": "KafkaConsumerLagRising",
                "alertstate": "firing",
                "severity": "critical",
                "job": "lagexporter",
                "consumergroup": f"{stem}-slowed",
                "topic": topic,
            }
        ]
        (group,) = prometheus.api("rules")["groups"]
        assert [rule["name"] for rule in group["rules"] if rule["health"] != "ok"] == []
