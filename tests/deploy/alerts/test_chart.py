"""The chart's PrometheusRule."""

import subprocess
from dataclasses import replace

import pytest
import yaml

from deploy.prometheus.generate import PLAIN, THRESHOLDS, plain_rules
from tests.deploy.alerts import consumers
from tests.deploy.alerts.stories import Exporter, Fires, tell
from tests.support.tools import ROOT, require

pytestmark = pytest.mark.tool

CHART = ROOT / "deploy/helm/lagexporter"


def helm(rule_values, **values):
    values = yaml.safe_load((CHART / "ci/minimal-values.yaml").read_text()) | values
    return subprocess.run(
        [
            require("helm"),
            "template",
            "lagexporter",
            CHART,
            "-n=kafka",
            "-s=templates/prometheusrule.yaml",
            "-f=-",
        ],
        input=yaml.safe_dump(values | {"prometheusRule": {"enabled": True, **rule_values}}),
        capture_output=True,
        text=True,
        check=False,
    )


def resource(rule_values, **values):
    result = helm(rule_values, **values)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)


def test_by_default_it_holds_the_plain_rules():
    assert resource({})["spec"] == yaml.safe_load(PLAIN.read_text())


def test_every_threshold_takes_effect():
    thresholds = {name: default + 7 for name, default in THRESHOLDS.items()} | {"risingMinLag": 25_000_000}
    assert resource({"thresholds": thresholds})["spec"] == yaml.safe_load(plain_rules(thresholds))
    for name, value in thresholds.items():
        assert plain_rules(THRESHOLDS | {name: value}) != plain_rules()


def test_a_release_watches_only_its_own_exporters_and_the_chosen_groups(tmp_path):
    values = {
        "groups": {"include": r"bill\w+|\"quoted\"", "exclude": "billed"},
        "extraReplicaLabels": ["zone"],
        "alertLabels": {"team": "pay"},
    }
    rules = yaml.safe_dump(resource(values, serviceMonitor={"enabled": True})["spec"])

    def poll(minute):
        # Warming up from minute 30: the alert must be held, in spite of its extra label.
        topic = consumers.stalled(minute)
        topic = replace(topic, status="warming_up") if minute >= 30 else topic
        return [replace(topic, group=name) for name in ["billing", "billed", "other"]]

    exporters = [
        Exporter(poll, "a", {"namespace": "kafka", "zone": "1"}),
        Exporter(poll, "b", {"namespace": "kafka", "zone": "2"}),
        Exporter(poll, "c", {"namespace": "elsewhere"}),
    ]
    expected = Fires("ConsumerStalled", 16, 16, labels={"namespace": "kafka", "team": "pay"})
    tell(tmp_path, exporters, expected, rules=rules)


def test_alerts_can_be_left_out_rerated_and_linked():
    made = resource(
        {
            "namespace": "monitoring",
            "labels": {"release": "stack"},
            "selector": 'env="prod"',
            "disabled": ["KafkaConsumerAbandoned"],
            "severity": {"KafkaConsumerBacklogOld": "page"},
            "runbookUrl": "https://wiki.example/alerts.md",
        }
    )
    rules = made["spec"]["groups"][0]["rules"]
    alerts = {rule["alert"]: rule for rule in rules if "alert" in rule}
    assert (made["metadata"]["namespace"], made["metadata"]["labels"]["release"]) == ("monitoring", "stack")
    assert "KafkaConsumerAbandoned" not in alerts
    old = alerts["KafkaConsumerBacklogOld"]
    assert old["labels"] == {"severity": "page"}
    assert old["annotations"]["runbook_url"] == "https://wiki.example/alerts.md#kafkaconsumerbacklogold"
    assert all('env="prod"' in rule["expr"] for rule in rules)


def test_the_links_are_those_of_the_plain_rules():
    page, runbook = "https://lag.example/kafka/", "https://wiki.example/alerts.md"
    made = resource({"exporterUrl": page, "runbookUrl": runbook})
    assert made["spec"] == yaml.safe_load(plain_rules(exporter_url=page, runbook_url=runbook))


def test_additional_rules_are_passed_on_as_they_are():
    own = [
        {"record": "team:lag", "expr": "sum by (team) (kafka_consumergroup_total_lag)"},
        {"alert": "TeamLag", "expr": "team:lag > 1e6", "annotations": {"summary": "{{ $labels.team }}"}},
    ]
    ours, theirs = resource({"additionalRules": own, "alertLabels": {"env": "prod"}})["spec"]["groups"]
    assert theirs["rules"] == own
    assert theirs["name"] != ours["name"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"exporterUrl": "lag.example"}, "exporterUrl"),
        ({"exporterUrl": "https://{{ .Host }}"}, "exporterUrl"),
        ({"additionalRules": [{"alert": "NoExpression"}]}, "additionalRules"),
        ({"disabled": ["KafkaConsumerStaled"]}, 'no alert named "KafkaConsumerStaled"'),
        ({"severity": {"Stalled": "info"}}, 'no alert named "Stalled"'),
        ({"groups": {"exclude": "test-("}}, "prometheusRule.groups.exclude"),
        ({"thresholds": {"windowSeconds": 60}}, "at least 4 times intervalSeconds"),
        ({"selector": '{job="lag"}'}, "prometheusRule.selector"),
        ({"selector": "job=lag"}, "prometheusRule.selector"),
        ({"selector": 'job="lag", pod=~"lag-.*"'}, "pod differs between replicas"),
    ],
)
def test_bad_values_are_named(values, message):
    result = helm(values)
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.parametrize(
    ("interval", "thresholds", "longest"),
    [
        ("5m", {}, 60),
        ("1m1ms", {}, 60),
        ("1h", {"confirmSeconds": 3600, "windowSeconds": 14400}, 120),
        ("90s", {"confirmSeconds": 90}, 75),
    ],
)
def test_a_scrape_that_is_too_rare_for_the_rules_is_refused(interval, thresholds, longest):
    result = helm({"thresholds": thresholds}, serviceMonitor={"enabled": True, "interval": interval})
    assert f"serviceMonitor.interval is {interval}, but" in result.stderr
    assert f"at least every {longest}s: set it to that" in result.stderr


@pytest.mark.parametrize(
    ("monitor", "thresholds"),
    [
        ({"interval": "60000ms"}, {}),
        ({"interval": ""}, {}),
        ({"interval": "5m", "enabled": False}, {}),
        ({"interval": "2m"}, {"confirmSeconds": 120, "windowSeconds": 480}),
    ],
)
def test_other_scrape_intervals_are_accepted(monitor, thresholds):
    assert resource({"thresholds": thresholds}, serviceMonitor={"enabled": True, **monitor})


@pytest.mark.parametrize(
    ("policy", "is_refused"),
    [({"labels": {"team": "a"}}, True), ({"group": "(?P<team>a)"}, True), ({"group": "^team-a"}, False)],
)
def test_the_targets_team_cannot_select_once_a_policy_replaces_it(policy, is_refused):
    config = {"kafka": {"server": "kafka:9092"}, "policies": [{"objective": "1m", **policy}]}
    result = helm({"selector": 'team="platform"'}, config=config)
    assert (result.returncode != 0, "select by another label" in result.stderr) == (is_refused, is_refused)
