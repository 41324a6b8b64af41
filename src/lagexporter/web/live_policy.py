"""Follows the web configuration file and the certificates, so that replacing one needs no restart."""

import time
from pathlib import Path

import structlog

from lagexporter import logs
from lagexporter.settings import Settings, SettingsError
from lagexporter.web.policy import Policy, read_policy

_RETRY_SECONDS = 10  # A read can also fail for a passing reason, such as too many open files.

log = structlog.get_logger()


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
        changed = any(_stamp(path) != stamp for path, stamp in self._stamps.items())
        if changed or (self._complaint and time.monotonic() >= self._retry_at):
            self._reload()
        return self._policy

    def _watch(self, path: Path) -> None:
        self._stamps[path] = _stamp(path)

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
                log.warning("keeping the earlier web settings", reason=str(error))
            self._complaint, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):  # ValueError: a NUL in the name
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
