"""From Kafka to a webhook: the real daemon, Prometheus and Alertmanager, on the files that we ship."""

import contextlib
import itertools
import re

import pytest
import yaml

from deploy.prometheus.generate import THRESHOLDS, plain_rules
from lagexporter.lab import clients
from tests.deploy.alerts.alertmanager import alertmanager
from tests.support import kafka, transactions
from tests.support.background import repeating
from tests.support.exporter import Exporter
from tests.support.prometheus import Prometheus, program, target
from tests.support.waiting import until

pytestmark = pytest.mark.tool

# The rules' own window stays long, so that a slow restart on a busy machine is not an absent exporter.
RULES = plain_rules(THRESHOLDS | {"intervalSeconds": 1, "confirmSeconds": 2}, "https://lag.example")
POLICIES = [
    {"group": r"^payments\.late", "objective": "5s"},
    {"group": "^nightly", "objective": "26h", "alerts": "late"},
    {"group": "^ci", "alerts": "none"},
    {"group": r"^(?P<team>[a-z]+)\."},
    {"group": r"^search\.", "include": "search.yml"},
]
FIVE = list("abcde")

# Receiver, group, and its alerts. search.healthy, nightly.idle and ci.dead have none.
EXPECTED = [
    ("payments", "payments.late", ["firing KafkaConsumerLate on busy"]),
    ("payments", "payments.blocked", ["firing KafkaConsumerStalled on open"]),
    ("platform", "payments.blocked", ["firing KafkaTransactionHanging on open"]),
    ("search", "search.dead", [f"firing KafkaConsumerStopped on {each}" for each in FIVE]),
    ("search", "search.expiring", ["firing KafkaConsumerStopped on brief"]),
    ("search", "search.expiring", ["firing KafkaConsumerRetentionAtRisk on brief"]),
    ("search", "search.dropped", ["firing KafkaConsumerLeftTopic on a"]),
    ("platform", "unclaimed", ["firing KafkaConsumerStalled on a"]),
    ("nobody", "search.abandoned", ["firing KafkaConsumerAbandoned on a"]),
    ("platform", "", ["firing KafkaLagExporterPolicyFileInvalid"]),
]
THEN = [
    ("search", "search.expiring", ["firing KafkaConsumerRecordsLost on brief"]),
    ("platform", "", ["resolved KafkaLagExporterPolicyFileInvalid"]),
    ("platform", "", ["firing KafkaLagExporterReloadFailed"]),
]
AT_LAST = [
    ("platform", "", ["resolved KafkaLagExporterReloadFailed"]),
    ("payments", "payments.late", ["resolved KafkaConsumerLate on busy"]),
    ("search", "payments.late", ["firing KafkaConsumerLate on busy"]),
]


class Scenes:
    """All at once, on one broker. Names in Kafka end in a stem that no other test uses."""

    def __init__(self, lab, stack):
        self.lab, self._stack, self.stem = lab, stack, kafka.unique("")
        for topic in [*FIVE, "busy", "open", "quiet"]:
            kafka.create_topic(lab, topic + self.stem)
        kafka.create_topic(lab, "brief" + self.stem, config={"retention.ms": 25_000})
        self._mortal = [
            self._member("search.dead", *FIVE),
            self._member("search.expiring", "brief"),
            self._member("search.dropped", "a"),
            self._member("nightly.idle", "a"),
            self._member("ci.dead", "a"),
        ]
        self._member("search.dropped", "quiet")
        self._member("payments.blocked", "open")
        self._member("unclaimed", "a")
        self._slow, self._healthy = (
            self._member("payments.late", "busy"),
            self._member("search.healthy", "busy"),
        )
        kafka.commit(lab, "search.abandoned" + self.stem, "a" + self.stem, 0)

    def _member(self, group, *topics):
        names = [each + self.stem for each in topics]
        member = self._stack.enter_context(kafka.Member(self.lab, group + self.stem, *names))
        for name in names:
            member.commit(0, name)
        return member

    def go_wrong(self):
        for member in self._mortal:
            member.leave()
        self._transaction = transactions.begin(self.lab, "open" + self.stem, 5)
        producer, rounds = clients.producer(self.lab.bootstrap), itertools.count(1)

        def one_round():
            # On one thread, so that a busy machine holds up the producer as much as the consumers.
            number = next(rounds)
            for topic in [*FIVE, "brief", "busy", "busy", "busy"]:
                producer.produce(topic + self.stem, b"record")
            producer.flush(60)
            self._healthy.commit(3 * number)
            self._slow.commit(number)

        self._stack.enter_context(repeating(one_round, every=0.3))

    def short(self, name):
        return name.removesuffix(self.stem)

    def told(self, notification):
        def line(alert):
            words = f"{alert['status']} {alert['labels']['alertname']}"
            return f"{words} on {self.short(topic)}" if (topic := alert["labels"].get("topic")) else words

        group = self.short(notification["commonLabels"].get("consumergroup", ""))
        return notification["receiver"], group, sorted(map(line, notification["alerts"]))


