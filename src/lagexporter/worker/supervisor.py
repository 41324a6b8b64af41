"""The parent's side of the worker: starts it, asks it, and replaces it when it dies or falls silent.

Blocking and thread-based, so that it works the same in the daemon, a script and somebody's event loop.
"""

from __future__ import annotations

import itertools
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple, Self, cast

from lagexporter.model.connection import Connection
from lagexporter.model.questions import Answer, Question
from lagexporter.worker.memory import Memory

_Inbox = SimpleQueue[tuple[str, Any]]

_GRACE = 10.0  # Seconds beyond the longest blocking call, for starting up on a busy machine.
_LAST_WORDS = 1.0  # Seconds. A program that the child started, such as kinit, may keep its stderr open.
_logged_bugs: set[str] = set()


on_progress: ContextVar[Callable[[], None]] = ContextVar("on_progress", default=lambda: None)
"""Like a Listener's, but for the questions of the one thread that sets it."""


class WorkerError(Exception):
    """The worker gave no answer, even on a second try."""


class Listener(NamedTuple):
    """Is told why a process that served its cluster was lost, and what librdkafka logged for the cluster."""

    on_loss: Callable[[str], None]
    on_log: Callable[[str], None]
    on_progress: Callable[[], None] = lambda: None
    """Called on the thread that asks, whenever it hears from the worker or gives it up."""


class _Child:
    def __init__(self, listeners: Mapping[str, Listener]) -> None:
        self.usable = True
        self.clusters: set[str] = set()
        self.last_wanted = time.monotonic()
        self._listeners = listeners
        self._inboxes: dict[int, _Inbox] = {}
        self._lock = threading.Lock()
        self._ending: str | None = None
        """Why the process ends; empty if that is no loss."""
        self._process: subprocess.Popen[bytes] | None = None
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        # Linux ties a child's life to the thread that started it, so that is the one that outlives it.
        self._thread = threading.Thread(target=self._run, name="lagexporter-worker", daemon=True)
        self._thread.start()

    def attach(self, number: int) -> _Inbox | None:
        with self._lock:
            return self._inboxes.setdefault(number, SimpleQueue()) if self.usable else None

    def detach(self, number: int) -> None:
        with self._lock:
            del self._inboxes[number]
        self.send((number, None, None, None))
        self._retire_if_idle()

    def send(self, request: object) -> None:
        self._outbox.put(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))

    def end(self, why: str = "") -> None:
        with self._lock:
            self.usable = False
            if self._ending is None:
                self._ending = why
            if self._process is not None:
                self._process.kill()

    def retire(self) -> None:
        """It takes no new session, and ends after the last."""
        with self._lock:
            self.usable = False
        self._retire_if_idle()

    def join(self) -> None:
        self._thread.join()

    def running(self) -> bool:
        return self._thread.is_alive()

    def _retire_if_idle(self) -> None:
        if not self.usable and not self._inboxes:
            self.end()

    def _run(self) -> None:
        try:
            cause = f"it ended with status {self._converse()}"
        except OSError as error:
            cause = f"it could not be started: {error}"
        with self._lock:
            self.usable = False
            cause = cause if self._ending is None else self._ending
            inboxes = list(self._inboxes.values())
        for listener in filter(None, map(self._listeners.get, self.clusters.copy() if cause else ())):
            listener.on_loss(cause)
        for inbox in inboxes:
            inbox.put(("lost", cause or "it was stopped"))

    def _converse(self) -> int:
        # By module name, unlike multiprocessing, which would import the caller's __main__ again.
        command = [sys.executable, "-P", "-m", "lagexporter.worker"]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        with self._lock:
            self._process = process
            if self._ending is not None:
                process.kill()
        threading.Thread(target=self._write, args=(process.stdin,), daemon=True).start()
        relay = threading.Thread(target=_relay, args=(process.stderr,), daemon=True)
        relay.start()
        assert process.stdout is not None
        with process.stdout, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._deliver(*pickle.load(process.stdout))
        process.kill()
        self._outbox.put(None)
        relay.join(_LAST_WORDS)
        return process.wait()

    def _write(self, pipe: Any) -> None:
        """On its own thread, since writing to a frozen child blocks."""
        with suppress(OSError), pipe:
            while (request := self._outbox.get()) is not None:
                pipe.write(request)
                pipe.flush()

    def _deliver(self, number: int, kind: str, value: Any) -> None:
        if kind == "log":
            cluster, line = value
            if listener := self._listeners.get(cluster):
                listener.on_log(line)
        elif kind == "bug":
            _log_once(*value)
        elif kind == "worn_out":
            self.retire()
        elif inbox := self._inboxes.get(number):
            inbox.put((kind, value))


