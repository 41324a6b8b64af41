"""Which state is taken, what voids it, and every way in which a disk or a peer can fail."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
from structlog.testing import capture_logs

from lagexporter.lab.ports import HOST, free_port
from lagexporter.lag.history import History
from lagexporter.model.selection import Shard
from lagexporter.settings import SettingsError
from lagexporter.state import keeper
from lagexporter.state.format import LARGEST
from tests.state.process import Process, recording
from tests.support.tools import ROOT
from tests.support.waiting import until
from tests.support.world import DAY

POLLS = recording("stops-committing")
THEN, NEXT = POLLS[59:61]


def has_run(polls=POLLS[:60], sections=(), **state):
    process = Process(polls[0].timestamp, sections, **state)
    for poll in polls:
        process.poll(poll)
    return process


def status_at(poll, process):
    (group,) = process.poll(poll).groups.values()
    return group.status


def with_groups(poll, names):
    (group,) = poll.reading.groups
    return poll._replace(reading=replace(poll.reading, groups=[replace(group, name=name) for name in names]))


@pytest.fixture(scope="module")
def good():
    """The state of a group that is stalled."""
    return has_run().state()


@pytest.fixture
def file(tmp_path, good):
    (path := tmp_path / "state.json").write_bytes(good)
    return path


@pytest.fixture
def log():
    with capture_logs() as lines:
        yield lines


def start(log, now=NEXT.timestamp - 1, sections=(), **state):
    log.clear()
    return Process(now, sections, **state)


def the_cause(log):
    (line,) = log
    return line["cause"]


@contextmanager
def peer(*pieces, head=b"HTTP/1.1 200 OK\r\n\r\n", hangs=False):
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                self.wfile.writelines([head, *pieces])
            if hangs:
                over.wait()

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield {"from": f"http://lag:hunter2@{HOST}:{server.server_port}"}
        finally:
            over.set()
            server.shutdown()


def test_a_missing_file_is_one_line_and_a_cold_start(tmp_path, log):
    process = start(log, file=tmp_path / "state.json")

    assert (log[0]["log_level"], the_cause(log)) == ("info", "No such file or directory")
    assert (process.poller.state_restored, status_at(NEXT, process)) == (False, "warming_up")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: b"", "cut off"),
        (lambda good: good[: len(good) // 2], "cut off"),
        (lambda good: b"[" * 100_000, "not JSON"),
        (lambda good: b'{"kafka": {}}', "not an exporter's state"),
        (lambda good: good.replace(b'_state":1', b'_state":2'), "it has format 2"),
    ],
)
def test_a_file_that_cannot_be_read_is_set_aside(file, good, log, spoil, cause):
    file.write_bytes(spoil(good))
    process = start(log, file=file)
    assert status_at(NEXT, process) == "warming_up"
    process.save()

    assert cause in the_cause(log)
    assert file.with_name("state.json.unread").read_bytes() == spoil(good)
    assert Process(NEXT.timestamp, file=file).poller.state_restored


def test_a_file_past_the_limit_is_not_even_opened(file, log):
    os.truncate(file, LARGEST + 1)
    with mock.patch.object(keeper, "parse") as parse:
        start(log, file=file)
    assert ("limit of 128 MiB" in the_cause(log), parse.called) == (True, False)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_no_plain_file_is_left_alone(tmp_path, log, make):
    make(path := tmp_path / "state")
    process = start(log, file=path)
    process.poll(NEXT)
    process.save()

    assert [line["cause"] for line in log] == ["it is not a plain file"] * 2
    assert (list(tmp_path.iterdir()), path.is_file()) == ([path], False)


@pytest.mark.parametrize(
    ("later", "cause"), [(DAY + 1, "it is over a day old"), (-10, "it holds a time in the future")]
)
def test_its_time_can_void_it(file, log, later, cause):
    process = start(log, THEN.timestamp + later, file=file)
    assert (the_cause(log), process.poller.state_restored, process.poller.journal.changes) == (
        cause,
        False,
        {},
    )


@pytest.mark.parametrize("later", [DAY - 1, -2])
def test_it_lasts_a_day_and_clocks_may_differ_a_little(file, log, later):
    assert start(log, THEN.timestamp + later, file=file).poller.state_restored


def test_another_cluster_id_voids_it(file, log):
    process = start(log, file=file)
    assert process.poller.journal.changes
    log.clear()

    assert (
        status_at(NEXT._replace(reading=replace(NEXT.reading, cluster_id="other")), process) == "warming_up"
    )
    assert the_cause(log) == "it is of another Kafka cluster"
    assert (process.poller.state_restored, process.poller.journal.changes) == (False, {})


def test_state_on_which_a_poll_fails_costs_that_poll_alone(file, log):
    process = start(log, file=file)
    with mock.patch.object(History, "_record_group", side_effect=IndexError), pytest.raises(IndexError):
        process.poll(NEXT)

    assert (status_at(POLLS[61], process), process.poller.state_restored) == ("warming_up", False)


def test_it_outlasts_starts_that_never_reach_kafka(file, good, log):
    process = start(log, file=file)
    process.poll(NEXT._replace(reading=replace(NEXT.reading, reached=False)))
    process.save()

    assert status_at(POLLS[61], start(log, POLLS[61].timestamp, file=file)) == "stalled"


def test_each_cluster_gets_its_own(tmp_path, log):
    def clusters(*names):
        return {"clusters": [{"name": name, "kafka.server": "127.0.0.1:9"} for name in names]}

    before = has_run(sections=clusters("east", "west"), file=tmp_path / "state.json")
    before.poll(with_groups(THEN, ["western"]), before.fleet.pollers[1])
    before.save()

    west, north = start(log, sections=clusters("west", "north"), file=tmp_path / "state.json").fleet.pollers
    assert (list(west.monitor.history.groups), north.state_restored) == (["western"], False)


def test_a_shard_keeps_only_its_own_groups_and_those_that_its_filter_admits(log):
    names = [f"group-{number}" for number in range(250)]  # More than one piece holds.
    whole = has_run([with_groups(poll, names) for poll in POLLS[:60:6]])
    with peer(whole.state()) as source:
        sections = {"shard": {"index": 1, "count": 2}, "group.exclude": "7$"}
        poller = start(log, sections=sections, **source).poller

    own = {name for name in names if Shard(1, 2).owns(name) and not name.endswith("7")}
    (topic,) = poller.monitor.history.topics.values()
    assert set(poller.monitor.history.groups) == set(topic.groups) == set(poller.journal.changes) == own


@pytest.mark.parametrize(
    ("polls", "shards", "winner"), [(59, 1, "state.json"), (61, 1, "http"), (61, 2, "state.json")]
)
def test_the_newer_source_wins_unless_it_is_another_shard(file, log, polls, shards, winner):
    with peer(has_run(POLLS[:polls], {"shard.count": shards}).state()) as source:
        start(log, NEXT.timestamp + 1, file=file, **source)
    (line,) = log
    assert (line["event"], winner in line["source"]) == ("state restored", True)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (peer(head=b"", hangs=True), "no answer within"),
        (peer(b'{"lagexporter_state":1,', hangs=True), "no answer within"),
        (peer(b"<html>Sign in</html>"), "not JSON"),
        (peer(b'{"lagexporter_state":2}'), "format 2"),
        (peer(b'{"lagexporter_state":1,"shard":[0,1],"clusters":7}'), "damaged at clusters"),
        (peer(head=b"SSH-2.0-OpenSSH\r\n"), "no proper HTTP answer"),
        (peer(head=b"HTTP/1.1 404 Not Found\r\n\r\n"), "older than 0.3.0"),
        (peer(head=b"HTTP/1.1 401 Unauthorized\r\n\r\n"), "refuses this user"),
        (
            peer(head=b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (LARGEST + 1), hangs=True),
            "limit of 128 MiB",
        ),
    ],
)
def test_a_bad_peer_costs_one_line_and_the_file_is_used(file, log, monkeypatch, answer, cause):
    hangs = cause == "no answer within"
    monkeypatch.setattr(keeper, "PATIENCE", 0.5 if hangs else 60)
    with answer as source:
        process = start(log, **source, **({} if hangs else {"file": file}))

    assert cause in log[0]["cause"]
    assert "hunter2" not in str(log)
    assert (len(log), status_at(NEXT, process)) == ((1, "warming_up") if hangs else (2, "stalled"))


def test_a_peer_that_sends_without_a_length_is_cut_off_at_the_limit(log, monkeypatch):
    monkeypatch.setattr(keeper, "LARGEST", 1 << 20)
    with peer(b" " * (2 << 20), hangs=True) as source:
        start(log, **source)
    assert "limit of 1 MiB" in the_cause(log)


def test_no_peer_is_one_line(log):
    start(log, **{"from": f"{HOST}:{free_port()}"})
    assert "Connection refused" in the_cause(log)


def test_a_wrong_url_is_refused_by_name():
    with pytest.raises(SettingsError, match=r"^--state\.from: must be a URL"):
        Process(0, **{"from": "ftp://lag"})


def failing(name, number):
    return mock.patch(name, side_effect=OSError(number, os.strerror(number)))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (failing("os.fsync", errno.ENOSPC), "No space left on device"),
        (failing("os.open", errno.EROFS), "Read-only file system"),
        (mock.patch.object(keeper, "LARGEST", 100), "it is larger than the limit of 128 MiB"),
    ],
)
def test_saves_that_fail_cost_one_line_and_keep_the_last_good_file(file, good, log, fault, cause):
    process = start(log, file=file)
    process.poll(NEXT)
    log.clear()
    with fault:
        process.save()
        process.save()
    assert (the_cause(log), file.read_bytes(), list(file.parent.iterdir())) == (cause, good, [file])

    process.save()
    assert (log[-1]["event"], file.read_bytes()) == ("the state is being saved again", process.state())
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_disk_that_hangs_does_not_hold_up_the_end(file, log, monkeypatch):
    process, over = start(log, file=file), threading.Event()
    log.clear()
    monkeypatch.setattr(keeper, "PATIENCE", 0.1)
    monkeypatch.setattr(keeper, "_replace", lambda *_: over.wait())
    with process.keeper.saving():
        pass
    assert "no answer within" in the_cause(log)
    over.set()


def test_a_kill_during_a_save_keeps_the_last_good_file(file, good, log):
    script = (
        "import os, sys; from tests.state.process import Process\n"
        f"process = Process({NEXT.timestamp}, file=sys.argv[1])\n"
        "process.poller.idle.wait = lambda _: os.kill(os.getpid(), 9)\n"
        "process.save()"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, file], cwd=ROOT, check=False).returncode
        == -signal.SIGKILL
    )
    assert (file.read_bytes(), len(list(file.parent.iterdir()))) == (good, 2)

    process = start(log, file=file)
    assert status_at(NEXT, process) == "stalled"
    process.save()
    assert (list(file.parent.iterdir()), len(log)) == ([file], 1)


def test_it_saves_by_the_clock_and_makes_way_for_a_poll(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "SAVE_EVERY", 0.01)
    monkeypatch.setattr(keeper, "PATIENCE", 600)
    process = has_run(file=(file := tmp_path / "state.json"))
    process.poller.idle.clear()
    with process.clock(), process.keeper.saving():
        until(file.with_name("state.json.new").exists)
        with process.poller.monitor.lock:
            process.poll(NEXT)
        assert not file.exists()
        process.poller.idle.set()
        until(file.exists)
    assert json.loads(file.read_bytes())["clusters"][0]["origin"] == round(NEXT.timestamp * 1000)


def test_any_name_that_is_exported_comes_back(tmp_path):
    names, file = ["a\0b", 'é"\n', "rows"], tmp_path / "state.json"
    has_run([with_groups(THEN, names)], file=file).save()
    assert set(Process(NEXT.timestamp, file=file).poller.monitor.history.groups) == set(names)
