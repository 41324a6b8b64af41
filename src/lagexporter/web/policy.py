"""Who may talk to the exporter's port: from --server.tls.* or Prometheus's web configuration file."""

import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from lagexporter import logs
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.files import stamp_of
from lagexporter.web.certificates import Pem, Watch, serving_context

_RETRY_SECONDS = 10  # A read can also fail for a passing reason, such as too many open files.


@dataclass(frozen=True)
class Policy:
    tls: ssl.SSLContext | None = None
    client_names: frozenset[str] = frozenset()
    """A client's certificate must have one of them, if there are any."""
    users: dict[str, str] = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict)
    rate_limit: tuple[float, int] | None = None
    """The interval and the burst."""
    notes: tuple[str, ...] = ()


def read_policy(settings: Settings, watch: Watch = lambda _: None) -> Policy:
    """`watch` is told of each file before it is read, and so also of those that turn out to be broken."""
    context = _from_flags(settings, watch)
    if not (path := settings.web.config.file):
        return Policy(context)
    from lagexporter.web.config_file import read_web_file

    watch(path)
    file, notes = read_web_file(path, tls_by_flags=bool(context))
    tls, limit = file.tls_server_config, file.rate_limit
    return Policy(
        tls=tls.context(path, watch) if tls else context,
        client_names=frozenset(tls.client_allowed_sans or () if tls and tls.verify_mode else ()),
        users=file.basic_auth_users,
        headers=file.http_server_config.headers.model_dump(by_alias=True, exclude_defaults=True),
        rate_limit=(limit.interval, limit.burst) if limit.interval else None,
        notes=tuple(notes),
    )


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


class LivePolicy:
    """The policy as its files now stand. While they are broken or half replaced, the last good one holds."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stamps: dict[Path, object] = {}
        self._complaint = ""
        self._retry_at = 0.0
        self._policy = read_policy(settings, self._watch)
        logs.say(self._policy.notes)

    def current(self) -> Policy:
        changed = any(stamp_of(path) != stamp for path, stamp in self._stamps.items())
        if changed or (self._complaint and time.monotonic() >= self._retry_at):
            self._reload()
        return self._policy

    def _watch(self, path: Path) -> None:
        self._stamps[path] = stamp_of(path)

    def _reload(self) -> None:
        self._stamps.clear()
        try:
            policy = read_policy(self._settings, self._watch)
            if bool(policy.tls) != bool(self._policy.tls):
                raise SettingsError("--web.config.file: turning TLS on or off takes a restart")
            if self._policy.users and not policy.users:  # a file is empty for a moment as it is saved
                raise SettingsError("--web.config.file: removing the last user takes a restart")
            logs.say(note for note in policy.notes if note not in self._policy.notes)
            self._policy, self._complaint = policy, ""
        except SettingsError as error:
            if str(error) != self._complaint:
                structlog.get_logger().warning("keeping the earlier web settings", reason=str(error))
            self._complaint, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
