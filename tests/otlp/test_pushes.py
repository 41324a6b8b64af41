"""One push: its requests, what the collector may answer, and wrong settings."""

import asyncio
import gzip
import math
import ssl
import time
from collections import Counter
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse

from lagexporter.otlp import messages, samples, sending
from lagexporter.otlp.destination import read_destination
from lagexporter.otlp.pusher import Pusher
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from
from tests.support.collector import ENDED, Collector, points_of
from tests.support.exporter import Scrape
from tests.support.tools import ROOT


def page(*groups):
    lines = "".join(f'lag{{group="{group}"}} 1\n' for group in groups)
    return samples.page_of_text(f"# HELP lag Lag.\n# TYPE lag gauge\n{lines}")


def requests_for(some_page):
    return messages.requests(samples.changes(some_page, []), {}, 1)


def send(collector, some_page, path=""):
    destination = read_destination(collector.url + path, ":9308")
    return asyncio.run(sending.Sender(destination).send(requests_for(some_page)))


def test_every_family_reads_back_as_prometheus_clients_parser_has_it():
    text = (ROOT / "tests/views/golden.prom").read_text()
    points = [point for body in requests_for(samples.page_of_text(text)) for point in points_of(body)]
    assert [point[:3] for point in points] == [(each.name, each.labels, each.value) for each in Scrape(text)]


@pytest.mark.parametrize(
    ("count", "width", "sizes"), [(4500, 1, [2000, 2000, 500]), (40, 32_000, [17, 17, 6])]
)
def test_requests_are_bounded_in_points_and_in_bytes(count, width, sizes):
    groups = [f"{number:0{width}}" for number in range(count)]
    batches = [points_of(body) for body in requests_for(page(*groups))]
    assert [len(batch) for batch in batches] == sizes
    assert [point.labels["group"] for batch in batches for point in batch] == groups


_GROUPS = st.lists(st.sampled_from("abcdefgh"), unique=True)


@given(_GROUPS, st.lists(_GROUPS, max_size=3))
def test_just_the_series_that_are_gone_end_once_in_whatever_order_they_stood(now, earlier):
    found = samples.changes(page(*now), [page(*each) for each in earlier])

    expected = [(group, 1) for group in now] + [(group, None) for group in set().union(*earlier) - set(now)]
    assert Counter((series.decode().split('"')[1], value) for _, series, value in found) == Counter(expected)


PARTIAL = ExportMetricsServiceResponse(partial_success={"rejected_data_points": 1, "error_message": "MARKED"})
HTML, JSON = {"Content-Type": "text/html"}, {"Content-Type": "application/json"}


def explained(size):
    left_out = {"rejected_data_points": 1, "error_message": "x" * size}
    return ExportMetricsServiceResponse(partial_success=left_out).SerializeToString()


ANSWERS = {
    "login page": ([(200, HTML, b"<html>MARKED")], "refused", 1),
    "not protobuf": ([(200, {}, b"<html>")], "refused", 1),
    "text that parses": ([(200, HTML, b"hi")], "refused", 1),
    "other JSON": ([(200, JSON, b'{"login": "MARKED"}')], "refused", 1),
    "JSON": ([(202, JSON, b'{"partialSuccess": {}}')], "sent", 2),
    "empty": ([(200, HTML, b"")], "sent", 2),
    "partial": ([(200, {}, PARTIAL.SerializeToString())], "rejected", 2),
    "partial in JSON": ([(200, JSON, b'{"partialSuccess": {"rejectedDataPoints": "1"}}')], "rejected", 2),
    "partial at length": ([(200, {}, explained(100_000))], "rejected", 2),
    "too long": ([(200, {"Content-Encoding": "gzip"}, gzip.compress(explained(5 << 20)))], "refused", 1),
    "400": ([(400, {}, b"MARKED")], "rejected", 2),
    "401": ([(401, {}, b"MARKED" * 100_000)], "refused", 1),
    "500": ([(500, {"Retry-After": 0}, b"")], "refused", 1),
    "redirect": ([(307, {"Location": "/elsewhere"}, b"")], "refused", 1),
    "busy": ([(503, {}, b""), (429, {"Retry-After": "soon"}, b"")], "sent", 4),
    "gateway": ([(502, {}, b""), (504, {}, b"")], "sent", 4),
    "busy for long": ([(503, {}, b"")] * 3, "refused", 3),
    "hang-ups": ([None, (200, {"Content-Length": 9}, b"")], "sent", 4),
    "only hang-ups": ([None] * 3, "unreachable", 3),
}


