"""Logging: one line per event on standard error, and repeats folded."""

import logging
import sys
import threading
import time
from collections.abc import Hashable, Iterable

import structlog
from structlog.typing import EventDict, Processor

from lagexporter.text import printable

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_FORGOTTEN_AFTER = 10
_QUIET_SECONDS = 600


class _Stderr:
    """Whatever `sys.stderr` is at the time, as the daemon puts a queue in its place."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)
        sys.stderr.flush()


def configure(level: str, log_format: str) -> None:
    renderer: list[Processor]
    if log_format == "json":
        renderer = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    elif sys.stderr.isatty():
        plain = structlog.dev.plain_traceback  # The rich one would print local variables, secrets among them.
        renderer = [_as_text, structlog.dev.ConsoleRenderer(exception_formatter=plain, sort_keys=False)]
    else:
        logfmt = structlog.processors.LogfmtRenderer(
            key_order=["timestamp", "level", "event"], bool_as_flag=False
        )
        renderer = [structlog.processors.format_exc_info, _as_text, logfmt]
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    # The standard library's handler survives a closed pipe or a full disk, which must not stop the polls.
    logger = logging.Logger("lagexporter")
    logger.addHandler(logging.StreamHandler(_Stderr()))
    structlog.configure(
        processors=[*stamps, *renderer],
        wrapper_class=structlog.make_filtering_bound_logger(_LEVELS[level]),
        logger_factory=lambda *_: logger,
    )
    foreign = logging.StreamHandler(_Stderr())
    foreign.setFormatter(
        structlog.stdlib.ProcessorFormatter(foreign_pre_chain=stamps, processors=[_plain, *renderer])
    )
    logging.basicConfig(level=logging.WARNING, handlers=[foreign], force=True)


def say(notes: Iterable[str]) -> None:
    """Log what there is to say about the settings, each note once."""
    for note in dict.fromkeys(notes):
        structlog.get_logger().warning(note)


def _plain(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: value for key, value in event.items() if not key.startswith("_")}


def _as_text(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: printable(value) if isinstance(value, str) else value for key, value in event.items()}


class Seldom:
    """For a fault that any client can cause at any rate: it deserves a line once in ten minutes."""

    def __init__(self) -> None:
        self._quiet_until = float("-inf")

    def due(self) -> bool:
        if time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        return True


class Repeats:
    """Says which occurrences of a fault deserve a line: the 1st, the 10th, the 100th and so on."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[int, int]] = {}
        self._round = 0
        self._lock = threading.Lock()

    def count(self, fault: Hashable) -> int | None:
        """How often the fault has now occurred, if that deserves a line."""
        with self._lock:
            times = self._seen.get(fault, (0, 0))[0] + 1
            self._seen[fault] = times, self._round
        return times if str(times).rstrip("0") == "1" else None

    def next_round(self) -> None:
        """A fault is news again only after several rounds without it, so that flapping stays quiet too."""
        with self._lock:
            self._round += 1
            self._seen = {
                f: seen for f, seen in self._seen.items() if self._round - seen[1] <= _FORGOTTEN_AFTER
            }
