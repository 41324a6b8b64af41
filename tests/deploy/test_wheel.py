"""The wheel, installed without extras into an empty environment, and run outside the checkout."""

import subprocess
import sys
import tomllib
import zipfile

import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.deploy import lab2
from tests.deploy.daemon import complete_scrape, fetch, running
from tests.support.exporter import environment
from tests.support.tools import ROOT, require

pytestmark = pytest.mark.tool

NO_CHECKOUT = {"PYTHONPATH": ""}


def uv(*args):
    subprocess.run([require("uv"), "--quiet", "--no-config", *args], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)  # by way of the source distribution
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    pins = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["constraint-dependencies"]
    (folder / "pins.txt").write_text("\n".join(pins))
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", "--constraints", folder / "pins.txt", wheel)
    return folder / "venv/bin"


@pytest.fixture
def call(scripts, tmp_path):
    def run(program, *args):
        options = {"cwd": tmp_path, "env": environment(NO_CHECKOUT), "capture_output": True, "text": True}
        return subprocess.run([scripts / program, *args], check=False, **options)

    return run


def test_it_holds_every_file_of_the_package(wheel):
    source = ROOT / "src"
    files = (path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(source).as_posix() for path in files if not path.name.startswith(".")}


def test_the_daemon(scripts, lab, billing, tmp_path):
    group, topic = billing
    address = f"{HOST}:{free_port()}"
    flags = [f"--kafka.server={lab.bootstrap}", f"--group.filter={group}", f"--topic.filter={topic}"]
    with running([scripts / "lagexporter", *flags, f"--web.listen-address={address}"], NO_CHECKOUT, tmp_path):
        lab2.assert_shown(complete_scrape(f"http://{address}/metrics"), group, topic)
        assert "lagexporter" in fetch(f"http://{address}/")


def test_a_command_and_the_python_call(call, lab, billing):
    group, topic = billing
    described = call("lagexporter", "describe", group, f"--bootstrap-server={lab.bootstrap}")
    assert described.returncode == 0, described.stderr
    assert [group, topic, "5", "0", "2", "2"] in [line.split()[:6] for line in described.stdout.splitlines()]
    script = (
        f"import lagexporter; lagexporter.wait({group!r}, bootstrap_servers={lab.bootstrap!r}, max_lag=3)"
    )
    waited = call("python", "-c", script)
    assert waited.returncode == 0, waited.stderr


def test_what_needs_an_extra_names_it(call, lab):
    msk = [
        f"--kafka.server={lab.bootstrap}",
        "--sasl.enabled",
        "--sasl.mechanism=awsiam",
        "--sasl.aws-region=x",
    ]
    assert call("python", "-c", "import aws_msk_iam_sasl_signer").returncode == 1
    otlp = [msk[0], f"--web.listen-address={HOST}:0", f"--otlp.endpoint=http://{HOST}:{free_port()}"]
    for extra, args in (("demo", ["demo"]), ("msk", ["describe", *msk]), ("otlp", otlp)):
        result = call("lagexporter", *args)
        assert result.returncode == 2
        (line,) = result.stderr.splitlines()
        assert extra in line
        assert "extra" in line
