"""Starting in odd surroundings: without standard streams, and as a container's first process."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support import exporter as support
from tests.support.exporter import COMMAND, environment, run
from tests.support.tools import require
from tests.support.waiting import until

SCRIPT = [str(Path(sys.executable).with_name("lagexporter"))]


def closing(redirections):
    return ["sh", "-c", f'exec "$@" {redirections}', "sh", *COMMAND]


def test_the_daemon_runs_without_its_streams(lab, exporter, monkeypatch):
    monkeypatch.setattr(support, "COMMAND", closing("<&- >&- 2>&-"))

    daemon = exporter("--kafka.server", lab.bootstrap, "--log.level=debug")

    daemon.scrape_until(lambda scrape: scrape.value("lagexporter_up"))
    assert daemon.stop() == 0


def test_wait_runs_without_its_streams(lab, group_at, monkeypatch):
    group, _ = group_at(3, [3])
    monkeypatch.setattr(support, "COMMAND", closing(">&- 2>&-"))

    assert run("wait", group, "--kafka.server", lab.bootstrap).returncode == 0


def test_a_complaint_does_not_move_to_standard_output(monkeypatch):
    monkeypatch.setattr(support, "COMMAND", closing("2>&-"))

    ended = run("describe", "--json")

    assert (ended.returncode, ended.stdout) == (2, "")


@contextlib.contextmanager
def starting(command, tmp_path):
    """A command that cannot get past its settings file, which is a pipe."""
    os.mkfifo(tmp_path / "s.yaml")
    flags = "--config.file", tmp_path / "s.yaml", f"--web.listen-address={HOST}:{free_port()}"
    with subprocess.Popen([*command, *flags], env=environment(), stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def until_it_imports_its_libraries(pid):
    until(lambda: "pydantic_core" in Path(f"/proc/{pid}/maps").read_text(), every=0.005)


@pytest.mark.tool
@pytest.mark.parametrize("command", [COMMAND, [*SCRIPT, "wait", "billing"]], ids=["daemon", "wait"])
def test_sigterm_stops_pid_1_as_it_starts(tmp_path, command):
    container = require("unshare"), "--map-root-user", "--pid", "--fork", "--kill-child"
    with starting([*container, *command], tmp_path) as outer:
        (first,) = until(psutil.Process(outer.pid).children, every=0.005)
        until_it_imports_its_libraries(first.pid)

        first.terminate()

        assert outer.wait(20) == 128 + signal.SIGTERM


def test_ctrl_c_as_it_starts_prints_no_traceback(tmp_path):
    with starting(COMMAND, tmp_path) as process:
        until_it_imports_its_libraries(process.pid)

        process.send_signal(signal.SIGINT)

        assert process.communicate(timeout=20)[1] == b""
        assert process.returncode == 130
