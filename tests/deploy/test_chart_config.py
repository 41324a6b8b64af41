"""Helm checks `config` as the exporter would, and replaces the pods only for what cannot be reloaded."""

import re

import pytest
import yaml

from lagexporter.service import changes
from lagexporter.settings.options import OPTIONS
from tests.deploy.chart import CHART, helm, render
from tests.support.spellings import accepted
from tests.support.tools import ROOT

pytestmark = pytest.mark.tool


@pytest.mark.parametrize(
    ("assignment", "complaint"),
    [
        ("config.group.exlude=x", "exlude"),
        ("config.grup.exclude=x", "grup"),
        ("config.group=x", "group"),
        (r"config.group\.exlude=x", "group.exlude"),
        ("config.poll.interval=soon", "interval"),
        ("config.tls.enabled=maybe", "enabled"),
        ("config.log.level=loud", "level"),
        ("config.probe.max-waits=0", "max-waits"),
        ("config.clusters[0].name=a,config.clusters[0].sasl.user=x", "user"),
        ("config.clusters[0].name=a,config.clusters[0].poll.interval=1s", "poll"),
        ("config.policies[0].objectiv=30s", "objectiv"),
        ("config.policies[0].objective=1y", "objective"),
        ("config.policies[0].alerts=some", "alerts"),
    ],
)
def test_a_mistake_is_refused_by_name(assignment, complaint):
    result = helm("template", CHART, "--set", assignment)
    assert "don't meet the specifications of the schema" in result.stderr
    assert complaint in result.stderr


def test_odd_spellings_reach_the_exporter():
    config = {
        "Group.EXCLUDE": 404,
        "KAFKA": {"Isolation_Level": "Read_Committed", "labels": "a=b,c=d", "timeout": "1500\u00b5s"},
        "server": {"tls.mutual_auth-enabled": "No"},
        "probe": {"max-waits": "5", "max_targets": 2_000_000},
        "log": {"level": "WARNING"},
        "poll": None,
        "Clusters": [{"NAME": 1, "kafka.server": "a:1,b:2", "sasl": {"mechanism": "SCRAM-SHA-512"}}],
        "Policies": [{"Group": "^a", "OBJECTIVE": 30, "labels": {"tier": 1}, "alerts": "Late"}],
    }
    values = {"image": {"repository": "lagexporter"}, "config": config}
    (text,) = render(None, values).one("ConfigMap")["data"].values()
    assert accepted(yaml.safe_load(text))


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/settings/*.yaml")), ids=lambda file: file.name)
def test_the_pinned_settings_files_pass_the_schema(file):
    """The chart may still refuse a key that it sets itself, which it does only after the schema has passed."""
    result = helm("template", CHART, values={"config": yaml.safe_load(file.read_text())})
    assert result.returncode == 0 or "execution error" in result.stderr, result.stderr


RELOADED = {
    "Policies": [{"group": "^payments", "objective": "30s", "labels": {"tier": "gold"}}],
    "group": {"exclude": "^ci-", "name": ["hidden"]},
    "TOPIC.filter": "^orders",
    "lag": {"tolerance": 0},
    "status.window": "1m",
    "metrics": {"detail": "topic"},
    "kafka": {"Isolation_Level": "read_committed", "labels": {"env": "prod"}},
}


def pod_template(config, scenario="minimal"):
    return render(scenario, {"config": config}).workload["spec"]["template"]


@pytest.mark.parametrize("scenario", ["minimal", "sharded"])
def test_what_reloads_replaces_no_pod(scenario):
    assert pod_template(RELOADED, scenario) == pod_template({}, scenario)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"log": {"level": "debug"}}),
        ({}, {"Web.Telemetry_Path": "/lag"}),
        ({}, {"kafka": {"server": ["kafka:9092", "other:9092"]}}),
        ({"tls": {"enabled": True}}, {"tls": {"enabled": False}}),
        ({}, {"sasl": {"enabled": False}}),
    ],
)
def test_other_changes_replace_the_pods(before, after):
    assert pod_template(before) != pod_template(after)


def test_the_same_holds_within_a_cluster():
    def with_cluster(**keys):
        return pod_template({"clusters": [{"name": "a", "kafka.server": "a:1", **keys}]}, "clusters")

    assert with_cluster() == with_cluster(group={"filter": "^a"}) != with_cluster(tls={"enabled": False})


def test_the_chart_and_the_daemon_agree_on_what_always_reloads():
    (pattern,) = re.findall(r"\$reloaded := `(.*)`", (CHART / "templates/_config.tpl").read_text())

    def always_reloads(path):
        section, _, name = path.partition(".")
        if section in changes._CONNECTION:
            return section == "kafka" and name in changes._NOT_CONNECTION
        return section not in changes._FIXED

    by_the_chart = {path for path, option in OPTIONS.items() if re.match(pattern, option.key)}
    assert by_the_chart == set(filter(always_reloads, OPTIONS))
