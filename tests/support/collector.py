"""An OTLP/HTTP receiver on loopback that keeps what it gets, and misbehaves on request."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from lagexporter.lab.ports import HOST

ENDED = "ended"


class Point(NamedTuple):
    name: str
    labels: dict[str, str]
    value: object
    time: int


def attributes(holder):
    return {each.key: each.value.string_value for each in holder.attributes}


def points_of(body):
    (sender,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
    return [
        Point(metric.name, attributes(each), ENDED if each.flags else each.as_double, each.time_unix_nano)
        for metric in sender.scope_metrics[0].metrics
        for each in getattr(metric, metric.WhichOneof("data")).data_points
    ]


class Request(NamedTuple):
    path: str
    headers: object
    body: bytes

    @property
    def resource(self):
        return attributes(ExportMetricsServiceRequest.FromString(self.body).resource_metrics[0].resource)


class Collector:
    """`answer()` gives the status, headers and body, or None to hang up. While `awake` is clear, requests hang."""

    def __init__(self, tls=None):
        self.requests, self.answer, self.awake = [], lambda: (200, {}, b""), threading.Event()
        self.awake.set()
        self._server = ThreadingHTTPServer((HOST, 0), _Handler)
        self._server.collector, self._server.handle_error = self, lambda *_: None  # Senders hang up.
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()

    def points(self, name=None):
        every = (point for request in list(self.requests) for point in points_of(request.body))
        return [point for point in every if name in (None, point.name)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server.collector, self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        collector.requests.append(Request(self.path, self.headers, body))
        collector.awake.wait()
        if not (reply := collector.answer()):
            return
        status, headers, answer = reply
        self.send_response(status)
        for name, value in {"Content-Length": len(answer), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
