import re

import pytest
import yaml

from deploy.prometheus import generate
from lagexporter.lag.snapshot import CauseName, Status
from tests.support.prometheus import promtool
from tests.support.tools import ROOT

ALERTS = ROOT / "docs/alerts.md"
RUNBOOKS = ROOT / "docs/runbooks.md"


def test_the_committed_rules_are_current():
    hint = "run python -m deploy.prometheus.generate"
    assert generate.PLAIN.read_text() == generate.plain_rules(), hint
    assert generate.CHART.read_text() == generate.chart_rules(), hint
    assert generate.OLD_NAMES.read_text() == generate.old_names_rules(), hint
    assert generate.ALLOY_NAMES.read_text() == generate.alloy_names_rules(), hint


@pytest.mark.tool
def test_promtool_accepts_the_rules():
    result = promtool(
        "check", "rules", "--lint-fatal", generate.PLAIN, generate.OLD_NAMES, generate.ALLOY_NAMES
    )
    assert result.returncode == 0, result.stdout


def test_each_alert_has_a_runbook_and_its_severity_is_documented():
    text = RUNBOOKS.read_text()
    (group,) = yaml.safe_load(generate.PLAIN.read_text())["groups"]
    alerts = {rule["alert"]: rule for rule in group["rules"] if "alert" in rule}
    assert re.findall(r"^### (Kafka\w+)$", text, re.MULTILINE) == list(alerts)
    for name, rule in alerts.items():
        assert rule["annotations"]["runbook"] == f"docs/runbooks.md#{name.lower()}"
        # The anchor serves a `runbookUrl` that names alerts.md.
        link = f'<a id="{name.lower()}"></a>[{name}](runbooks.md#{name.lower()})'
        assert f"| {link} | {rule['labels']['severity']} |" in ALERTS.read_text()


def test_each_cause_has_a_runbook_and_the_rules_name_only_real_ones():
    assert re.findall(r"^\| \[`(\w+)`\]\(causes\.md#\1\) \|", RUNBOOKS.read_text(), re.MULTILINE) == list(
        CauseName
    )
    named = set(re.findall(r'cause="(\w+)"', generate.PLAIN.read_text()))
    assert named == {CauseName.LEFT_TOPIC, CauseName.OPEN_TRANSACTION}


def test_the_thresholds_are_documented_with_their_defaults():
    documented = re.findall(r"^\| `(\w+)` \| (\d+) \|", ALERTS.read_text(), re.MULTILINE)
    assert {name: int(default) for name, default in documented} == generate.THRESHOLDS


def test_the_rules_place_every_status():
    patterns = re.findall(r'status=~?"([^"]+)"', generate.PLAIN.read_text())
    placed = {status for pattern in patterns for status in pattern.split("|")}
    assert placed == set(Status) - {Status.UNKNOWN, Status.WARMING_UP}
