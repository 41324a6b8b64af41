"""The daemon's log: it never holds anything up, and it tells of settings that leave nothing."""

import contextlib
import json
import os
import signal
import subprocess

import psutil
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support.exporter import COMMAND, Scrape, environment, get
from tests.support.kafka import commit, create_topic, unique
from tests.support.waiting import until

DROPPED = "lagexporter_log_lines_dropped_total"
TALKATIVE = "--log.level=debug", "--log.enable-sarama", "--kafka.property=debug=all"


def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    return reading, writing


@pytest.fixture
def unread(lab):
    """Starts a daemon whose log is a full pipe. Returns the process, the pipe and a function that scrapes."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            address, (reading, writing) = f"{HOST}:{free_port()}", full_pipe()
            command = [*COMMAND, "--kafka.server", lab.bootstrap, f"--web.listen-address={address}", *flags]
            command += ["--poll.interval=50ms", "--kafka.version=2.0.0"]  # The latter is warned of at once.
            daemon = stack.enter_context(subprocess.Popen(command, stderr=writing, env=environment()))
            stack.callback(daemon.kill)
            os.close(writing)

            def scrape():
                with contextlib.suppress(OSError):
                    return Scrape(get(f"http://{address}/metrics", timeout=10).text)
                return Scrape("")

            return daemon, stack.enter_context(os.fdopen(reading)), scrape

        yield start


def test_lines_that_nobody_takes_are_dropped_counted_and_told_of(unread):
    daemon, log, scrape = unread(*TALKATIVE, "--log.format=json")
    until(lambda: scrape().value(DROPPED), timeout=40)
    polls = scrape().polls
    until(lambda: scrape().polls > polls + 1)
    dropped = scrape().value(DROPPED)

    daemon.terminate()
    events = [json.loads(line) for line in log if line.strip()]

    assert daemon.wait(60) == 0
    assert sum(each["lines"] for each in events if each["event"] == "dropped log lines") >= dropped
    assert "stopping" in [each["event"] for each in events]


def test_neither_a_worker_nor_the_exit_waits_for_the_log(unread):
    daemon, _, scrape = unread()
    until(lambda: scrape().value("lagexporter_up"), timeout=40)
    for worker in psutil.Process(daemon.pid).children():
        with open(f"/proc/{worker.pid}/fd/2", "wb", buffering=0, opener=without_waiting) as stderr:
            assert stderr.write(b"a worker's own line\n")

    daemon.terminate()

    assert daemon.wait(60) == 0


def without_waiting(path, flags):
    return os.open(path, flags | os.O_NONBLOCK)


@pytest.mark.slow
def test_a_workers_last_words_reach_the_log(exporter):
    daemon = exporter(
        f"--kafka.server={HOST}:{free_port()}", "--kafka.timeout=1s", env={"PYTHONFAULTHANDLER": 1}
    )
    daemon.scrape_until(lambda scrape: scrape.polls)

    for worker in daemon.children():
        worker.send_signal(signal.SIGABRT)

    until(lambda: "Fatal Python error: Aborted" in daemon.log(), timeout=30)


def test_a_filter_on_the_next_line_works(lab, exporter, group_at, tmp_path):
    group, topic = group_at(4, [10])
    file = tmp_path / "s.yaml"
    file.write_text(f"group:\n  filter: >\n    ^{group}$\ntopic:\n  filter: |\n    ^{topic}$\n")

    daemon = exporter("--kafka.server", lab.bootstrap, "--config.file", file)

    assert daemon.next_poll().value("kafka_consumergroup_total_lag") == 6
    assert "level=warning" not in daemon.log()


def test_a_filter_that_leaves_nothing_is_warned_of(lab, exporter, group_at, tmp_path):
    group_at(4, [10])
    file = tmp_path / "s.yaml"
    file.write_text(f"""
        metrics: {{detail: topic, detail-groups: ^no-such$}}
        clusters:
          - {{name: a, kafka.server: "{lab.bootstrap}", group.filter: ^no-such$}}
          - {{name: b, kafka.server: "{lab.bootstrap}", topic.exclude: .}}
          - {{name: c, kafka.server: "{lab.bootstrap}"}}
    """)

    daemon = exporter("--config.file", file, "--log.format=json")

    def warnings():
        events = map(json.loads, daemon.log().split("\n")[:-1])
        return {(each.get("kafka_cluster"), each["event"]) for each in events if each["level"] == "warning"}

    expected = {
        ("a", "--group.filter and --group.exclude leave no group"),
        ("b", "--topic.filter and --topic.exclude leave no topic"),
        ("c", "--metrics.detail-groups matches no group"),
    }
    until(lambda: expected <= warnings(), timeout=30)
    assert {cluster for cluster, event in warnings() if " leave no " in event} == {"a", "b"}


def test_polls_end_while_librdkafka_tells_all_about_many_tails(lab, exporter):
    group, topic = unique(), create_topic(lab, ends=[5] * 200)
    commit(lab, group, topic, [1] * 200)

    daemon = exporter(
        "--kafka.server", lab.bootstrap, f"--group.filter={group}", *TALKATIVE, "--log.format=json"
    )

    assert daemon.scrape_until(lambda scrape: scrape.polls >= 4).value("kafka_consumergroup_total_lag") == 800
