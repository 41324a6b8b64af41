import configparser
import subprocess
import sysconfig

import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.deploy import lab2
from tests.deploy.daemon import complete_scrape, running
from tests.support.tools import ROOT, missing, require


@pytest.fixture
def unit(tmp_path):
    """The unit, with this environment in place of /opt/lagexporter."""
    text = (ROOT / "deploy/systemd/lagexporter.service").read_text()
    text = text.replace("/opt/lagexporter/bin", sysconfig.get_path("scripts"))
    path = tmp_path / "lagexporter.service"
    path.write_text(text.replace("/etc/lagexporter", str(tmp_path)).replace("/var/lib", str(tmp_path)))
    return path


def analyze(*args):
    program = require("systemd-analyze")
    if int(subprocess.check_output([program, "--version"]).split()[1]) < 250:
        missing("systemd-analyze is older than 250")
    return subprocess.run([program, *args], capture_output=True, text=True, check=False)


@pytest.mark.tool
def test_systemd_finds_no_fault(unit):
    result = analyze("verify", "--recursive-errors=no", unit)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stdout + result.stderr  # an unknown key is only a warning


@pytest.mark.tool
def test_it_is_well_confined(unit):
    result = analyze("security", "--offline=true", "--threshold=20", unit)
    assert result.returncode == 0, result.stdout + result.stderr


def test_its_command_starts_the_daemon(unit, lab, billing):
    group, topic = billing
    address = f"{HOST}:{free_port()}"
    unit.with_name("lagexporter.yml").write_text(
        f"kafka.server: {lab.bootstrap}\nweb.listen-address: {address}\n"
        f"group.filter: {group}\ntopic.filter: {topic}\n"
    )
    sections = configparser.ConfigParser(interpolation=None)
    sections.read(unit)
    (state := unit.with_name(sections["Service"]["StateDirectory"])).mkdir()
    with running(sections["Service"]["ExecStart"].split()):
        lab2.assert_shown(complete_scrape(f"http://{address}/metrics"), group, topic)
    assert group in (state / "state.json").read_text()
