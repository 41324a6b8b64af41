"""The daemon's own processes: a worker that is lost, and a daemon that is told to stop."""

import math
import signal
import socket
from concurrent.futures import Future

import psutil
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.faults.workers import stopped_in_mid_poll
from tests.support.exporter import alive
from tests.support.kafka import commit, create_topic, unique
from tests.support.relay import OFFSET_FETCH
from tests.support.relayed import errors
from tests.support.rewriting import DESCRIBE_CONFIGS, rewriting
from tests.support.waiting import until

LAG = "kafka_consumergroup_total_lag"


@pytest.fixture
def start(lab, exporter):
    """Starts a daemon that watches one group, whose lag is 6."""
    name = create_topic(lab, unique(), ends=[10])
    commit(lab, name, name, 4)
    filters = f"--group.filter={name}", f"--topic.filter={name}"
    return lambda *args: exporter("--kafka.server", lab.bootstrap, "--kafka.timeout=30s", *filters, *args)


@pytest.fixture
def doomed(lab, exporter, group_at):
    """What starts a daemon whose group lags by 6, and a list. A request that is put there kills its worker, once."""
    group, topic = group_at(4, [10])
    fatal, started = [], Future()

    def kill_before_answering(api_key, _version, frame):
        if api_key in fatal:
            (worker,) = started.result().children()
            worker.kill()
            fatal.clear()
        return frame

    with rewriting(lab, kill_before_answering) as address:

        def start():
            filters = f"--group.filter={group}", f"--topic.filter={topic}"
            started.set_result(exporter("--kafka.server", address, "--kafka.timeout=30s", *filters))
            return started.result()

        yield start, fatal


def test_killing_the_worker_in_mid_poll_loses_no_scrape(doomed):
    start, fatal = doomed
    daemon = start()
    daemon.next_poll()
    for kills in 1, 2, 3:
        fatal.append(OFFSET_FETCH)
        later = math.inf
        while (scrape := daemon.scrape()).polls < later:
            assert scrape.value(LAG) == 6
            assert scrape.value("lagexporter_poll_complete") == 1
            if later == math.inf and not fatal:
                later = daemon.scrape().polls + 2
        assert scrape.value(LAG) == 6
        assert scrape.value("lagexporter_worker_restarts_total") == kills


def test_a_worker_that_is_lost_after_the_reading_leaves_the_lag_and_is_counted(doomed):
    """The questions that follow are not asked again: what the worker had to tell of them went with it."""
    start, fatal = doomed
    fatal.append(DESCRIBE_CONFIGS)
    daemon = start()
    first = daemon.scrape_until(lambda scrape: scrape.polls)
    assert first.value(LAG) == 6
    assert errors(first) == {("topic_facts", "worker_failed"): 1}
    assert daemon.next_poll().value("lagexporter_poll_complete") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_stops_the_daemon_and_both_workers(start, number):
    daemon = start()
    group = daemon.next_poll().find(LAG)[0].labels["consumergroup"]
    assert (daemon.get("/healthz").status, len(daemon.children())) == (200, 1)
    assert daemon.get(f"/probe/offset?group={group}&offset=4").status == 200
    children = daemon.children()
    assert len(children) == 2

    daemon.process.send_signal(number)
    assert daemon.process.wait(60) == 0
    assert not any(map(alive, children))
    assert "Traceback" not in daemon.log()


def test_sigterm_does_not_wait_for_a_silent_broker(exporter):
    with socket.create_server((HOST, free_port())) as silent:
        silent.settimeout(90)
        daemon = exporter("--kafka.server", f"{HOST}:{silent.getsockname()[1]}", "--kafka.timeout=4m")
        with silent.accept()[0]:
            children = daemon.children()
            assert daemon.stop() == 0
    assert children
    assert not any(map(alive, children))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_even_a_frozen_worker_ends_with_the_daemon(start, number):
    daemon = start()
    worker = stopped_in_mid_poll(daemon)
    try:
        daemon.process.send_signal(number)
        daemon.process.wait(60)
        until(lambda: not alive(worker), timeout=30)
    finally:
        if alive(worker):
            worker.kill()


def test_only_the_workers_load_the_kafka_client(lab, exporter, group_at):
    group, _ = group_at(1, [3])
    daemon = exporter("--kafka.server", lab.bootstrap, "--group.filter", group, "--lag.read-tail")
    daemon.scrape_until(lambda scrape: scrape.value("kafka_consumergroup_total_lag") == 2)
    assert daemon.get(f"/probe/offset?group={group}&max_lag=2").status == 200
    assert daemon.get("/api/v1/groups").status == 200

    def loads_client(process):
        return any("confluent_kafka" in mapped.path for mapped in process.memory_maps())

    assert not loads_client(psutil.Process(daemon.pid))
    assert all(map(loads_client, daemon.children()))
    assert daemon.children()


BUG = """
import sys
if "lagexporter.worker" in sys.orig_argv:
    from lagexporter.reader import read
    def planted(*_):
        raise ValueError("a planted bug")
    read._exists = planted
"""


def test_a_bug_in_the_worker_is_logged_once_with_its_traceback(start, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(BUG)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    daemon = start()

    scrape = daemon.scrape_until(lambda scrape: scrape.polls >= 3)

    assert scrape.value("lagexporter_up") == 0
    (line,) = (line for line in daemon.log().splitlines() if "Traceback" in line)
    assert all(part in line for part in ("level=error", "in planted", "ValueError: a planted bug"))