def judged(scrape):
    """Whether the exporter has watched for long enough to see every scene for what it is."""
    causes = [each.labels["cause"] for each in scrape.find("kafka_consumergroup_cause")]
    stuck = [each for status in ["stalled", "stopped"] for each in scrape.find(status=status)]
    return len(stuck) == 12 and {"left_topic", "open_transaction"} <= set(causes)


def carries_on(daemon):
    first_poll = daemon.scrape_until(lambda scrape: scrape.value("lagexporter_up"))
    assert first_poll.value("lagexporter_state_restored") == 1
    daemon.scrape_until(judged)


def save(file, policies):
    file.with_suffix(".new").write_text(yaml.safe_dump({"policies": policies}))
    file.with_suffix(".new").replace(file)


def test_each_scene_notifies_its_team_once(lab, tmp_path):
    program("prometheus")
    settings, teams_file = tmp_path / "lagexporter.yml", tmp_path / "search.yml"
    save(settings, POLICIES)
    save(teams_file, [{"objective": "soon"}])
    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(alertmanager(tmp_path))
        scenes = Scenes(lab, stack)
        stem = scenes.stem
        flags = [f"--kafka.server={lab.bootstrap}", f"--group.filter={stem}", f"--topic.filter={stem}"]
        flags += [f"--config.file={settings}", "--status.window=8s"]
        daemon = stack.enter_context(Exporter(tmp_path, *flags, f"--state.file={tmp_path / 'state.json'}"))
        successor = Exporter(tmp_path, *flags, f"--state.from={daemon.url}")
        daemon.scrape_until(
            lambda scrape: len(scrape.find("kafka_consumergroup_last_used_timestamp_seconds")) == 14
        )
        scenes.go_wrong()
        daemon.scrape_until(judged)

        def arrived(expected):
            assert sorted(map(scenes.told, manager.notifications)) == sorted(expected)
            return True

        # Prometheus starts empty, after the groups have died. Its targets have a team of their own.
        old, new = (target(each, team="platform") for each in (daemon, successor))
        prometheus = stack.enter_context(Prometheus(tmp_path, [old, new], RULES, manager.address))
        until(lambda: arrived(EXPECTED))

        # Retention overtakes the dead group. One file is repaired, and the other is broken.
        kafka.delete_records(lab, "brief" + stem, 5)
        save(teams_file, [{"objective": "1d"}])
        save(settings, [*POLICIES, {"objective": "soon"}])
        until(lambda: arrived(EXPECTED + THEN))
        save(settings, POLICIES)

        # A restart, which the rules see.
        daemon.stop()
        until(lambda: prometheus.query("lagexporter:vanished"))
        carries_on(stack.enter_context(daemon))

        # A rolling upgrade: the rules see both processes, and then the old target goes.
        carries_on(stack.enter_context(successor))
        until(lambda: prometheus.query("count(lagexporter_up and lagexporter_up offset 2s) == 2"))
        daemon.stop()
        prometheus.scrape_only([new])

        # The last change is also the proof that nothing from before is still on its way.
        save(settings, [{"group": r"^payments\.late", "labels": {"team": "search"}}, *POLICIES])
        until(lambda: arrived(EXPECTED + THEN + AT_LAST))
        (group,) = prometheus.api("rules")["groups"]
        assert [rule["name"] for rule in group["rules"] if rule["health"] != "ok"] == []
        # KafkaLagExporterRestarting reads this, and takes too long for the scene.
        assert prometheus.query("resets(lagexporter:uptime_seconds[1h]) > 0")

    def text(name, group=""):
        alerts = (alert for each in manager.notifications for alert in each["alerts"])
        return next(
            each["annotations"]["description"].replace(stem, "")
            for each in alerts
            if each["labels"]["alertname"] == name
            and each["labels"].get("consumergroup", "").startswith(group)
        )

    blocked = text("KafkaTransactionHanging")
    assert blocked.startswith('Group "payments.blocked" of team payments on topic open cannot read')
    assert " Lag: 5. Age: at least " in blocked
    assert blocked.endswith(" Offsets held back: 5. https://lag.example/?group=payments.blocked")
    stuck = r'Cause: stuck_partition\. Partition 0 stands at offset 0, owned by "[^"]+" at /127\.'
    assert re.search(stuck, text("KafkaConsumerStalled", "unclaimed"))
    assert " Time left: " in text("KafkaConsumerRetentionAtRisk")
    assert " Offsets deleted unread: 5." in text("KafkaConsumerRecordsLost")
    assert " --delete-offsets." in text("KafkaConsumerLeftTopic")
    assert "search.yml. " in text("KafkaLagExporterPolicyFileInvalid")
