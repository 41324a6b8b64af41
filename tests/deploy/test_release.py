"""The release command, run as CONTRIBUTING.md gives it."""

import json
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

from deploy.release import VERSION, without_registry
from tests.deploy.chart import render
from tests.support.tools import ROOT, require

pytestmark = pytest.mark.tool

NAME = f"lagexporter-{VERSION}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("helm")
    require("uv")
    folder = tmp_path_factory.mktemp("release") / "new"
    subprocess.run([sys.executable, "-m", "deploy.release", folder], cwd=ROOT, check=True)
    return folder


def contents(file):
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    if tarfile.is_tarfile(file):
        with tarfile.open(file) as archive:
            return {each.name: archive.extractfile(each).read() for each in archive}
    return {file.name: file.read_bytes()}


def test_every_file_is_there_with_its_checksum(folder):
    checked = subprocess.check_output([require("sha256sum"), "--check", "SHA256SUMS"], cwd=folder, text=True)
    names = {line.removesuffix(": OK") for line in checked.splitlines()}

    assert names == {file.name for file in folder.iterdir()} - {"SHA256SUMS"}
    assert names >= {f"{NAME}{end}" for end in ("-py3-none-any.whl", ".tar.gz", ".tgz", ".cdx.json")}
    assert names >= {"rules.yml", "alertmanager.yml", "dashboard-overview.json", "dashboard-group.json"}


def test_the_packaged_chart_is_whole_and_of_this_version(folder):
    packaged = render("monitoring", chart=folder / f"{NAME}.tgz")

    assert packaged.objects == render("monitoring").objects
    assert packaged.container["image"].endswith(f":{VERSION}")


def test_the_changelog_begins_with_this_version(folder):
    changelog = contents(folder / f"{NAME}.tar.gz")[f"{NAME}/CHANGELOG.md"].decode()
    assert next(line for line in changelog.splitlines() if line.startswith("## 0.")) == f"## {VERSION}"


def test_the_sbom_has_the_pinned_versions_and_no_tool_of_the_tests(folder):
    pins = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["constraint-dependencies"]
    sbom = json.loads((folder / f"{NAME}.cdx.json").read_text())
    versions = {each["name"]: each["version"] for each in sbom["components"]}

    assert {f"{name}=={versions[name]}" for name in ("confluent-kafka", "yarl", "protobuf")} <= set(pins)
    assert "pytest" not in versions


def test_nothing_names_this_machine_or_a_registry(folder):
    marks = [f"{ROOT}/src", f"{ROOT}/deploy", f"{ROOT}/grafana", str(folder), "pypi.org", "pythonhosted"]
    for file in folder.iterdir():
        for name, data in contents(file).items():
            assert [mark for mark in marks if mark.encode() in data] == [], name
    assert "://" not in (folder / f"{NAME}.cdx.json").read_text()


def test_a_mirror_is_left_out_of_the_sbom():
    line = '{"purl": "pkg:pypi/a@1?repository_url=https://mirror.example.com/simple", "name": "a"}'
    assert without_registry(line) == '{"purl": "pkg:pypi/a@1", "name": "a"}'
