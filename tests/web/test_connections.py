"""The real daemon's port under careless clients: too many of them, and requests that are not HTTP."""

import contextlib
import re
import select
import socket
import ssl
import urllib.request

import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support import exporter as support
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def start(exporter, monkeypatch):
    """Starts a daemon that may open 64 files, and whose broker is down."""
    monkeypatch.setattr(support, "COMMAND", ["sh", "-c", 'ulimit -n 64; exec "$@"', "sh", *support.COMMAND])
    return lambda *flags: exporter(f"--kafka.server={HOST}:{free_port()}", "--kafka.timeout=1s", *flags)


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def connect(daemon, request=b""):
            connection = stack.enter_context(socket.create_connection((HOST, daemon.port), timeout=30))
            connection.sendall(request)
            return connection

        yield connect


def warnings(daemon):
    daemon.stop()
    assert "Traceback" not in daemon.log()
    return [line for line in daemon.log().splitlines() if "level=warning" in line]


def test_idle_connections_make_way_for_a_scrape_and_for_a_new_worker(start, connect):
    daemon = start()
    daemon.scrape_until(lambda scrape: scrape.polls)
    for request in [b"", b"GET /metr", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n", b""] * 20:
        connect(daemon, request)

    assert daemon.get("/metrics", timeout=20).status == 200
    for worker in daemon.children():
        worker.kill()
    assert daemon.next_poll().find("lagexporter_poll_errors_total", stage="worker") == []
    (line,) = [line for line in warnings(daemon) if "lost a worker" not in line]
    assert "ulimit -n" in line


def test_so_do_those_that_never_begin_their_handshake(start, connect, pki):
    tls = f"--server.tls.cert-file={pki.server.cert_file}", f"--server.tls.key-file={pki.server.key_file}"
    daemon = start("--server.tls.enabled", *tls)
    for _ in range(80):
        connect(daemon)

    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=pki.root.cert_file))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
    with opener.open(f"https://{HOST}:{daemon.port}/metrics", timeout=20) as response:
        assert response.status == 200
    assert len(warnings(daemon)) == 1


def test_waiting_probes_are_not_cut_off_and_leave_room_for_a_scrape(start, connect):
    daemon = start()
    request = b"GET /probe/offset?group=g&timeout=5m HTTP/1.1\r\nHost: a\r\n\r\n"
    probes = [connect(daemon, request) for _ in range(80)]

    def answered():
        return select.select(probes, [], [], 0)[0]

    def waiting():
        return support.Scrape(daemon.get("/metrics", timeout=20).text).value("lagexporter_probe_waits")

    until(lambda: waiting() + len(answered()) == 80, timeout=30)
    # Read to their end: a refused one that stayed open would keep the next client waiting.
    (refusal,) = {re.sub(rb"Date: .*\n", b"", probe.makefile("rb").read()) for probe in answered()}
    assert refusal.startswith(b"HTTP/1.1 429")
    assert b"Connection: close" in refusal
    assert waiting() >= 20


def test_malformed_requests_get_one_line_that_quotes_nothing(start, connect):
    daemon = start()
    head = b"GET /metrics HTTP/1.1\r\nHost: a\r\n"
    for request in (
        b"GET /MARKED" + b"a" * 9000 + b" HTTP/1.1\r\nHost: a\r\n\r\n",
        head + b"Authorization: MARKED" + b"a" * 9000 + b"\r\n\r\n",
        head + b"MARKED\r\n\r\n",
        head + b"A: b\r\n" * 200 + b"\r\n",
        head + b"Transfer-Encoding: chunked\r\n\r\nMARKED\r\n",
        head + b"Content-Encoding: gzip\r\nContent-Length: 6\r\n\r\nMARKED",
        b"GET http://[MARKED HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET http://a:MARKED/ HTTP/1.1\r\nHost: a\r\n\r\n",
    ):
        with connect(daemon, request).makefile("rb") as response:
            response.read()

    until(lambda: daemon.get("/healthz").status == 200)
    (line,) = warnings(daemon)
    assert "malformed" in line
    assert "MARKED" not in daemon.log()
