"""One session's calls on the AdminClient: which are in flight, and which brokers have gone silent."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from lagexporter.model.connection import ClientError
from lagexporter.model.reading import MALFORMED
from lagexporter.reader.admin.handle import Handle
from lagexporter.reader.admin.keeper import Keeper
from lagexporter.reader.trouble import Trouble, reason_named

# librdkafka aborts the process if a group call times out and the connection comes up later. So it is never
# allowed to time out: the deadlines are ours, and closing the client ends the calls.
NEVER = 3600
_TICK = 0.05

Futures = dict[Any, Future[Any]]
"""What an AdminClient call returns: a future for each item. They finish together, the last one last."""


def reason_of(error: BaseException | KafkaError) -> str:
    """A short name for a failure, fit to be a label value."""
    cause = error.args[0] if isinstance(error, KafkaException) else error
    return reason_named(cause.name()) if isinstance(cause, KafkaError) else MALFORMED


def last_of(futures: Futures) -> Future[Any]:
    return next(reversed(futures.values()))


def in_thread(blocking: Callable[..., Any], *arguments: object, **options: object) -> Future[Any]:
    thread = ThreadPoolExecutor(1)
    future = thread.submit(blocking, *arguments, **options)
    thread.shutdown(wait=False)
    return future


class AdminCalls:
    def __init__(self, keeper: Keeper, trouble: Trouble, alive: Callable[[], None]) -> None:
        self.trouble = trouble
        self.timeout = trouble.timeout
        self.alive = alive
        """Tells the supervisor that this session is still making progress."""
        self.keeper = keeper
        self._handle: Handle | None = None
        self._borrowed: list[Handle] = []
        self._unanswered: dict[Future[Any], Futures] = {}
        self._inbox: SimpleQueue[tuple[Future[Any], Callable[[Futures], None], int | None]] = SimpleQueue()
        self._awaited: Counter[int] = Counter()
        self._quiet_since: dict[int, float] = {}

    @property
    def handle(self) -> Handle:
        if self._handle is None:
            self._handle = self.keeper.borrow()
            self._borrowed.append(self._handle)
            self._handle.drain()
        return self._handle

    @property
    def admin(self) -> AdminClient:
        return self.handle.admin

    def spare(self, servers: str | None = None) -> Handle:
        """A new client, for this session alone. `servers` replaces the configured bootstrap addresses."""
        self._borrowed.append(self.keeper.borrow_spare(servers))
        return self._borrowed[-1]

    def switch_to(self, spare: Handle) -> None:
        self.keeper.keep(spare)
        self._handle = spare

    def drop_client(self) -> None:
        """The next call, of this session or another, gets a new client."""
        if self._handle:
            self.keeper.drop(self._handle)
            self._handle = None

    def close(self) -> int:
        """Returns how many calls were left in a client that is being closed. Each leaks some memory there."""
        abandoned = 0
        if self.trouble.silent:
            self.drop_client()
        for last, futures in self._unanswered.items():
            if not last.done():
                abandoned += self._handle is None or len(self._borrowed) > 1
                futures.clear()  # The client holds on to this dictionary, even once it is closed.
        for handle in self._borrowed:
            self.keeper.give_back(handle)
        return abandoned

    def expect(
        self, futures: Futures, then: Callable[[Futures], None] = lambda _: None, broker: int | None = None
    ) -> None:
        """Have `wait` wake up and call `then` when these are done, and watch that broker meanwhile."""
        if broker is not None:
            if not self._awaited[broker]:
                self._quiet_since[broker] = time.monotonic()
            self._awaited[broker] += 1
        inbox, last = self._inbox, last_of(futures)
        self._unanswered[last] = futures
        last.add_done_callback(lambda done: inbox.put((done, then, broker)))

    def wait(self, finished: Callable[[], bool]) -> None:
        """Handle answers until `finished`, which is asked after each run of answers and every few ticks."""
        while not finished():
            try:
                self._take(*self._inbox.get(timeout=_TICK))
                while True:
                    self._take(*self._inbox.get_nowait())
            except Empty:
                self.trouble.silent.update(self.quiet_for(self.timeout))
            self.alive()

    def wait_for(self, future: Future[Any]) -> Any:
        """The result of work that ends by itself."""
        self.expect({None: future})
        self.wait(future.done)
        return future.result()

    def wait_while_heard(self, calls: list[Futures], patience: float) -> bool:
        """Whether the calls ended before all brokers had been silent for that long."""
        began = time.monotonic()
        for futures in calls:
            self.expect(futures)

        def answered() -> bool:
            return all(last_of(futures).done() for futures in calls)

        def silent() -> bool:
            limit = time.monotonic() - patience
            return began < limit and self.handle.last_heard() < limit

        self.wait(lambda: answered() or silent())
        return answered()

    def _take(self, last: Future[Any], then: Callable[[Futures], None], broker: int | None) -> None:
        if broker is not None:
            self._awaited[broker] -= 1
            self._quiet_since[broker] = time.monotonic()
        then(self._unanswered.pop(last))

    def awaits(self, broker: int) -> bool:
        return self._awaited[broker] > 0

    def quiet_for(self, seconds: float) -> set[int]:
        """The brokers that have owed an answer, and sent no byte, for this long."""
        limit = time.monotonic() - seconds
        overdue = [
            broker for broker, since in self._quiet_since.items() if since < limit and self.awaits(broker)
        ]
        return {b for b in overdue if b in self.trouble.silent or self.handle.last_heard(b) < limit}

    def errors(self) -> list[ClientError]:
        """Why connections failed during this session."""
        errors = (error for handle in self._borrowed for error in handle.errors_since(self.trouble.began))
        return list(dict.fromkeys(errors))
