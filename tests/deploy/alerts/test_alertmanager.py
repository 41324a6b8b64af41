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
    symptoms = ["LagRising", "BacklogOld", "NeverCommits", "RetentionAtRisk", "RecordsLost"]
    inhibited = [
        *(alert(f"Consumer{each}", group) for each in symptoms for group in ["dead", "stuck"]),
        *(alert(f"Consumer{each}", "late") for each in ["LagRising", "Stalled", "NeverCommits"]),
        alert("ConsumerStopped", "late and dead"),
        alert("ConsumerRecordsLost", "late and dead"),
        alert("LagExporterIncomplete", "exporter"),
    ]
    heard = [
        alert("ConsumerStopped", "dead"),
        alert("ConsumerStalled", "stuck"),
        alert("TransactionHanging", "stuck"),
        *(alert("ConsumerLate", group) for group in ["late", "late and dead", "batch"]),
        alert("ConsumerRecordsLost", "batch"),
        *(
            alert("ConsumerRecordsLost", "dead", **{label: "other"})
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
