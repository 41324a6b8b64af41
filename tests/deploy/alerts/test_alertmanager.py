"""The Alertmanager file, on made-up alerts. test_notifications.py has it behind the real rules."""

import re
import subprocess

import pytest
import yaml

from deploy.prometheus.generate import ALERTS, THRESHOLDS
from tests.deploy.alerts.alertmanager import FILE, alertmanager
from tests.support.tools import require
from tests.support.waiting import until

pytestmark = pytest.mark.tool

SEVERITY = {each.name: each.severity for each in ALERTS}


def alert(name, group, **labels):
    subject = {"job": "lag", "kafka_cluster": "east", "team": "search", "consumergroup": group, "topic": "a"}
    return {"alertname": f"Kafka{name}", "severity": SEVERITY[f"Kafka{name}"], **subject, **labels}


def test_amtool_accepts_the_file():
    subprocess.run([require("amtool"), "check-config", FILE], check=True)


def test_it_names_only_our_alerts_and_waits_for_the_next_evaluation():
    text = FILE.read_text()
    for stem, endings in re.findall(r'"(Kafka\w+)(?:\((.+)\))?"', text):
        assert {stem + each for each in endings.split("|")} <= set(SEVERITY)
    assert int(yaml.safe_load(text)["route"]["group_wait"].removesuffix("s")) > THRESHOLDS["intervalSeconds"]


def test_what_is_inhibited(tmp_path):
    symptoms = ["LagRising", "BacklogOld", "NeverCommits"]
    inhibited = [
        *(alert(f"Consumer{each}", group) for each in symptoms for group in ["dead", "stuck"]),
        *(alert(f"Consumer{each}", "late") for each in ["LagRising", "Stalled", "NeverCommits", "LeftTopic"]),
        alert("ConsumerStopped", "late and dead"),
        alert("LagExporterIncomplete", "exporter"),
    ]
    heard = [
        alert("ConsumerStopped", "dead"),
        alert("ConsumerStalled", "stuck"),
        alert("TransactionHanging", "stuck"),
        *(alert("ConsumerLate", group) for group in ["late", "late and dead", "batch"]),
        *(
            alert(f"Consumer{each}", group)
            for each in ["RetentionAtRisk", "RecordsLost"]
            for group in ["dead", "stuck", "late and dead", "batch"]
        ),
        *(
            alert("ConsumerBacklogOld", "dead", **{label: "other"})
            for label in ["topic", "kafka_cluster", "team"]
        ),
        alert("ConsumerLate", "demoted", severity="warning"),
        alert("ConsumerStopped", "demoted"),
        alert("LagExporterDown", "exporter"),
        alert("LagExporterIncomplete", "exporter", shard="1"),
    ]

    def in_order(alerts):
        return sorted(sorted(each.items()) for each in alerts)

    with alertmanager(tmp_path) as running:
        running.post(heard + inhibited)

        def settled():
            assert list(map(in_order, running.inhibited_and_not())) == [in_order(inhibited), in_order(heard)]
            return True

        until(settled, timeout=30)


def test_a_risk_a_loss_and_each_trouble_of_the_exporter_are_sent_on_their_own(tmp_path):
    """A pager would fold them into the stall's incident, which somebody may have acknowledged long ago."""
    owners = {"search": "search", "payments": "payments", "a team without a route": "platform"}
    names = ["ConsumerStopped", "ConsumerRetentionAtRisk", "ConsumerRecordsLost"]
    alerts = [
        alert(name, "dead", team=team, topic=topic) for name in names for team in owners for topic in "ab"
    ]
    expected = {(receiver, f"Kafka{name}") for name in names for receiver in owners.values()}
    own = [each for each in ALERTS if each.name.endswith(("Denied", "Vanished", "Restarting"))]
    alerts += [{"alertname": each.name, "severity": each.severity, "team": "search"} for each in own]
    expected |= {("platform", each.name) for each in own}

    with alertmanager(tmp_path) as running:
        running.post(alerts)

        def sent():
            told = [
                (each["receiver"], each["commonLabels"].get("alertname")) for each in running.notifications
            ]
            assert set(told) == expected
            return running.notifications

        assert len({(each["receiver"], each["groupKey"]) for each in until(sent, timeout=60)}) == len(
            expected
        )
