from pathlib import Path

import pytest

from lagexporter.model.policies import Entry
from lagexporter.settings import SettingsError

PINNED = Path(__file__).with_name("policies.yaml").read_text()
SERVER = "--kafka.server=a:1"


def entries(settings):
    return [policy.entry() for policy in settings.policies]


def test_the_pinned_file_opens_whole(load):
    assert entries(load(yaml=PINNED)) == [
        Entry("^payments", labels={"tier": "gold"}, values={"objective": 30, "window": 60}),
        Entry("^nightly-", values={"objective": 26 * 3600, "alerts": "late"}),
        Entry("^(ci|tmp)-", values={"alerts": "none", "detail": "topic"}),
        Entry("^(?P<team>[a-z]+)[.-]"),
        Entry(topic="^audit$", cluster="^prod", values={"tolerance": 5}),
    ]


def test_letter_case_and_line_ends_make_no_difference(load):
    typed = "\ufeffPolicies:\r\n- Group: >\r\n    ^a\r\n  ALERTS: None\r\n  labels:\r\n    tier: |\r\n      007\r\n"
    assert entries(load(SERVER, yaml=typed)) == [
        Entry("^a", labels={"tier": "007"}, values={"alerts": "none"})
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{group: '(', objective: 1s}", "policies[1].group: '(' is not an RE2 regular expression"),
        ("{group: a, objetive: 1s}", "policies[1].objetive: no such key; did you mean objective?"),
        ("{objective: soon}", "policies[1].objective: "),
        ("{objective: 0s}", "policies[1].objective: must be at least 1ms"),
        ("{alerts: some}", "policies[1].alerts: must be 'all', 'late' or 'none'"),
        ("{group: , alerts: none}", "policies[1].group: is empty"),
        ("{group: [a, b], alerts: none}", "policies[1].group: must be"),
        ("{group: a}", "policies[1]: sets nothing"),
        ("^payments", "policies[1]: must have keys"),
        ("{labels: team=a}", "policies[1].labels: must be"),
        ("{labels: {team: }}", "policies[1]: the label 'team' is empty"),
        ("{labels: {my-team: a}}", "policies[1]: 'my-team' is not a Prometheus label name"),
        ("{labels: {topic: a}}", "policies[1]: the label 'topic' clashes"),
        ("{labels: {severity: page}}", "policies[1]: the label 'severity' clashes"),
        ("{group: '(?P<status>.*)'}", "policies[1]: the label 'status' clashes"),
        ("{labels: {env: a}}", "policies[1]: the label 'env' clashes with --kafka.labels"),
        ("{topic: a, labels: {team: a}}", "policies[1]: labels belong to a whole group"),
        ("{topic: '(?P<team>.*)'}", "policies[1]: labels belong to a whole group"),
    ],
)
def test_a_bad_entry_is_named_in_one_line(load, entry, message):
    with pytest.raises(SettingsError) as refusal:
        load(SERVER, "--kafka.labels=env=prod", yaml=f"policies:\n- {{alerts: all}}\n- {entry}")
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)
