"""Who may talk to the exporter's port: from --server.tls.* or Prometheus's web configuration file."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.durations import parse_duration
from lagexporter.settings.errors import key_only
from lagexporter.settings.line_ends import without_line_end
from lagexporter.settings.yaml_file import read_yaml
from lagexporter.web import tls_section
from lagexporter.web.certificates import Pem, Watch, serving_context
from lagexporter.web.sections import Section

_FILE = "--web.config.file"
_SECTIONS = ("tls_server_config", "http_server_config", "basic_auth_users", "rate_limit")
_IF_EMPTY = {"tls_server_config": "it turns on no TLS", "basic_auth_users": "no password is asked for"}
_HEADERS = (
    "Content-Security-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
)
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-9])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")


class RateLimit(NamedTuple):
    interval: float
    burst: int


@dataclass(frozen=True)
class Policy:
    tls: ssl.SSLContext | None = None
    client_names: frozenset[str] = frozenset()
    users: dict[str, str] = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict)
    rate_limit: RateLimit | None = None
    notes: tuple[str, ...] = ()


def read_policy(settings: Settings, watch: Watch = lambda _: None) -> Policy:
    """`watch` is told of each file before it is read, and so also of those that turn out to be broken."""
    context, names = _from_flags(settings, watch), frozenset[str]()
    path = settings.web.config.file
    if not path:
        return Policy(context)
    watch(path)
    document = Section(read_yaml(path, _FILE), f"{_FILE}: {path}", _SECTIONS).values

    def section(name: str, *keys: str) -> Section:
        return Section(document.get(name), f"{_FILE}: {path}: {name}", keys)

    tls, http = (
        section("tls_server_config", *tls_section.KEYS),
        section("http_server_config", "http2", "headers"),
    )
    if tls.values:
        if context:
            raise SettingsError(
                f"--server.tls.enabled and tls_server_config in {_FILE} both set TLS; keep one"
            )
        context, names = tls_section.read_tls(tls, path.parent, watch)
    if http.switch("http2"):
        http.note("http2", "is ignored: only HTTP/1.1 is served")
    users = _users(document.get("basic_auth_users") or {}, path)
    rate_limit = _rate_limit(section("rate_limit", "interval", "burst"))

    empty = [key for key in _IF_EMPTY if key in document and not document[key]]
    notes = [f"{_FILE}: {key} is empty, so {_IF_EMPTY[key]}" for key in empty]
    if not (notes or users or context):
        notes = [f"{_FILE} sets neither TLS nor users, so the port is open to all"]
    return Policy(context, names, users, _headers(http), rate_limit, (*notes, *tls.notes, *http.notes))


def _from_flags(settings: Settings, watch: Watch) -> ssl.SSLContext | None:
    tls = settings.server.tls
    if not tls.enabled:
        return None
    if tls.mutual_auth_enabled and not tls.ca_file:
        raise SettingsError("--server.tls.ca-file is required with --server.tls.mutual-auth-enabled")
    return serving_context(
        Pem("--server.tls.cert-file", tls.cert_file),
        Pem("--server.tls.key-file", tls.key_file),
        Pem("--server.tls.ca-file", tls.ca_file if tls.mutual_auth_enabled else None),
        watch,
    )


def _users(section: object, path: Path) -> dict[str, str]:
    where = f"{_FILE}: {path}: basic_auth_users"
    if not isinstance(section, dict):
        raise SettingsError(f"{where}: must hold `user: hash` lines")
    users = {str(user): without_line_end(str(hashed)) for user, hashed in section.items()}
    for user, hashed in users.items():
        if not _BCRYPT.fullmatch(hashed):
            raise SettingsError(
                f"{where}: the password of {key_only(user)} is not a bcrypt hash of cost 4 to 19; "
                "make one with `htpasswd -nBC 10 USER`"
            )
    return users


def _headers(http: Section) -> dict[str, str]:
    headers = Section(http.values.get("headers"), f"{http.where}.headers", _HEADERS)
    # A long policy may be written on several lines, and Go too sends it on one.
    values = {name: " ".join(headers.text(name).split()) for name in headers.values}
    for name, value in values.items():
        if not value.isprintable():
            raise headers.error(name, "holds a control character")
    return {name: value for name, value in values.items() if value}


def _rate_limit(limit: Section) -> RateLimit | None:
    written, burst = limit.text("interval") or "0", limit.text("burst")
    try:
        interval = parse_duration(
            f"{written}ns" if written.isdecimal() else written
        )  # A bare number, as in Go.
    except ValueError as error:
        raise limit.error("interval", str(error)) from None
    if not interval:
        return None
    if not re.fullmatch("[1-9][0-9]{0,17}", burst):
        raise limit.error("burst", "must be a whole number above 0, or no request would be answered")
    return RateLimit(interval, int(burst))
