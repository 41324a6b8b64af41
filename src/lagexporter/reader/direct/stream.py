"""Kafka's framing on one socket, and how a call over the direct link fails."""

import asyncio
import ssl
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from lagexporter.model.reading import MALFORMED, TRANSPORT
from lagexporter.reader.silence import LATE

Result = TypeVar("Result")

HUNG_UP = "the broker hung up"


class CallError(Exception):
    def __init__(self, reason: str, fault: str | None = None) -> None:
        self.reason = reason
        self.fault = fault
        """In words that are safe to log, if the AdminClient might not meet it. Silence is no such fault."""
        self.broker: Any = None


def _broken_by(error: Exception | None) -> CallError:
    if isinstance(error, ssl.SSLError):
        cause = getattr(error, "verify_message", None) or error.reason
        return CallError(TRANSPORT, f"the TLS handshake failed ({cause})")
    if error is None or isinstance(error, ConnectionResetError | BrokenPipeError):
        return CallError(TRANSPORT, HUNG_UP)
    return CallError(TRANSPORT, f"it could not connect ({type(error).__name__})")


async def outcome_of(call: Awaitable[Result]) -> Result | CallError:
    try:
        return await call
    except CallError as error:
        return error


async def first_answer(ways: Iterable[Callable[[], Awaitable[Result]]], patience: float = LATE) -> Result:
    """The next way is tried when one fails or is late. Raises CallError if all fail."""
    untried, failure = deque(ways), CallError(TRANSPORT)
    tries: set[asyncio.Task[Result | CallError]] = set()
    try:
        while untried or tries:
            if untried:
                tries.add(asyncio.create_task(outcome_of(untried.popleft()())))
            done, tries = await asyncio.wait(tries, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for outcome in (task.result() for task in done):
                if not isinstance(outcome, CallError):
                    return outcome
                failure = outcome
        raise failure
    finally:
        for task in tries:
            task.cancel()


class Stream(asyncio.Protocol):
    """Requests go out at once, and are answered in order. It ends for good with its first failure."""

    def __init__(self, most_bytes: int, on_bytes: Callable[[], None]) -> None:
        self.failure: CallError | None = None
        self.waiting: deque[asyncio.Future[bytes | CallError]] = deque()
        self._most_bytes, self._on_bytes = most_bytes, on_bytes
        self._transport: Any = None
        self._received = bytearray()

    async def connect(self, address: Any, host: str, tls: ssl.SSLContext | None) -> None:
        """Raises CallError."""
        loop, name = asyncio.get_running_loop(), host if tls else None
        try:
            await loop.create_connection(lambda: self, *address[:2], ssl=tls, server_hostname=name)
        except OSError as error:
            raise _broken_by(error) from None
        if tls:
            self._on_bytes()  # A frozen broker's kernel accepts a connection, but makes no handshake.

    async def exchange(self, request: bytes) -> bytes:
        """Raises CallError."""
        outcome: bytes | CallError | None = self.failure
        if outcome is None:
            self.waiting.append(asyncio.get_running_loop().create_future())
            self._transport.write(len(request).to_bytes(4) + request)
            outcome = await self.waiting[-1]
        if isinstance(outcome, CallError):
            raise CallError(outcome.reason, outcome.fault)
        return outcome

    def close(self, failure: CallError | None = None) -> None:
        self.failure = self.failure or failure or CallError(TRANSPORT)
        if self._transport:
            self._transport.abort()
        while self.waiting:
            self._answer(self.failure)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self.close(_broken_by(exc))

    def data_received(self, data: bytes) -> None:
        self._on_bytes()
        self._received += data
        while len(self._received) >= 4 and not self.failure:
            size = int.from_bytes(self._received[:4])
            if not self.waiting:
                self.close()
            elif size > self._most_bytes:
                self._answer(CallError(MALFORMED))
                self.close()
            elif len(self._received) < 4 + size:
                return
            else:
                self._answer(bytes(memoryview(self._received)[4 : 4 + size]))
                del self._received[: 4 + size]

    def _answer(self, outcome: bytes | CallError) -> None:
        if not (asker := self.waiting.popleft()).cancelled():
            asker.set_result(outcome)
