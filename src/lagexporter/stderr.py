"""A standard error that never makes its writer wait, though the real one be a pipe that nobody reads."""

import io
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import structlog

_DESCRIPTOR = 2
_MOST_QUEUED = 2000
_PATIENCE_AT_EXIT = 2.0


def dropped_lines() -> int:
    return sys.stderr.dropped if isinstance(sys.stderr, _Queued) else 0


@contextmanager
def never_blocking() -> Iterator[None]:
    """For the length of the block, a thread writes what is sent to `sys.stderr`."""
    queued = _Queued(sys.stderr.encoding or "utf-8")
    with redirect_stderr(queued):
        try:
            yield
        finally:
            queued.end(_PATIENCE_AT_EXIT)


class _Queued(io.TextIOBase):
    """Not logging's QueueListener: stuck in a write, that holds locks which Python needs in order to exit."""

    def __init__(self, encoding: str) -> None:
        self.dropped = self._told = 0
        self._encoding = encoding
        self._texts: deque[str] = deque()
        self._writing = self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="lagexporter-log", daemon=True).start()

    def isatty(self) -> bool:
        return os.isatty(_DESCRIPTOR)

    def write(self, text: str) -> int:
        if not text:
            return 0
        with self._changed:
            if (
                len(self._texts) >= _MOST_QUEUED
            ):  # The oldest goes, as the last lines say why a process ended.
                self.dropped += self._texts.popleft().count("\n")
            self._texts.append(text)
            self._changed.notify_all()
        return len(text)

    def end(self, patience: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._texts or self._writing), patience)
            self._ended = True
            self._changed.notify_all()

    def _run(self) -> None:
        while text := self._take():
            unwritten = self._write_out(text.encode(self._encoding, "backslashreplace"))
            with self._changed:
                self.dropped += unwritten.count(b"\n")
                untold = self.dropped - self._told
            if untold and not unwritten:
                self._told += untold
                structlog.get_logger().error("dropped log lines", lines=untold)

    def _take(self) -> str:
        """All that is queued, or nothing once it has ended."""
        with self._changed:
            self._writing = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._texts or self._ended)
            text, self._writing = "".join(self._texts), True
            self._texts.clear()
            return text

    def _write_out(self, data: bytes) -> bytes:
        """Returns what a closed pipe or a full disk did not take."""
        while data:
            try:
                data = data[os.write(_DESCRIPTOR, data) :]
            except BlockingIOError:  # Whoever made the pipe may have made it non-blocking.
                select.select([], [_DESCRIPTOR], [])
            except OSError:
                break
        return data
