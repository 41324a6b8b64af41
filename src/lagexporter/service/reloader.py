"""Reloads the settings when asked to, and when their files change. It runs on a thread, as reading may block."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import structlog

from lagexporter.service.fleet import Fleet, Outcome
from lagexporter.service.settings_file import SettingsFile
from lagexporter.settings import Settings, SettingsError
from lagexporter.text import first_few

if TYPE_CHECKING:
    from lagexporter.service.policy_files import PolicyFiles

_LOOK_EVERY = 1.0
_FIRST_RETRY, _LAST_RETRY = 2.0, 60.0
"""Seconds. A reload also fails for what is not in the file, such as a Secret that is mounted a little later."""
_MOST_NAMED = 20
_NO_FILE = "nothing to reload: there is no --config.file"

log = structlog.get_logger()

_Request = Future[str | None]


class Reloader:
    def __init__(self, fleet: Fleet, load: Callable[[], Settings]) -> None:
        path = fleet.settings.config.file
        self._fleet = fleet
        self._file = SettingsFile(path, load) if path else None
        self._included = _policy_files(fleet.settings, fleet.settings)
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._complaint: str | None = None
        self._retry_at, self._retry_after = inf, _FIRST_RETRY

    def start(self) -> None:
        threading.Thread(target=self._run, name="lagexporter-reload", daemon=True).start()

    def ask(self) -> _Request:
        """Its result is why the reload failed, or None. A signal handler may call this, also before `start`."""
        request: _Request = Future()
        self._requests.put(request)
        return request

    def _run(self) -> None:
        while not self._fleet.workers.stopping.is_set():
            requests = self._take_requests()
            if self._file is None:
                log.info(_NO_FILE)
            elif requests or self._file.has_news():
                self._retry_after = _FIRST_RETRY
                self._reload(self._file, asked=bool(requests))
            elif time.monotonic() >= self._retry_at:
                self._reload(self._file, retry=True)
            if self._included:  # Also while the settings file is bad, which is no team's fault.
                self._follow(self._included)
            for request in requests:
                with suppress(InvalidStateError):  # The client has hung up.
                    request.set_result(self._complaint)

    def _take_requests(self) -> list[_Request]:
        """All that have come, which then share one reload."""
        requests = []
        with suppress(Empty):
            requests.append(self._requests.get(timeout=_LOOK_EVERY if self._file else None))
            while True:
                requests.append(self._requests.get_nowait())
        return requests

    def _reload(self, file: SettingsFile, *, asked: bool = False, retry: bool = False) -> None:
        try:
            wanted, running = file.settings(), self._fleet.settings
            included = self._included or _policy_files(wanted, running)
            outcome = self._fleet.apply(included.added_to(wanted, running) if included else wanted)
        except SettingsError as error:
            self._failed(str(error), retry=retry)
        except Exception:  # A bug of ours must not end all later reloads.
            if not (retry or self._fleet.workers.stopping.is_set()):
                log.exception("internal error")
            self._failed("an internal error; see the log", retry=retry)
        else:
            file.accept()
            if included:
                included.accept(self._fleet.settings)
            self._included = included
            self._succeeded(outcome, asked=asked)

    def _follow(self, included: "PolicyFiles") -> None:
        try:
            if (settings := included.news(self._fleet.settings)) is None:
                return
            if self._fleet.apply_policies(settings).changed:
                log.info("reloaded the included policy files")
        except Exception:  # As above. Accepting them all the same keeps it to one line.
            log.exception("internal error")
        included.accept(self._fleet.settings)

    def _failed(self, reason: str, *, retry: bool) -> None:
        if not (retry and reason == self._complaint) and not self._fleet.workers.stopping.is_set():
            log.error("cannot reload; keeping the last good settings", reason=reason)
        self._complaint, self._fleet.last_reload_successful = reason, False
        self._retry_at = time.monotonic() + self._retry_after
        self._retry_after = min(2 * self._retry_after, _LAST_RETRY)

    def _succeeded(self, outcome: Outcome, *, asked: bool) -> None:
        if outcome.held_back:
            log.warning(
                "a restart is needed for these changes", settings=first_few(outcome.held_back, _MOST_NAMED)
            )
        if asked or self._complaint or outcome.changed:
            log.info("reloaded the settings", changed=first_few(outcome.changed, _MOST_NAMED) or "nothing")
        self._complaint, self._fleet.last_reload_successful = None, True
        self._retry_at = inf


def _policy_files(wanted: Settings, running: Settings) -> "PolicyFiles | None":
    if not any(policy.include for policy in wanted.policies):
        return None
    from lagexporter.service.policy_files import PolicyFiles

    return PolicyFiles(running)
