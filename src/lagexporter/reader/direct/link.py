"""A cluster's direct connections, and what is worth remembering with them from one read to the next."""

import asyncio
import threading
import time
from collections.abc import Collection, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple, TypeVar

from lagexporter.model.connection import Connection, DirectLinkError
from lagexporter.model.reading import GroupReading, GroupType
from lagexporter.reader.direct.security import connection_options
from lagexporter.reader.direct.wire import Wire

Result = TypeVar("Result")
Started = set[tuple[object, int]]
"""The topic ids and partitions on which a share group was seen to have a start offset."""

_MOST_BYTES = 100_000_000  # librdkafka's default for receive.message.max.bytes
_PAUSE_AFTER_REFUSAL = 1.0
_MOST_REMEMBERED = 10_000
_MOST_THREADS = 512  # Each is started only when all others are busy.

_starting = threading.Lock()


class Broker(NamedTuple):
    id: int
    address: str


def run(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Start work on the process's one event loop."""
    with _starting:  # `cache` alone would let two clusters that begin together each make a loop.
        loop = _event_loop()
    return asyncio.run_coroutine_threadsafe(work, loop)


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    # Name look-ups and SASL steps share these threads. One cluster's hanging DNS must not take them all.
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class DirectLink:
    """Apart from making and closing it, use it on the event loop alone."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        try:
            self._options = connection_options(connection)
        except OSError as error:
            cause = getattr(error, "reason", None) or error.strerror
            raise DirectLinkError(f"a certificate or key could not be loaded ({cause})") from None
        self.proven = False
        """Some broker has answered on it."""
        self.coordinators: dict[str, Broker] = {}
        self.kinds: dict[str, GroupType] = {}
        self.answered_by: dict[str, Broker] = {}
        """Each group's coordinator when it was last read."""
        self.share_starts: dict[str, Started] = {}
        self._placement: object = None
        self._timeout = timeout
        self._most_bytes = int(connection.properties.get("receive.message.max.bytes", _MOST_BYTES))
        self._wires: dict[tuple[Broker, bool], Wire] = {}

    def wire(self, broker: Broker, *, aside: bool = False) -> Wire:
        """A broker answers a connection's requests in order, so those that may be slow go `aside`."""
        wire = self._wires.get((broker, aside))
        if wire is None or not (wire.usable or _was_just_refused(wire)):
            wire = self._wires[broker, aside] = Wire(
                broker.address, self._options, self._timeout, self._most_bytes
            )
        return wire

    def last_heard(self, broker: Broker) -> float:
        wire = self._wires.get((broker, False))
        return wire.heard if wire and wire.usable and wire.answered and not wire.waiting else 0.0

    def follow(self, brokers: Collection[Broker], placement: object) -> None:
        """Let go of the brokers that have left, and of the coordinators if their `placement` has changed."""
        for key, wire in list(self._wires.items()):
            if key[0] not in brokers and not wire.waiting:
                self._wires.pop(key).close()
        if placement != self._placement or len(self.coordinators) + len(self.kinds) > _MOST_REMEMBERED:
            self._placement, self.coordinators, self.kinds = placement, {}, {}

    def forget_all_but(self, groups: Collection[GroupReading]) -> None:
        """Only once very many others have piled up, since a read may be of a few groups alone."""
        if len(self.answered_by) > len(groups) + _MOST_REMEMBERED:
            names = {group.name for group in groups}
            self.answered_by = {name: at for name, at in self.answered_by.items() if name in names}
            self.share_starts = {name: at for name, at in self.share_starts.items() if name in names}

    def close(self) -> None:
        async def close_all() -> None:
            for wire in self._wires.values():
                wire.close()

        run(close_all())


def _was_just_refused(wire: Wire) -> bool:
    """Then the refusal stands for a moment, so that a wait's reads do not each try to log in."""
    refused = wire.failure is not None and wire.failure.refusal is not None
    return refused and time.monotonic() < wire.heard + _PAUSE_AFTER_REFUSAL
