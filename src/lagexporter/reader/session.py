"""What the questions of one poll or probe share: the AdminClient in use, the silent brokers, and what has failed."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from lagexporter.model.connection import ClientError
from lagexporter.model.reading import DENIED, Problem
from lagexporter.reader.admin.calls import Futures, last_of, when_done
from lagexporter.reader.admin.client import Client
from lagexporter.reader.connections import Connections
from lagexporter.reader.silence import while_heard

Result = TypeVar("Result")


class Session:
    def __init__(self, connections: Connections) -> None:
        self.connections, self.timeout = connections, connections.timeout
        self.began = time.monotonic()
        self.silent: set[int] = set()
        """The brokers that were given up. They are not asked again, so that timeouts do not add up."""
        self._problems: dict[tuple[str, str], Problem] = {}
        self._client: Client | None = None
        self._borrowed: list[Client] = []
        self._unanswered: dict[asyncio.Future[None], Futures] = {}
        self._background: set[asyncio.Task[Any]] = set()
        connections.users += 1

    def close(self) -> int:
        """Returns how many calls were left in a client that is being closed. Each leaks some memory there."""
        for task in self._background:
            task.cancel()
        if self.silent:
            self.drop_client()
        abandoned = [futures for futures in self._unanswered.values() if not last_of(futures).done()]
        for futures in abandoned:
            futures.clear()  # The client holds on to this dictionary, even once it is closed.
        self.connections.leave(self._borrowed)
        return len(abandoned) if self._client is None or len(self._borrowed) > 1 else 0

    # What has failed

    def note(self, stage: str, reason: str, example: str, times: int = 1) -> None:
        """Record a failure. A denial is none: it is how the cluster is meant to answer."""
        if reason != DENIED:
            seen = self._problems.get((stage, reason), Problem(stage, reason, 0, example))
            self._problems[stage, reason] = seen._replace(times=seen.times + times)

    def problems(self) -> list[Problem]:
        return list(self._problems.values())

    def client_errors(self) -> list[ClientError]:
        """Why connections failed during this session."""
        errors = (error for client in self._borrowed for error in client.errors_since(self.began))
        return list(dict.fromkeys(errors))

    # The AdminClient

    async def client(self) -> Client:
        if self._client is None:
            self._client = await self.connections.borrow_client()
            self._borrowed.append(self._client)
        return self._client

    async def spare_client(self, servers: str | None) -> Client:
        """A new client, for this session alone. `servers` replaces the configured bootstrap addresses."""
        self._borrowed.append(await self.connections.borrow_spare(servers))
        return self._borrowed[-1]

    def switch_to(self, spare: Client) -> Client:
        """It is kept, for other sessions too."""
        self.connections.keep(spare)
        self._client = spare
        return spare

    def drop_client(self) -> None:
        """The next call, of this session or another, gets a new client."""
        if self._client:
            self.connections.drop(self._client)
            self._client = None

    # Waiting

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Work that goes on beside the questions, until the session ends at the latest."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def expect(self, futures: Futures) -> asyncio.Future[None]:
        """Ends when that call of the AdminClient does."""
        done = when_done(futures, self._unanswered.pop)
        self._unanswered[done] = futures
        return done

    def patience_with(self, broker: int) -> float:
        return 0.0 if broker in self.silent else self.timeout

    async def answer_from(self, broker: int, client: Client, futures: Futures) -> bool:
        """Whether the call ended. If not, the broker has been silent for the timeout, and is given up."""
        done = self.expect(futures)
        if await while_heard(done, lambda: client.last_heard(broker), lambda: self.patience_with(broker)):
            client.answered[broker] = time.monotonic()
        else:
            self.silent.add(broker)
        return done.done()

    async def answer_from_any(self, client: Client, calls: list[Futures], patience: float) -> bool:
        """Whether the calls ended before all brokers had been silent for that long."""
        done = asyncio.gather(*(self.expect(futures) for futures in calls if futures))
        return await while_heard(done, client.last_heard, lambda: patience)