def _log_once(place: str, traceback: str) -> None:
    """Each bug once, however many workers meet it."""
    if place not in _logged_bugs:
        _logged_bugs.add(place)
        logging.getLogger("lagexporter").error("internal error in a worker\n%s", traceback)


def _relay(pipe: IO[bytes]) -> None:
    """The child's standard error goes through ours, so that a log that nobody reads does not block it either."""
    with pipe:
        for line in pipe:
            if sys.stderr is not None:
                with suppress(OSError, ValueError):  # ValueError: our caller has closed it
                    sys.stderr.write(line.decode(errors="replace"))


class Worker:
    """Child processes, started on demand. Sessions of several threads run in them side by side.

    Clusters on the direct link share one process. The AdminClient's group calls can crash theirs, so a cluster
    that needs them has its own.
    """

    def __init__(self) -> None:
        self.listeners: dict[str, Listener] = {}
        """By the cluster's name."""
        self._current: dict[str | None, _Child] = {}
        self._children: list[_Child] = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends the children at once. Questions under way raise WorkerError."""
        with self._lock:
            self._closed = True
        for child in self._children:
            child.end()
            child.join()

    def start_for(self, connection: Connection) -> None:
        """So that the first session does not wait for a process to start."""
        self._child_for(connection)

    def retire_idle(self, seconds: float) -> None:
        with self._lock:
            for child in self._current.values():
                if time.monotonic() - child.last_wanted > seconds:
                    child.retire()

    def release(self, cluster: str) -> None:
        """Drops the connections of a cluster by retiring its processes. Others that shared one get a new one."""
        with self._lock:
            self._current = {
                owner: child for owner, child in self._current.items() if cluster not in child.clusters
            }
            serving = [child for child in self._children if cluster in child.clusters]
        for child in serving:
            child.retire()

    @contextmanager
    def session(
        self, connection: Connection, timeout: float, memory: Memory | None = None, *, overheard: bool = True
    ) -> Iterator[Session]:
        """Questions that share what is known of silent brokers. The listener takes `overheard` ones for progress."""
        listener = self.listeners.get(connection.cluster) if overheard else None
        session = Session(
            partial(self._child_for, connection),
            next(self._numbers),
            connection,
            timeout,
            listener,
            memory or Memory(),
        )
        try:
            yield session
        finally:
            session.leave()

    def _child_for(self, connection: Connection) -> _Child:
        owner = None if connection.direct else connection.cluster
        with self._lock:
            if self._closed:
                raise WorkerError("it was stopped")
            if owner not in self._current or not self._current[owner].usable:
                self._current[owner] = _Child(self.listeners)
                self._children = [*filter(_Child.running, self._children), self._current[owner]]
            self._current[owner].clusters.add(connection.cluster)
            self._current[owner].last_wanted = time.monotonic()
            return self._current[owner]


class Session:
    def __init__(
        self,
        current: Callable[[], _Child],
        number: int,
        connection: Connection,
        timeout: float,
        listener: Listener | None,
        memory: Memory,
    ) -> None:
        self._current, self._number, self._connection, self._timeout = current, number, connection, timeout
        self._listener, self._memory = listener, memory
        self._attached: tuple[_Child, _Inbox] | None = None

    def ask(self, question: Question[Answer], *, tries: int = 2) -> Answer:
        while True:
            asked = self._memory.added_to(question)
            kind, value = self._ask_once(asked)
            if kind == "answer":
                self._memory.learn(asked, value)
                return cast(Answer, value)
            if kind == "raise":
                raise value
            self.leave()
            if not (tries := tries - 1):
                raise WorkerError(value)

    def _ask_once(self, question: Question[Any]) -> tuple[str, Any]:
        if self._attached is None:
            child = self._current()
            if (new_inbox := child.attach(self._number)) is None:
                return "lost", "it ended as it started"
            self._attached = child, new_inbox
        child, inbox = self._attached
        child.send((self._number, self._connection, self._timeout, question))
        while True:
            try:
                kind, value = inbox.get(timeout=self._timeout + _GRACE)
            except Empty:
                child.end("it fell silent")
                kind, value = "lost", "it fell silent"
            if self._listener:
                self._listener.on_progress()
            on_progress.get()()
            if kind != "alive":
                return kind, value

    def leave(self) -> None:
        if self._attached is not None:
            self._attached[0].detach(self._number)
            self._attached = None
