"""What an alert says."""

from dataclasses import replace

import pytest

from deploy.prometheus.generate import ALERTS, plain_rules
from tests.deploy.alerts import consumers
from tests.deploy.alerts.stories import FAILED, Exporter, Fires, Topic, altered, during, tell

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


def check(folder, exporters, minute, texts, labels=None):
    """These alerts fire at that minute, and end with these words."""
    known, labels = {each.name: each for each in ALERTS}, labels or {}
    subject = f'Group "billing"{" of team pay" if labels else ""} on topic orders'
    checks = [
        says(name, minute, labels, alert.summary, f"{subject} {text}", alert.severity)
        for name, text in texts.items()
        for alert in [known[f"Kafka{name}"]]
    ]
    fires = [Fires(name, 0.5, minute, labels=labels) for name in texts]
    tell(folder, exporters, *fires, minutes=minute + 1, also=checks)


LATE = "has unread records that are older than its objective."
STOPPED = "has backlog on a partition that no member owns, and its commit does not move."
AT_RISK = "has unread records that retention will soon delete."
LOST = "has lost records: they were deleted before it read them."


@pytest.mark.parametrize("target", [{}, {"host": "monitoring-1"}], ids=str)
def test_a_stuck_partition_is_named_with_its_offset_and_client(tmp_path, target):
    stuck = ((2, 12_345_678_901, 'app "1"', "/10.0.0.7"), (4, 0, "", ""))
    topic = Topic(
        "stalled", 496, age=360, cause="stuck_partition", stuck=stuck, objective=60, labels={"team": "pay"}
    )
    replicas = [Exporter(lambda _: topic, name, {"team": "platform", **target}) for name in "ab"]
    figures = "Lag: 496. Age: at least 6m 0s."
    places = (
        r'Cause: stuck_partition. Partition 2 stands at offset 12345678901, owned by "app \"1\"" at /10.0.0.7.'
        " Partition 4 stands at offset 0."
    )
    texts = {
        "ConsumerStalled": f"{STALLED} {figures} {places}",
        "ConsumerLate": f"{LATE} {figures} Objective: 1m 0s. {places}",
    }
    check(tmp_path, replicas, 2, texts, {"team": "pay", **target})


@pytest.mark.parametrize(
    ("changes", "left"), [({"time_to_loss": 90}, "1m 30s"), ({}, "1m 40s"), ({"age": 700}, "0s")]
)
def test_a_risk_gives_the_time_left(tmp_path, changes, left):
    topic = replace(Topic("steady", 5, age=500, retention=600), **changes)
    age = "11m 40s" if topic.age == 700 else "8m 20s"
    text = f"{AT_RISK} Lag: 5. Age: at least {age}. Time left: {left}."
    check(tmp_path, [Exporter(lambda _: topic)], 2, {"ConsumerRetentionAtRisk": text})


def test_a_loss_that_the_commits_hide_is_counted_in_polls(tmp_path):
    exporter = Exporter(lambda minute: Topic("steady", 5, age=9, overtaken=int(2 * minute)))
    text = f"{LOST} Polls that saw a loss: 4."
    check(tmp_path, [exporter], 2, {"ConsumerRecordsLost": text})


def test_each_page_about_a_dropped_topic_says_how_to_delete_its_offsets(tmp_path):
    topic = Topic("stopped", 990, age=550, retention=600, unassigned=6, cause="left_topic", objective=60)
    exporter = Exporter(during(0, 1, topic, replace(topic, lost=900)), used_at=-10)
    figures = "Lag: 990. Age: at least 9m 10s."
    how = (
        "If the topic was dropped on purpose, delete the group's offsets for it"
        " with kafka-consumer-groups.sh --delete-offsets."
    )
    advice = f"Cause: left_topic. {how}"
    texts = {
        "ConsumerLate": f"{LATE} {figures} Objective: 1m 0s. {advice}",
        "ConsumerRetentionAtRisk": f"{AT_RISK} {figures} Time left: 50s. {advice}",
        "ConsumerRecordsLost": f"{LOST} Offsets deleted unread: 900. {advice}",
        "ConsumerLeftTopic": f"has members, but none subscribes to this topic any more. {figures} {how}",
    }
    check(tmp_path, [exporter], 3, texts)


def test_a_dead_mirror_pages_with_its_own_advice_even_if_nobody_saw_it_run(tmp_path):
    dead = Topic("stopped", 587, age=400, unassigned=6, cause="not_committing", objective=60, mirror=True)
    figures = "Lag: 587. Age: at least 6m 40s."
    advice = (
        "Cause: not_committing. This is a mirror:"
        " see whether MirrorMaker runs, has a failed task, or cannot write to the target."
    )
    texts = {
        "ConsumerStopped": f"{STOPPED} {figures} {advice}",
        "ConsumerLate": f"{LATE} {figures} Objective: 1m 0s. {advice}",
    }
    check(tmp_path, [Exporter(lambda _: dead)], 2, texts)
