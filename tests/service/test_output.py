"""What comes out of the daemon and the commands, byte for byte."""

import gzip
import json
import subprocess
import tomllib

import lagexporter
from lagexporter.lab.ports import free_port
from lagexporter.logs import Repeats
from tests.support.exporter import COMMAND, Scrape, call, get, run
from tests.support.kafka import commit, create_topic, unique
from tests.support.tools import ROOT
from tests.support.waiting import until


def test_the_version_is_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert run("--version").stdout == f"lagexporter {project['version']}\n"
    assert lagexporter.__version__ == project["version"]


def test_gzip_is_sent_only_on_request(lab, exporter):
    daemon = exporter("--kafka.server", lab.bootstrap, interval="1h")
    until(lambda: daemon.get("/-/ready").status == 200)

    zipped = daemon.get("/metrics", {"Accept-Encoding": "br, gzip;q=0.5"})
    plain = daemon.get("/metrics", {"Accept-Encoding": "gzip;q=0, identity"})

    assert (zipped.headers["Content-Encoding"], plain.headers["Content-Encoding"]) == ("gzip", None)
    assert plain.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    kafka_part = plain.text.partition("# HELP lagexporter_")[0]
    assert gzip.decompress(zipped.body).decode().startswith(kafka_part)
    assert Scrape(kafka_part).value("kafka_brokers") == 1


def test_logs_are_json_on_request(exporter):
    daemon = exporter(f"--kafka.server=127.0.0.1:{free_port()}", "--kafka.timeout=1s", "--log.format=json")
    until(lambda: "cannot read Kafka" in daemon.log())
    daemon.stop()

    events = [json.loads(line) for line in daemon.log().splitlines()]

    assert [(event["level"], event["event"]) for event in events] == [
        ("info", "listening"), ("error", "cannot read Kafka"), ("info", "stopping"),
    ]  # fmt: skip


def test_a_group_name_cannot_steer_the_terminal(lab):
    group = unique("evil\x1b[2J\n")
    commit(lab, group, create_topic(lab, ends=[1]), 0)

    shown = call("--kafka.server", lab.bootstrap, "describe", group).stdout

    assert "\x1b" not in shown
    assert r"evil\x1b[2J\n" in shown


def test_a_fault_is_told_ever_more_rarely_even_if_it_flaps():
    repeats, told = Repeats(), []
    for poll in range(2000):
        repeats.next_round()
        told += [repeats.count("fault")] if poll % 2 else []
    for _ in range(11):
        repeats.next_round()

    assert list(filter(None, told)) == [1, 10, 100, 1000]
    assert repeats.count("fault") == 1


def test_polls_go_on_when_the_log_cannot_be_written(lab):
    address = f"127.0.0.1:{free_port()}"
    flags = f"--web.listen-address={address}", "--poll.interval=200ms", "--log.level=debug"
    with subprocess.Popen(
        [*COMMAND, "--kafka.server", lab.bootstrap, *flags], stderr=subprocess.PIPE
    ) as daemon:
        try:
            assert b"listening" in daemon.stderr.readline()
            daemon.stderr.close()

            until(lambda: Scrape(get(f"http://{address}/metrics").text).polls > 5)
        finally:
            daemon.kill()
