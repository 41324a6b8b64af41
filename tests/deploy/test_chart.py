"""What the chart renders, and what it refuses."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import CHART, SCENARIOS, helm, render
from tests.support.tools import ROOT, require

pytestmark = pytest.mark.tool


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_lint(scenario):
    result = helm("lint", "--strict", CHART, scenario=scenario)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_default_tag_is_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert render().container["image"] == f"registry.example.com/lagexporter:{version}"


def test_the_plain_manifests_are_current():
    path = os.pathsep.join([str(Path(require("helm")).parent), os.environ["PATH"]])
    folder = ROOT / "deploy/kubernetes"
    made = subprocess.check_output([folder / "render.sh"], env=os.environ | {"PATH": path}, text=True)
    assert (folder / "lagexporter.yaml").read_text() == made, (
        "run deploy/kubernetes/render.sh, as it describes"
    )


def test_the_rendered_rules_pass_promtool(tmp_path):
    rules = tmp_path / "rules.yml"
    rules.write_text(yaml.safe_dump(render("monitoring", {"shards": 3}).one("PrometheusRule")["spec"]))
    command = [require("promtool"), "check", "rules", "--lint-fatal", rules]
    assert re.search(r"SUCCESS: [1-9]\d* rules", subprocess.check_output(command, text=True))


def test_a_packaged_chart_ships_the_dashboards_unchanged(tmp_path):
    subprocess.run([require("helm"), "package", CHART, "--destination", tmp_path], check=True)
    (package,) = tmp_path.glob("*.tgz")
    shipped = {
        name: json.loads(text)
        for each in render("monitoring", chart=package).all("ConfigMap")
        if each["metadata"]["labels"].get("grafana_dashboard") == "1"
        for name, text in each["data"].items()
    }
    sources = list(ROOT.glob("grafana/dashboards/*.json"))
    assert sources
    assert shipped == {f"lagexporter-{file.name}": json.loads(file.read_text()) for file in sources}


def test_a_checkout_without_links_says_why_it_has_no_dashboards(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("dashboards"))
    (chart / "dashboards").write_text(str((CHART / "dashboards").readlink()))
    assert "core.symlinks" in helm("template", chart, scenario="monitoring").stderr


@pytest.mark.parametrize("scenario", ["monitoring", "sharded", "customised"])
def test_the_service_monitor_finds_each_pod_once(scenario):
    manifests = render(scenario)
    monitor = manifests.one("ServiceMonitor")["spec"]
    (endpoint,) = monitor["endpoints"]
    ((service, port),) = (
        (service, port)
        for service in manifests.all("Service")
        for port in service["spec"].get("ports", [])
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    pod_labels = manifests.workload["spec"]["template"]["metadata"]["labels"]
    assert monitor["namespaceSelector"]["matchNames"] == [service["metadata"]["namespace"]]
    assert service["spec"]["selector"].items() <= pod_labels.items()
    assert port["name"] == endpoint["port"]
    assert [port["targetPort"]] == [each["name"] for each in manifests.container["ports"]]


def test_each_target_is_labelled_with_its_shard():
    manifests = render("sharded", {"shards": 11, "replicas": 3})
    rules = manifests.one("ServiceMonitor")["spec"]["endpoints"][0]["relabelings"]
    labels = [
        [rule["replacement"] for rule in rules if re.fullmatch(rule["regex"], pod.name)]
        for pod in manifests.pods()
    ]
    assert labels == [[str(shard)] for shard in range(11)] * 3


@pytest.mark.parametrize(
    ("values", "probe", "scrape"),
    [
        ({}, "HTTP", "http"),
        ({"config": {"server": {"tls": {"enabled": "false"}}}}, "HTTP", "http"),
        ({"config": {"Server.TLS.enabled": "yes"}}, "HTTPS", "https"),
        ({"config": {"server": {"tls": {"enabled": True, "mutual_auth_enabled": True}}}}, "TCP", "https"),
        ({"probes": {"scheme": "HTTPS"}, "serviceMonitor": {"scheme": "https"}}, "HTTPS", "https"),
    ],
)
def test_probes_and_scrapes_follow_the_exporters_tls(values, probe, scrape):
    manifests = render("sharded", values)
    for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
        handler = manifests.container[kind]
        assert ("TCP" if "tcpSocket" in handler else handler["httpGet"]["scheme"]) == probe
    assert manifests.one("ServiceMonitor")["spec"]["endpoints"][0]["scheme"] == scrape


def test_the_ingress_leads_to_the_service():
    manifests = render("platform")
    service, ingress = manifests.one("Service"), manifests.one("Ingress")["spec"]
    backend = {"name": service["metadata"]["name"], "port": {"name": service["spec"]["ports"][0]["name"]}}
    assert [
        (rule["host"], path["path"], path["pathType"], path["backend"]["service"])
        for rule in ingress["rules"]
        for path in rule["http"]["paths"]
    ] == [
        ("lag.example.com", "/", "Prefix", backend),
        ("probes.example.com", "/probe/offset", "Exact", backend),
    ]
    assert (ingress["ingressClassName"], ingress["tls"][0]["secretName"]) == ("internal", "lag-tls")


def test_a_network_policy_without_rules_opens_one_port_and_leaves_kafka_in_reach():
    manifests = render(values={"networkPolicy": {"enabled": True}})
    policy = manifests.one("NetworkPolicy")["spec"]
    assert policy["podSelector"] == manifests.workload["spec"]["selector"]
    assert policy["policyTypes"] == ["Ingress"]
    assert policy["ingress"] == [{"ports": [{"port": manifests.container["ports"][0]["name"]}]}]


def test_a_network_policy_with_rules_adds_only_dns_and_its_own_pods():
    policy = render("platform").one("NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert ["from" in rule for rule in policy["ingress"]] == [True, True]
    assert (
        policy["ingress"][-1]["from"]
        == policy["egress"][-1]["to"]
        == [{"podSelector": policy["podSelector"]}]
    )
    assert [port["port"] for rule in policy["egress"] for port in rule["ports"]] == [53, 53, 9092, "metrics"]


@pytest.mark.parametrize("shards", [1, 2])
def test_what_is_passed_on_arrives(shards):
    manifests = render("platform", {"shards": shards})
    monitor, workload = manifests.one("ServiceMonitor")["spec"], manifests.workload
    containers = workload["spec"]["template"]["spec"]["containers"]
    own = {each["metadata"]["name"]: each["data"] for each in manifests.all("ConfigMap")}
    assert workload["metadata"]["annotations"] == {"reloader.stakater.com/auto": "true"}
    assert [each["name"] for each in containers] == ["lagexporter", "token-refresher"]
    assert manifests.all("Service")[0]["metadata"]["labels"]["owner"] == "streaming"
    assert (monitor["sampleLimit"], monitor["targetLabels"]) == (1_000_000, ["owner"])
    assert own["lag-owner"] == {"team": "streaming"}
    assert own["lag-lagexporter-address"] == {"url": "http://lag-lagexporter:9308"}


def test_values_that_an_earlier_release_lacked_may_be_absent():
    """As they are under `helm upgrade --reuse-values`, which takes no defaults from the new chart."""
    absent = dict.fromkeys(
        ["ingress", "networkPolicy", "extraObjects", "extraContainers", "annotations", "state"]
    )
    assert render(values=absent | {"service": {"labels": None}}).text == render().text


def test_only_replicas_get_a_disruption_budget():
    assert render("sharded").one("PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    assert not render("sharded", {"replicas": 1}).all("PodDisruptionBudget")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {"repository": ""}}, "image.repository is required"),
        ({"config": {"kafka": {"server": []}}}, "config.kafka.server is required"),
        ({"config": {"shard": {"count": 2}}}, "use the value `shards`"),
        ({"config": {"web.listen_address": ":1"}}, "use the value `port`"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"shards": 0}, "shards"),
        ({"state": {"volumeClaim": {"accessModes": ["ReadWriteOnce"]}}}, "only for shards"),
        ({"serviceMonitor": {"interval": "soon"}}, "interval"),
        ({"podLabels": {"on": True}}, "podLabels"),
        ({"secretMounts": ["../up"]}, "secretMounts"),
        ({"teamConfigMaps": {"../up": "a"}}, "../up"),
        ({"ingress": {"enabled": True}}, "ingress.hosts is required"),
        ({"ingress": {"hosts": [{"hostname": "a"}]}}, "hostname"),
        ({"serviceMonitor": {"sampleLimit": -1}}, "sampleLimit"),
    ],
)
def test_wrong_values_are_refused_by_name(values, complaint):
    result = helm("template", CHART, values=values)
    assert result.returncode != 0
    assert complaint in result.stderr


@pytest.mark.parametrize(
    "config",
    [
        {"sasl": {"password": "hunter2"}},
        {"SASL.Password": "hunter2"},
        {"state": {"from": "https://lag:hunter2@lag:9308"}},
        {"clusters": [{"name": "a", "sasl": {"password": "hunter2"}}]},
        {"kafka": {"property": {"ssl.key.password": "hunter2"}}},
        {"kafka": {"property": {"ssl.keystore.key": "hunter2"}}},
        {"kafka": {"property": {"sasl.oauthbearer.config": "hunter2"}}},
        {"kafka": {"property": ["sasl.oauthbearer.client.secret=hunter2"]}},
        {"sasl": {"oauthbearer-token-url": "https://app:hunter2@login.example/token"}},
        {"state": {"from": "http://app:hunter2@lag:9308"}},
    ],
)
def test_a_secret_in_the_settings_is_refused_and_not_shown(config):
    result = helm("template", CHART, values={"config": config})
    assert "would put a secret in a ConfigMap" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    "url",
    [
        "https://a:hunter2@otlp.example",
        "HTTP://hunter2@otlp:4318/v1",
        "https://a:hunter2/x@otlp",
        "a:hunter2@otlp",
    ],
)
def test_a_login_in_the_otlp_endpoint_is_refused_with_the_way_to_give_it(url):
    result = helm("template", CHART, values={"config": {"OTLP": {"endpoint": url}}})
    assert re.search("config.otlp.endpoint .* OTEL_EXPORTER_OTLP_HEADERS.* extraEnvFrom", result.stderr)
    assert "hunter2" not in result.stdout + result.stderr


def test_settings_that_only_mention_secrets_are_kept():
    config = {
        "kafka": {"server": ["kafka:9092"], "labels": {"secret": "no"}},
        "topic": {"exclude": "password="},
        "otlp": {"endpoint": "https://otlp.example:4318/tenants/a@b"},
    }
    (text,) = render(values={"config": config}).one("ConfigMap")["data"].values()
    assert yaml.safe_load(text) == config
