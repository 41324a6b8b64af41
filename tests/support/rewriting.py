"""A proxy that changes a broker's answers into those that only other brokers than Apache Kafka give."""

import contextlib
import io
import socket
import socketserver
import struct
import threading

from kio.index import load_response_schema
from kio.serial import entity_reader, entity_writer

from lagexporter.lab.ports import HOST, free_port

DESCRIBE_GROUPS, LIST_GROUPS, API_VERSIONS, DESCRIBE_CONFIGS = 15, 16, 18, 32


@contextlib.contextmanager
def rewriting(lab, rewrite):
    """The address of a proxy to a lab of one node. `rewrite(api_key, version, frame)` returns a response's frame."""
    broker, proxy = int(lab.bootstrap.split(":")[1]), free_port()

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            upstream = socket.create_connection((HOST, broker))
            with contextlib.suppress(OSError), upstream, upstream.makefile("rb") as answers:
                while request := _read_frame(self.rfile):
                    _send_frame(upstream, request)
                    if not (response := _read_frame(answers)):
                        break
                    # Clients must go on talking to the proxy once they learn the broker's address.
                    response = response.replace(_on_the_wire(broker), _on_the_wire(proxy))
                    _send_frame(self.request, rewrite(*struct.unpack_from(">hh", request), response))

    with socketserver.ThreadingTCPServer((HOST, proxy), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{HOST}:{proxy}"
        finally:
            server.shutdown()


def edited(api_key, version, frame, edit):
    """The frame, with its response replaced by `edit(response)`. Both are kio's dataclasses."""
    schema = load_response_schema(api_key, version)
    _, start = entity_reader(schema.__header_schema__)(frame, 0)
    body = io.BytesIO()
    entity_writer(schema)(body, edit(entity_reader(schema)(frame, start)[0]))
    return frame[:start] + body.getvalue()


def is_flexible(api_key, version):
    return load_response_schema(api_key, version).__flexible__


def _on_the_wire(port):
    return HOST.encode() + struct.pack(">i", port)


def _read_frame(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def _send_frame(connection, frame):
    connection.sendall(struct.pack(">i", len(frame)) + frame)
