"""All that a worker keeps open to one cluster between sessions, and when it lets go.

No number depends on anything here: losing it costs only connections and logins.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from lagexporter.model.connection import Connection
from lagexporter.model.reading import GroupType, TimeQuery
from lagexporter.reader.admin.calls import Futures
from lagexporter.reader.admin.client import Client, bootstrap_id
from lagexporter.reader.admin.consumer import KeptConsumer
from lagexporter.reader.admin.tails import TailReader
from lagexporter.reader.direct.wire import Broker, Wire, WireSettings

_IDLE_LIMIT = 540.0  # As in Kafka's own clients: just short of when a broker would hang up.
_TEND_EVERY = 5.0
_CHECK_BOOTSTRAP_EVERY, _CHECK_AGAIN_AFTER = 480.0, 60.0
_RECONNECT_AFTER = 0.1
_MOST_HINTS = 10_000


@dataclass(slots=True)
class RemoteReads:
    """A broker gets one batch at a time of the look-ups that may go to remote storage."""

    turn: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)
    unanswered: tuple[list[TimeQuery], Futures, float] | None = None
    """The latest batch, its call, and when it was sent. It can outlast the session that sent it."""


class Connections:
    """Under one set of credentials. Each connection is opened when it is first needed. Use it on the event loop."""

    def __init__(self, connection: Connection, timeout: float, log: Callable[[str], None]) -> None:
        self.connection, self.timeout = connection, timeout
        self.users = 0
        self.retired = False
        """It takes no new session, and is closed when its last one has left."""
        self.clients_in_making = 0
        self.tails = TailReader()
        self.mirrors: dict[str, KeptConsumer] = {}
        """For the offsets topics of the mirrors to this cluster, by the mirror's name."""
        self.remote_reads: defaultdict[int, RemoteReads] = defaultdict(RemoteReads)
        self.coordinators: dict[str, Broker] = {}
        self.kinds: dict[str, GroupType] = {}
        """With `coordinators`, hints that save requests about groups that were not listed."""
        self._log = log
        self._client: Client | None = None
        self._making_client = asyncio.Lock()
        self._wires: dict[tuple[Broker, bool], Wire] = {}
        self._cluster_id: str | None = None
        self._placement: object = None
        self._used = time.monotonic()
        self._chores = [asyncio.create_task(self._tend()), asyncio.create_task(self._follow_bootstrap())]

    def serving(self, connection: Connection, timeout: float) -> "Connections":
        """These connections, or others in their place if the credentials have changed."""
        if not self.retired and (self.connection, self.timeout) == (connection, timeout):
            return self
        self.retire()
        successor = Connections(connection, timeout, self._log)
        successor.remote_reads = self.remote_reads  # A broker goes on working for a closed connection.
        return successor

    def leave(self, borrowed: Iterable[Client]) -> None:
        """A session has ended."""
        self.users -= 1
        self._used = time.monotonic()
        for client in borrowed:
            client.users -= 1
            self._close_if_unused(client)
        if self.retired:
            self.retire()

    def retire(self) -> None:
        self.retired = True
        if not self.users:
            for chore in self._chores:
                chore.cancel()
            self.keep(None)
            self._close_all_but_the_client()

    # The AdminClient

    async def borrow_client(self) -> Client:
        """The kept client, or a new one that is kept from now on."""
        async with self._making_client:
            self._tend_client()
            if (client := self._client) is None:
                self.keep(client := await self.borrow_spare(None))
            else:
                client.users += 1
            return client

    async def borrow_spare(self, servers: str | None) -> Client:
        """A new client, which is closed when its session leaves unless `keep` is called."""
        self.clients_in_making += 1
        try:
            return await asyncio.to_thread(Client, self.connection, self._log, servers)
        finally:
            self.clients_in_making -= 1

    def keep(self, client: Client | None) -> None:
        replaced, self._client = self._client, client
        if replaced:
            self._close_if_unused(replaced)

    def drop(self, client: Client) -> None:
        if client is self._client:
            self.keep(None)

    def _close_if_unused(self, client: Client) -> None:
        if not client.users and client is not self._client:
            threading.Thread(target=client.close, daemon=True).start()  # It waits for DNS, which may hang.

    # The direct link

    @cached_property
    def _wire_settings(self) -> WireSettings:
        return WireSettings(self.connection)

    def wire(self, broker: Broker, *, aside: bool = False) -> Wire:
        """Raises DirectLinkError. A broker answers a connection's requests in order, so slow ones go `aside`."""
        wire = self._wires.get((broker, aside))
        if wire and wire.usable:
            return wire
        if wire:
            wire.close()
        pause = _RECONNECT_AFTER if wire and not wire.answered else 0
        self._wires[broker, aside] = Wire(broker.address, self._wire_settings, pause)
        return self._wires[broker, aside]

    def is_ready(self, broker: Broker) -> bool:
        wire = self._wires.get((broker, False))
        return wire is not None and wire.usable and wire.is_idle

    def follow(self, cluster_id: str | None, brokers: Collection[Broker], placement: object) -> None:
        """Let go of what the metadata has outdated. `placement` is anything that changes when coordinators move."""
        if self._cluster_id not in (None, cluster_id):  # Its brokers may have had the same names.
            self._close_all_but_the_client()
        self._cluster_id = cluster_id
        for key, wire in list(self._wires.items()):
            if key[0] not in brokers and not wire.users:
                self._wires.pop(key).close()
        if placement != self._placement or len(self.coordinators) + len(self.kinds) > _MOST_HINTS:
            self._placement, self.coordinators, self.kinds = placement, {}, {}

    # Letting go

    def _close_all_but_the_client(self) -> None:
        while self._wires:
            self._wires.popitem()[1].close()
        for kept in self.tails, *self.mirrors.values():
            threading.Thread(target=kept.close, daemon=True).start()
        self.tails, self.mirrors = TailReader(), {}

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(_TEND_EVERY)
            self._tend_client()
            for kept in self.tails, *self.mirrors.values():
                kept.tend()
            token = self.connection.token
            has_lapsed = token and token[1] < time.time()  # A client would go on logging in with it.
            if not self.users and (has_lapsed or time.monotonic() - self._used > _IDLE_LIMIT):
                self.retire()

    def _tend_client(self) -> None:
        if self._client and time.monotonic() > self._client.keep_until:
            self.keep(None)
        elif self._client:
            self._client.drain()

    async def _follow_bootstrap(self) -> None:
        """A client stays with the brokers that it knows, even when the bootstrap name has moved to another cluster."""
        pause = _CHECK_BOOTSTRAP_EVERY
        while True:
            await asyncio.sleep(pause)
            if self._client and self._cluster_id:
                found = await asyncio.to_thread(bootstrap_id, self.connection, self._log, self.timeout)
                if found not in (None, self._cluster_id):
                    self.keep(None)
                pause = _CHECK_BOOTSTRAP_EVERY if found == self._cluster_id else _CHECK_AGAIN_AFTER
