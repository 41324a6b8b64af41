"""What an alert says."""

import pytest

from deploy.prometheus.generate import plain_rules
from tests.deploy.alerts import consumers
from tests.deploy.alerts.stories import FAILED, Exporter, Fires, altered, during, tell

pytestmark = pytest.mark.tool

STALLED = "has a member that owns a partition with backlog, and its commit does not move."


def says(name, minute, labels, summary, description, severity="critical", **more):
    subject = {"job": "lagexporter", "consumergroup": "billing", "topic": "orders", "severity": severity}
    runbook = f"docs/runbooks.md#kafka{name.lower()}"
    annotations = {"summary": summary, "description": description, "runbook": runbook, **more}
    alerts = [{"exp_labels": subject | labels, "exp_annotations": annotations}]
    return {"alertname": f"Kafka{name}", "eval_time": f"{minute}m", "exp_alerts": alerts}


def stall_says(minute, labels, description, **more):
    summary = "A consumer owns a partition and makes no progress on it."
    return says("ConsumerStalled", minute, labels, summary, description, **more)


def test_an_odd_name_stays_text_in_the_sentence_the_queries_and_the_link(tmp_path):
    name = 'a "b" \\ {{ .Value }}\nc&d=%s`é'
    labels = {"consumergroup": name, "kafka_cluster": "east 1", "team": 'p"}'}
    link = (
        "https://lag.example/?cluster=east+1&group=a+%22b%22+%5C+%7B%7B+.Value+%7D%7D%0Ac%26d%3D%25s%60%C3%A9"
    )
    description = (
        r'Group "a \"b\" \\ {{ .Value }}\nc&d=%s`é" of team p"} on topic orders in east 1'
        f" {STALLED} Lag: 40. Age: at least 7m 0s. Cause: stuck_partition. {link}"
    )
    poll = altered(consumers.stalled, group=name, cause="stuck_partition", labels={"team": labels["team"]})
    tell(
        tmp_path,
        [Exporter(poll, labels={"kafka_cluster": "east 1"})],
        Fires("ConsumerStalled", 16, 16, labels=labels),
        minutes=18,
        rules=plain_rules(exporter_url="https://lag.example/"),
        also=[stall_says(17, labels, description, page_url=link)],
    )


def test_the_figures_are_those_of_its_own_cluster_and_are_left_out_when_unknown(tmp_path):
    def replica(name, cause):
        poll = during(18, 20, FAILED, altered(consumers.stalled, cause=cause))
        return Exporter(poll, name, {"env": "east"})

    west = Exporter(altered(consumers.healthy, lag=999, cause="hot_partition"), "c", {"env": "west"})
    east, sentence = {"env": "east"}, f'Group "billing" on topic orders {STALLED}'
    tell(
        tmp_path,
        [replica("a", "unclear"), replica("b", "stuck_member"), west],
        Fires("ConsumerStalled", 16, 16, labels=east),
        minutes=21,
        also=[
            stall_says(17, east, f"{sentence} Lag: 40. Age: at least 7m 0s. Cause: stuck_member."),
            stall_says(19, east, sentence),
        ],
    )


def test_a_late_group_is_told_its_objective(tmp_path):
    description = (
        'Group "billing" on topic orders has unread records that are older than its objective.'
        " Lag: 12345678. Age: at least 1m 30s. Objective: 30s."
    )
    tell(
        tmp_path,
        [Exporter(altered(consumers.late, lag=12_345_678))],
        Fires("ConsumerLate", 10.5, 10.5),
        minutes=12,
        also=[says("ConsumerLate", 11, {}, "A consumer group misses its objective.", description)],
    )
