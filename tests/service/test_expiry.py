"""Numbers are served only while the poll loop shows signs of life."""

import os
import signal
import socket
import sys

import pytest

from lagexporter.lab.ports import HOST
from tests.support import exporter as support
from tests.support.exporter import Scrape
from tests.support.waiting import until

LAG = "kafka_consumergroup_total_lag"

HURRIED = """
import sys
from lagexporter.cli.main import main
from lagexporter.service import freshness
real = freshness.now
freshness.now = lambda: {times} * real()
sys.exit(main())
"""


@pytest.fixture
def hurry(monkeypatch):
    """Daemons started after `hurry(3)` judge their polls' age by a clock that runs three times as fast."""
    return lambda times: monkeypatch.setattr(
        support, "COMMAND", [sys.executable, "-c", HURRIED.format(times=times)]
    )


def assert_expired(scrape):
    assert (scrape.value("lagexporter_up"), scrape.value("lagexporter_poll_complete")) == (0, 0)
    assert [
        sample.name for sample in scrape if sample.name.startswith(("kafka_", "lagexporter_groups"))
    ] == []


def ask(daemon):
    """A scrape that waits in the kernel, and so is the first thing that a paused daemon sees."""
    connection = socket.create_connection((HOST, daemon.port), timeout=90)
    connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
    return connection


def answer(connection):
    with connection, connection.makefile("rb") as response:
        return Scrape(response.read().partition(b"\r\n\r\n")[2].decode())


def test_a_blocked_poll_and_a_paused_process_serve_no_numbers(lab, exporter, group_at, tmp_path, hurry):
    """The two share one wait: the paused one stops first and has less patience, so it expires first."""
    hurry(3)
    group, topic = group_at(4, [10])
    flags = "--kafka.server", lab.bootstrap, f"--group.filter={group}", f"--topic.filter={topic}"
    properties, pipe = tmp_path / "client.properties", tmp_path / "pipe"
    properties.write_text("client.id=blocked\n")
    paused = exporter(*flags, "--kafka.timeout=5s")
    blocked = exporter(*flags, "--kafka.timeout=15s", "--kafka.config-file", properties)
    for daemon in paused, blocked:
        daemon.scrape_until(lambda scrape: scrape.value(LAG) == 6 and scrape.polls > 3)

    workers = paused.children()
    paused.process.send_signal(signal.SIGSTOP)
    try:
        for worker in workers:
            worker.kill()  # Or a new poll might end before the scrape is answered.
        os.mkfifo(pipe)
        pipe.replace(properties)  # Each poll opens it, which now blocks, as on a hung network disk.
        until(lambda: blocked.scrape().value("lagexporter_up") == 0, timeout=60, every=0.5)
        waiting = ask(paused)
    finally:
        paused.process.send_signal(signal.SIGCONT)

    assert_expired(answer(waiting))
    assert_expired(blocked.scrape())
    for route in "groups", f"groups/{group}", f"group?name={group}":
        response = blocked.get(f"/api/v1/{route}")
        assert (response.status, response.json()["up"]) == (503, False)
        assert response.json()["error"].startswith("cannot tell: the next poll is overdue")
    (cluster,) = blocked.get("/api/v1/status").json()["clusters"]
    assert (cluster["up"], cluster["complete"]) == (False, False)
    assert [blocked.get(route).status for route in ("/healthz", "/-/ready")] == [200, 200]
    until(lambda: blocked.log().count("the next poll is overdue") == 1)

    with properties.open("w") as unblocking:
        properties.unlink()
        properties.write_text("client.id=blocked\n")
        unblocking.write("client.id=blocked\n")
    for daemon in paused, blocked:
        daemon.scrape_until(lambda scrape: scrape.value(LAG) == 6)
    # What a poll read before it stood still is old too.
    assert blocked.scrape().value("lagexporter_poll_errors_total", stage="internal", reason="timed_out") == 1


@pytest.mark.slow
def test_a_long_poll_counts_while_the_worker_is_heard(exporter, hurry):
    """It waits 6 s for a silent broker, and may stand still for 3.6 s."""
    hurry(10)
    with socket.create_server((HOST, 0)) as silent:
        daemon = exporter(f"--kafka.server={HOST}:{silent.getsockname()[1]}", "--kafka.timeout=6s")
        until(lambda: daemon.get("/-/ready").status == 200, every=0.3)

        scrape = daemon.scrape()

    assert set(scrape.by("stage", "lagexporter_poll_errors_total")) == {"metadata"}
