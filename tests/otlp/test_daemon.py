"""The daemon pushes beside its polls, whatever the collector does."""

import os
import ssl
import sys
import time
from email.utils import formatdate

import psutil
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support import exporter as support
from tests.support.collector import ENDED, Collector
from tests.support.waiting import until

LAG, PUSHES = "kafka_consumergroup_total_lag", "lagexporter_otlp_pushes_total"


@pytest.fixture
def start(lab, exporter, group_at):
    group, topic = group_at(4, [10])
    flags = f"--kafka.server={lab.bootstrap}", f"--group.filter={group}", f"--topic.filter={topic}"
    return lambda *more, **options: exporter(*flags, *more, **options)


def run_first(monkeypatch, code):
    """Daemons started from now on run this before `main`."""
    program = f"import sys; from lagexporter.cli.main import main; {code}; sys.exit(main())"
    monkeypatch.setattr(support, "COMMAND", [sys.executable, "-c", program])


def test_polls_go_on_and_nothing_queues_while_the_collector_hangs(start, collector):
    collector.awake.clear()
    daemon = start(f"--otlp.endpoint={collector.url}", env={"OTEL_EXPORTER_OTLP_TIMEOUT": 0})
    until(lambda: collector.requests)

    polls = daemon.scrape().polls + 5
    daemon.scrape_until(lambda scrape: scrape.polls >= polls and scrape.value(LAG) == 6)
    assert len(collector.requests) == 1

    collector.awake.set()
    until(lambda: len(collector.requests) > 1)
    assert collector.points("lagexporter_polls_total")[1].value >= polls
    assert daemon.scrape().value("lagexporter_otlp_skipped_polls_total") >= 4

    collector.awake.clear()
    assert daemon.stop() == 0


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_a_long_pause_holds_for_later_polls_and_for_the_stop(start, collector, form):
    pause = 1200 if form == "seconds" else formatdate(time.time() + 1200, usegmt=True)
    collector.answer = lambda: (429, {"Retry-After": pause}, b"")
    daemon = start(f"--otlp.endpoint={collector.url}", env={"OTEL_EXPORTER_OTLP_TIMEOUT": 3000})

    ended = daemon.scrape_until(lambda scrape: any(scrape.by("result", PUSHES).values()))
    later = daemon.scrape_until(lambda scrape: scrape.polls >= ended.polls + 3)

    assert daemon.stop() == 0
    assert (len(collector.requests), later.value(PUSHES, result="refused")) == (1, 1)
    assert "asked for a pause" in daemon.log()


def test_pushes_go_on_after_a_pause(start, collector):
    first = iter([(429, {"Retry-After": 4}, b"")])
    collector.answer = lambda: next(first, (200, {}, b""))
    daemon = start(f"--otlp.endpoint={collector.url}", env={"OTEL_EXPORTER_OTLP_TIMEOUT": 3000})

    daemon.scrape_until(lambda scrape: scrape.value(PUSHES, result="sent"))

    refused, sent, *_ = collector.points("lagexporter_polls_total")
    assert sent.time - refused.time >= 4e9


def test_a_dead_collector_is_counted_and_logged_once(start):
    daemon = start(f"--otlp.endpoint=http://{HOST}:{free_port()}/?key=MARKED")

    scrape = daemon.scrape_until(lambda scrape: (scrape.value(PUSHES, result="unreachable") or 0) >= 2)

    assert scrape.value(LAG) == 6
    assert daemon.log().count('cause="Connection refused" pushes=1\n') == 1
    assert "pushes=2\n" not in daemon.log()
    assert "MARKED" not in daemon.log()
    names = {sample.name for sample in scrape if "otlp" in sample.name}
    assert names == {PUSHES, "lagexporter_otlp_skipped_polls_total"}
    assert [*scrape.by("result", PUSHES)] == [
        "sent",
        "rejected",
        "refused",
        "unreachable",
        "timed_out",
        "error",
    ]


def test_an_expired_poll_is_ended_and_not_pushed_again(start, collector, tmp_path, monkeypatch):
    hurry = "real = freshness.now; freshness.now = lambda: 8 * real(); pusher._REPEAT_AFTER = 0.3"
    run_first(
        monkeypatch,
        f"from lagexporter.service import freshness; from lagexporter.otlp import pusher; {hurry}",
    )
    properties, pipe = tmp_path / "client.properties", tmp_path / "pipe"
    properties.write_text("client.id=blocked\n")
    start(f"--otlp.endpoint={collector.url}", "--kafka.config-file", properties)
    until(lambda: collector.points(LAG))

    os.mkfifo(pipe)
    pipe.replace(properties)  # Each poll opens it, which now blocks.
    until(lambda: [point.value for point in collector.points("lagexporter_up")][-3:] == [0, 0, 0])

    expired_at = [point.time for point in collector.points("lagexporter_up") if point.value == 1][-1] + 1
    since = [
        point for point in collector.points() if point.time >= expired_at and point.name.startswith("kafka_")
    ]
    assert {point.value for point in since} == {ENDED}
    assert [point.name for point in since].count(LAG) == 1


def test_the_standard_variables(start, pki):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki.root.cert_file)
    tls.load_cert_chain(pki.server.cert_file, pki.server.key_file)
    tls.verify_mode = ssl.CERT_REQUIRED
    env = {
        "OTEL_EXPORTER_OTLP_HEADERS": "x-general=1",
        "OTEL_EXPORTER_OTLP_METRICS_HEADERS": "Authorization=Basic%20YTpi==, X-Scope-OrgID = a%2Cb",
        "OTEL_EXPORTER_OTLP_CERTIFICATE": pki.root.cert_file,
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": pki.client.cert_file,
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": pki.client.key_file,
        "OTEL_EXPORTER_OTLP_COMPRESSION": "none",
        "OTEL_EXPORTER_OTLP_TIMEOUT": 1500,
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=beaten,service.instance.id=pod-1",
        "OTEL_SERVICE_NAME": "lag",
    }
    with Collector(tls) as collector:
        daemon = start(f"--otlp.endpoint={collector.url}", env=env)
        request = until(lambda: collector.requests)[0]
        collector.awake.clear()
        daemon.scrape_until(lambda scrape: scrape.value(PUSHES, result="timed_out"))

    wanted = "Authorization", "X-Scope-OrgID", "X-General", "Content-Encoding", "Content-Type"
    assert [request.headers[name] for name in wanted] == [
        "Basic YTpi==",
        "a,b",
        None,
        None,
        "application/x-protobuf",
    ]
    assert request.resource == {"service.name": "lag", "service.instance.id": "pod-1"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_without_the_flag_nothing_is_loaded_or_sent(start, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "wrong"}
    daemon = start(env=env)

    scrape = daemon.next_poll()

    assert (collector.requests, scrape.find(PUSHES)) == ([], [])

    def has_protobuf(pid):
        return any("_upb" in each.path for each in psutil.Process(pid).memory_maps())

    assert (has_protobuf(daemon.pid), has_protobuf(os.getpid())) == (False, True)
