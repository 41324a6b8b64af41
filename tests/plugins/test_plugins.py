"""The suite's own rules, tried on a small suite."""

import re
import subprocess
import sys

import pytest

from tests.support.exporter import environment
from tests.support.tools import ROOT

SUITE = """
import subprocess, sys
import pytest
from lagexporter.lab import Lab
from tests.support.tools import require

@pytest.fixture
def lab():
    pass

@pytest.fixture
def topic(lab):
    pass

def test_marked_by_a_fixture(topic, request):
    assert request.node.get_closest_marker("broker") and not request.node.get_closest_marker("quick")

def test_unmarked_broker():
    with Lab():
        pass

def test_unmarked_broker_in_a_child():
    subprocess.run([sys.executable, "-c", "from lagexporter.lab import Lab; Lab().prepare()"], check=True)

def test_unmarked_tool():
    require("sh")

@pytest.mark.tool
def test_missing_tool():
    require("no-such-tool")

@pytest.mark.tool
def test_missing_tool_again():
    require("no-such-tool")
"""


def output_of(folder, *args, ci):
    (folder / "test_small.py").write_text(SUITE)
    plugins = "-p", "tests.plugins.needs", "-p", "tests.plugins.summary", "-p", "no:cacheprovider"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-c",
        ROOT / "pyproject.toml",
        *plugins,
        "-v",
        folder / "test_small.py",
    ]
    env = environment({"CI": ci, "PYTEST_ADDOPTS": "-n0"})
    return subprocess.run(
        [*command, *args], cwd=ROOT, env=env, capture_output=True, text=True, check=False
    ).stdout


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return output_of(tmp_path_factory.mktemp("suite"), ci="")


def test_a_fixture_gives_its_mark(output):
    assert "test_marked_by_a_fixture PASSED" in output


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("broker", "needs @pytest.mark.cluster"),
        ("broker_in_a_child", "lacks-pytest.mark.cluster"),
        ("tool", "needs @pytest.mark.tool"),
    ],
)
def test_a_forgotten_mark_fails_the_test_and_is_named(output, name, advice):
    assert f"test_unmarked_{name} FAILED" in output
    assert advice in output


def test_skips_are_one_line_for_each_tool(output):
    assert re.findall(r"(\d+) skipped: (\S+)", output) == [("2", "no-such-tool")]


def test_in_ci_a_missing_tool_fails(tmp_path):
    assert "test_missing_tool FAILED" in output_of(tmp_path, "-m", "tool", ci="true")