@pytest.mark.parametrize(("answers", "result", "requests"), ANSWERS.values(), ids=ANSWERS)
def test_what_the_collector_may_answer(collector, monkeypatch, answers, result, requests):
    monkeypatch.setattr(messages, "MOST_POINTS", 1)
    monkeypatch.setattr(sending, "_PAUSES", (0, 0))
    first = iter(answers)
    collector.answer = lambda: next(first, (200, {}, b""))

    outcome = send(collector, page("a", "b"))

    assert (outcome.result, len(collector.requests)) == (result, requests)
    assert "MARKED" not in outcome.cause


def test_a_short_pause_is_waited_out_within_the_push(collector, monkeypatch):
    monkeypatch.setattr(sending, "_PAUSES", (0, 0))
    wanted = math.ceil(time.time() + 1)
    collector.answer = lambda: (
        (503, {"Retry-After": formatdate(wanted, usegmt=True)}, b"")
        if time.time() < wanted
        else (200, {}, b"")
    )
    assert send(collector, page("a")).result == "sent"
    assert len(collector.requests) <= 2


def test_an_unknown_certificate_gets_nothing(pki, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(pki.other_root.cert_file))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pki.server.cert_file, pki.server.key_file)
    with Collector(tls) as collector:
        outcome = send(collector, page("a"))
    assert outcome == ("unreachable", "TLS failed: unable to get local issuer certificate", False)
    assert collector.requests == []


def test_ends_are_kept_through_an_outage_in_bounded_memory(collector):
    pusher = Pusher(read_destination(collector.url, ":9308"), served=None)

    def push(*groups):
        collector.requests.clear()
        asyncio.run(pusher._push({"east": page(*groups)}))
        return {point.labels["group"]: point.value for point in collector.points()}

    push("stays", "before")
    collector.answer = lambda: (500, {}, b"")
    for number in range(10):
        push("stays", f"during-{number}")
    collector.answer = lambda: (200, {}, b"")

    assert push("stays") == {"stays": 1, "before": ENDED, "during-0": ENDED, "during-9": ENDED}
    assert push("stays") == {"stays": 1}


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ("", "/v1/metrics"),
        ("/otlp/", "/otlp/v1/metrics"),
        ("/v1/metrics", "/v1/metrics"),
        ("/a%2Fb?tenant=1", "/a%2Fb/v1/metrics?tenant=1"),
    ],
)
def test_the_path(collector, given, asked):
    send(collector, page("a"), given)
    assert [(each.path, each.headers["Content-Encoding"]) for each in collector.requests] == [(asked, "gzip")]


@pytest.mark.parametrize(
    ("ending", "value"),
    [
        ("HEADERS", "Authorization: Bearer MARKED"),
        ("HEADERS", "Authorization: Basic MARKED=="),
        ("METRICS_HEADERS", "a=MARKED%0D%0Ab"),
        ("TIMEOUT", "10s"),
        ("COMPRESSION", "zstd"),
        ("CERTIFICATE", "absent.crt"),
        ("CLIENT_CERTIFICATE", "absent.crt"),
        ("CLIENT_KEY", "alone.key"),
    ],
)
def test_a_wrong_variable_is_named_and_its_secret_is_not(monkeypatch, ending, value):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{ending}", value)
    with pytest.raises(SettingsError, match=f"OTEL_EXPORTER_OTLP_{ending}") as raised:
        read_destination("https://collector.invalid", ":9308")
    assert "MARKED" not in str(raised.value)


@pytest.mark.parametrize("url", ["collector:4318", "https://me:MARKED@a.invalid", "http://a.invalid:MARKED"])
def test_a_wrong_endpoint_is_named_and_not_shown(url):
    with pytest.raises(SettingsError, match=r"otlp\.endpoint: ") as raised:
        read_destination(settings_from({"otlp.endpoint": url}, require_server=False).otlp.endpoint, ":9308")
    assert "MARKED" not in str(raised.value)
