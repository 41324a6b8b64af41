"""The client behind one session in the worker: its calls in flight, and which brokers have gone silent.

A client lives for one read. An older one keeps asking brokers that are no longer leader or coordinator.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import _AdminClientImpl

from lagexporter.model.connection import ClientError, Connection, RejectedConfigError
from lagexporter.model.reading import DENIED, Problem
from lagexporter.reader.admin.tokens import token_callback

# librdkafka aborts the process if a group call times out and the connection comes up later. So it is never
# allowed to time out: the deadlines are ours, and closing the client ends the calls.
NEVER = 3600
LATE = 1.0
"""Seconds of silence after which a broker is suspect, though not yet given up."""
_TICK = 0.05
_MOST_CLIENT_ERRORS = 50

Handler = Callable[[Any], None]
"""Takes a call's result, or the exception that stands in its place."""
_Inbox = SimpleQueue[tuple[Handler, Any, int | None]]


class _Reply:
    """All that librdkafka's binding uses of a future."""

    __slots__ = ("_broker", "_handler", "_inbox")

    def __init__(self, inbox: _Inbox, handler: Handler, broker: int | None) -> None:
        self._inbox, self._handler, self._broker = inbox, handler, broker

    def set_result(self, outcome: object) -> None:
        self._inbox.put((self._handler, outcome, self._broker))

    set_exception = set_result


def reason_of(error: BaseException | KafkaError) -> str:
    """A short name for a failure, fit to be a label value."""
    cause = error.args[0] if isinstance(error, KafkaException) else error
    if not isinstance(cause, KafkaError):
        return "malformed"
    name: str = cause.name()
    return DENIED if name.endswith("AUTHORIZATION_FAILED") else name.strip("_").lower()


class AdminCalls:
    def __init__(
        self, connection: Connection, timeout: float, alive: Callable[[], None], log: Callable[[str], None]
    ) -> None:
        self.timeout = timeout
        self.alive = alive
        """Tells the supervisor that this session is still making progress."""
        self.servers: str | None = None
        """Bootstrap addresses to use in place of the configured ones."""
        self.in_flight = 0
        self.silent: set[int] = set()
        self._connection = connection
        self._log = log
        self._admin: AdminClient | None = None
        self._admins: list[AdminClient] = []
        self._closing = ExitStack()
        self._inbox: _Inbox = SimpleQueue()
        self._awaited: Counter[int] = Counter()
        self._quiet_since: dict[int, float] = {}
        self._errors: dict[ClientError, None] = {}
        self._problems: dict[tuple[str, str], Problem] = {}

    def config(self, servers: str | None = None) -> dict[str, Any]:
        connection = self._connection
        config: dict[str, Any] = dict(connection.properties)
        if connection.token is not None:
            config["oauth_cb"] = token_callback((*connection.token, "", connection.extensions))
        if (servers := self.servers if servers is None else servers) is not None:
            config["bootstrap.servers"] = servers
        return config | {"error_cb": self._on_error, "logger": self}

    def open_admin(self, servers: str | None = None) -> AdminClient:
        # Connected to every broker, the client sends "any broker" requests only to those that answered.
        config = self.config(servers) | {"enable.sparse.connections": False}
        try:
            admin = self._closing.enter_context(AdminClient(config))
        except KafkaException as error:
            raise RejectedConfigError(error.args[0].str()) from None
        self._admins.append(admin)
        return admin

    @property
    def admin(self) -> AdminClient:
        if self._admin is None:
            self._admin = self.open_admin()
        return self._admin

    def switch_to(self, admin: AdminClient, servers: str) -> None:
        self._admin, self.servers = admin, servers

    def close(self) -> None:
        self._closing.close()

    def call(
        self,
        method: str,
        request: object,
        handler: Handler,
        *,
        broker: int | None = None,
        admin: AdminClient | None = None,
        **options: object,
    ) -> None:
        """Start a call whose outcome `wait` passes to the handler, and watch that broker meanwhile.

        This goes past AdminClient's wrappers, whose futures, one per item, cost more than the calls do.
        """
        self.in_flight += 1
        if broker is not None:
            if not self._awaited[broker]:
                self._quiet_since[broker] = time.monotonic()
            self._awaited[broker] += 1
        reply = _Reply(self._inbox, handler, broker)
        target = self.admin if admin is None else admin
        getattr(_AdminClientImpl, method)(target, request, reply, request_timeout=NEVER, **options)

    def expect(self, future: Future[Any]) -> None:
        """Have `wait` wake up when the future is done."""
        self.in_flight += 1
        future.add_done_callback(_Reply(self._inbox, lambda _: None, None).set_result)

    def wait(self, finished: Callable[[], bool]) -> None:
        """Handle answers until `finished`, which is asked after each run of answers and every few ticks."""
        while not finished():
            try:
                self._handle(*self._inbox.get(timeout=_TICK))
                while True:
                    self._handle(*self._inbox.get_nowait())
            except Empty:
                self.silent |= self.quiet_for(self.timeout)
            self.alive()

    def _handle(self, handler: Handler, outcome: object, broker: int | None) -> None:
        self.in_flight -= 1
        if broker is not None:
            self._awaited[broker] -= 1
            self._quiet_since[broker] = time.monotonic()
        handler(outcome)

    def awaits(self, broker: int) -> bool:
        return self._awaited[broker] > 0

    def quiet_for(self, seconds: float) -> set[int]:
        """The brokers that have owed an answer for this long."""
        limit = time.monotonic() - seconds
        return {
            broker for broker, since in self._quiet_since.items() if since < limit and self.awaits(broker)
        }

    def note(self, stage: str, reason: str, example: str, times: int = 1) -> None:
        """Record a failure. A denial is none: it is how the cluster is meant to answer."""
        if reason != DENIED:
            seen = self._problems.get((stage, reason), Problem(stage, reason, 0, example))
            self._problems[stage, reason] = seen._replace(times=seen.times + times)

    def problems(self) -> list[Problem]:
        return list(self._problems.values())

    def errors(self) -> list[ClientError]:
        """Why connections failed. librdkafka tells that only inside `poll`."""
        for admin in self._admins:
            admin.poll(0)
        return list(self._errors)

    def _on_error(self, error: KafkaError) -> None:
        self._remember(ClientError(error.name(), error.str()))

    def _remember(self, error: ClientError) -> None:
        if len(self._errors) < _MOST_CLIENT_ERRORS:
            self._errors[error] = None

    def log(self, _level: int, template: str, *arguments: object) -> None:
        """The one method of `logging.Logger` that librdkafka's binding calls."""
        facility, _, text = arguments
        if facility == "FAIL":  # A broker that hangs up is reported only here.
            self._remember(ClientError("FAIL", str(text)))
        self._log(template % arguments)
