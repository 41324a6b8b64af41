"""Where to push, how, and as whom: --otlp.endpoint and OpenTelemetry's standard variables."""

import os
import re
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from yarl import URL

from lagexporter import logs
from lagexporter.settings import SettingsError, pem
from lagexporter.settings.addresses import listen_address
from lagexporter.settings.errors import quoted

_METRICS_PATH = "/v1/metrics"
_DEFAULT_TIMEOUT = 10.0
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)


@dataclass(frozen=True, slots=True)
class Destination:
    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    timeout: float | None
    gzip: bool
    resource: dict[str, str]

    def tls(self) -> ssl.SSLContext | None:
        """From the files as they now stand."""
        return _tls() if self.url.scheme == "https" else None


def read_destination(endpoint: str, listening_on: str) -> Destination:
    destination = Destination(_url(endpoint), _headers(), _timeout(), _gzip(), _resource(listening_on))
    if not destination.tls():
        unused = map(_variable, ("CERTIFICATE", "CLIENT_CERTIFICATE"))
        logs.say(f"{name} does nothing, as --otlp.endpoint is not https" for name, value in unused if value)
    name, protocol = _variable("PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        logs.say([f"{name} is ignored: only http/protobuf is sent, for which the usual port is 4318"])
    return destination


def _variable(ending: str) -> tuple[str, str]:
    """The name and the value. The one for metrics beats the general one, and an empty one is not set."""
    for name in f"OTEL_EXPORTER_OTLP_METRICS_{ending}", f"OTEL_EXPORTER_OTLP_{ending}":
        if value := os.environ.get(name, "").strip():
            return name, value
    return name, ""


def _url(endpoint: str) -> URL:
    try:
        url = URL(endpoint)
    except ValueError:
        raise SettingsError("--otlp.endpoint: has a wrong host or port") from None
    path = url.raw_path.rstrip("/").removesuffix(_METRICS_PATH) + _METRICS_PATH
    return url.with_path(path, encoded=True, keep_query=True)


def _pairs(name: str, text: str) -> dict[str, str]:
    pieces = [piece.partition("=") for piece in text.split(",") if piece.strip()]
    pairs = {unquote(key.strip()): unquote(value.strip()) for key, _, value in pieces}
    if not all(key.strip() and equals for key, equals, _ in pieces):
        raise SettingsError(f"{name}: must be NAME=VALUE,NAME=VALUE, with %2C for a comma in a value")
    if not all((key + value).isprintable() for key, value in pairs.items()):
        raise SettingsError(f"{name}: holds a line break or another control character")
    return pairs


def _headers() -> dict[str, str]:
    name, text = _variable("HEADERS")
    headers = _pairs(name, text)
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise SettingsError(f"{name}: must be NAME=VALUE, and a header's name has no space or colon")
    return {key.lower(): value for key, value in headers.items()}


def _timeout() -> float | None:
    """The specification says milliseconds, and 0 for no limit. OpenTelemetry's Python SDK reads seconds."""
    name, text = _variable("TIMEOUT")
    if not text:
        return _DEFAULT_TIMEOUT
    if not re.fullmatch("[0-9]{1,10}", text):
        raise SettingsError(f"{name}: {quoted(text)} is not a whole number of milliseconds")
    if 0 < int(text) < 100:
        logs.say([f"{name} is in milliseconds, and {text} leaves the collector little time"])
    return int(text) / 1000 or None


def _gzip() -> bool:
    name, text = _variable("COMPRESSION")
    if text.lower() not in ("", "gzip", "none"):
        raise SettingsError(f"{name}: {quoted(text)} is not supported; use gzip or none")
    return text.lower() != "none"


def _resource(listening_on: str) -> dict[str, str]:
    """Prometheus makes `job` and `instance` of the first two. The port tells two exporters on a host apart."""
    instance = f"{socket.gethostname()}:{listen_address(listening_on)[1]}"
    resource = {"service.name": "lagexporter", "service.instance.id": instance}
    resource |= _pairs("OTEL_RESOURCE_ATTRIBUTES", os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        if not service.isprintable():
            raise SettingsError("OTEL_SERVICE_NAME: holds a line break or another control character")
        resource["service.name"] = service
    return resource


def _tls() -> ssl.SSLContext:
    name, path = _variable("CERTIFICATE")
    roots = pem.read_certificates(Path(path), name) if path else None
    try:
        context = ssl.create_default_context(cadata=roots)
    except ssl.SSLError:
        raise SettingsError(f"{name}: {path} holds a damaged certificate") from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, each certificate given is an anchor.
    (name, certificate), (key_name, key) = _variable("CLIENT_CERTIFICATE"), _variable("CLIENT_KEY")
    if key and not certificate:
        raise SettingsError(f"{name} is required with {key_name}")
    if certificate:
        try:
            context.load_cert_chain(certificate, key or None, password="")
        except OSError as error:
            reason = (
                "not a certificate with its unencrypted key"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise SettingsError(f"{name} and {key_name}: {reason}") from None
    return context
