"""The Compose stack needs a registry, so it is not run: its parts are checked, and that they fit together."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy import lab2
from tests.support.tools import ROOT, missing, require

pytestmark = pytest.mark.tool


@pytest.fixture(scope="module")
def services():
    """As Compose itself reads them, which also checks the file against its schema."""
    compose = require("docker-compose")
    if subprocess.check_output([compose, "version", "--short"], text=True).startswith("1."):
        missing("docker-compose is older than 2")
    command = [
        compose,
        "--file",
        ROOT / "deploy/compose/compose.yaml",
        "config",
        "--format=json",
    ]
    return json.loads(subprocess.check_output(command))["services"]


def mounts(service):
    return {volume["target"]: Path(volume["source"]) for volume in service["volumes"]}


def address(services, name):
    return f"{name}:{services[name]['ports'][0]['target']}"


def test_ports_are_published_on_loopback_only(services):
    assert {port.get("host_ip") for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }


def test_prometheus_loads_the_rules_and_scrapes_the_exporter(services, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        shutil.copy(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    config = tmp_path / "prometheus.yml"
    assert "1 rule files found" in subprocess.check_output(
        [require("promtool"), "check", "config", config], text=True
    )
    (job,) = yaml.safe_load(config.read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [address(services, "lagexporter")]}]


def test_prometheus_sends_to_an_alertmanager_that_has_our_file(services):
    settings = yaml.safe_load(mounts(services["prometheus"])["/etc/prometheus/prometheus.yml"].read_text())
    (manager,) = settings["alerting"]["alertmanagers"]
    assert manager["static_configs"] == [{"targets": [address(services, "alertmanager")]}]
    ((inside, outside),) = mounts(services["alertmanager"]).items()
    assert f"--config.file={inside}" in services["alertmanager"]["command"]
    assert outside.samefile(ROOT / "deploy/alertmanager/alertmanager.yml")


def test_grafana_is_given_prometheus_and_the_dashboards(services):
    files = mounts(services["grafana"])

    def provisioned(kind):
        return yaml.safe_load(files[f"/etc/grafana/provisioning/{kind}/lagexporter.yml"].read_text())

    (source,) = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://{address(services, 'prometheus')}"
    (provider,) = provisioned("dashboards")["providers"]
    assert list(files[provider["options"]["path"]].glob("*.json"))


def test_the_exporters_command_reads_the_advertised_listener(services, exporter, lab, billing, tmp_path):
    group, topic = billing
    assert Path(services["lagexporter"]["build"]["context"]) == ROOT
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    internal = dict(each.split("://") for each in advertised)["INTERNAL"]
    command = services["lagexporter"]["command"]
    assert f"--kafka.server={internal}" in command
    (volume,) = mounts(services["lagexporter"])
    flags = [flag.replace(internal, lab.bootstrap).replace(volume, str(tmp_path)) for flag in command]
    daemon = exporter(*flags, f"--group.filter={group}", f"--topic.filter={topic}")
    lab2.assert_shown(daemon.scrape_until(lambda each: each.value("lagexporter_poll_complete")), group, topic)
    assert daemon.stop() == 0
    assert group in (tmp_path / "state.json").read_text()
