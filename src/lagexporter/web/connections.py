"""Accepts connections, but no more than the limit on open files leaves room for. Idle ones make way for new ones.

asyncio's own server accepts until no file is left, not even for a worker, and then logs a traceback for each try.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog
from aiohttp import web

from lagexporter.logs import Seldom

CROWDED = web.RequestKey("crowded", bool)
"""Nearly all connections are being answered, so this request must not hold on to its own."""

_KEPT_FOR_SCRAPES = 4
_TIME_TO_ASK = 0.5  # Seconds for which a connection is safe, so that a flood cannot push out a scrape.
_PAUSE = 0.02

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

log = structlog.get_logger()


class _Socket(socket.socket):
    """Tells when it is closed. aiohttp never hears of a connection that ends within its TLS handshake."""

    on_close: Callable[[], None]

    def close(self) -> None:
        super().close()
        self.on_close()


class BoundedSite(web.BaseSite):
    def __init__(
        self,
        runner: web.AppRunner,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        most: Callable[[], int],
    ) -> None:
        super().__init__(runner, ssl_context=tls)
        assert runner.server is not None
        self._http, self._listener, self._most = runner.server, listener, most
        self._http.request_handler = partial(self._answer, self._http.request_handler)
        self._open: dict[web.RequestHandler, _Socket] = {}
        self._idle_since: dict[web.RequestHandler, float] = {}
        """The longest idle comes first."""
        self._answering = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._seldom = Seldom()

    @property
    def name(self) -> str:
        return str(self._listener.getsockname())

    async def start(self) -> None:
        await super().start()
        self._listener.setblocking(False)
        self._keep(asyncio.create_task(self._accept()))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._listener.close()
        await super().stop()

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self) -> None:
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except ConnectionError:  # The client gave up first.
                continue
            except OSError as error:
                await self._make_room(f"cannot accept a connection: {error.strerror}")
                continue
            self._admit(_Socket(fileno=accepted.detach()))
            await asyncio.sleep(0)  # An accept that does not block would not let requests in.
            while len(self._open) > self._most():
                await self._make_room(
                    f"{self._most()} connections are open, which is all that `ulimit -n` allows"
                )

    def _admit(self, connection: _Socket) -> None:
        protocol = self._http()
        connection.on_close = partial(self._forget, protocol)
        self._open[protocol], self._idle_since[protocol] = connection, time.monotonic()
        self._keep(asyncio.create_task(self._hand_over(connection, protocol)))

    async def _hand_over(self, connection: _Socket, protocol: web.RequestHandler) -> None:
        loop = asyncio.get_running_loop()
        with suppress(OSError):  # A failed handshake is the client's to report. asyncio closes the socket.
            await loop.connect_accepted_socket(lambda: protocol, connection, ssl=self._ssl_context)

    def _forget(self, protocol: web.RequestHandler) -> None:
        self._open.pop(protocol, None)
        self._idle_since.pop(protocol, None)

    async def _make_room(self, why: str) -> None:
        if self._seldom.due():
            log.warning(f"{why}; closing idle ones")
        protocol, since = next(iter(self._idle_since.items()), (None, 0.0))
        if protocol is None or time.monotonic() - since < _TIME_TO_ASK:
            await asyncio.sleep(_PAUSE)
            return
        with suppress(OSError):  # asyncio then sees the end of the stream, and closes the socket.
            self._open[protocol].shutdown(socket.SHUT_RDWR)
        self._forget(protocol)
        await asyncio.sleep(0)

    async def _answer(self, handler: _Handler, request: web.BaseRequest) -> web.StreamResponse:
        protocol = request.protocol
        self._idle_since.pop(protocol, None)
        self._answering += 1
        request[CROWDED] = self._answering > self._most() - _KEPT_FOR_SCRAPES
        try:
            response = await handler(request)
            if request[CROWDED]:  # Left open and idle, it would keep the next client waiting.
                response.force_close()
            return response
        finally:
            self._answering -= 1
            if protocol in self._open:
                self._idle_since[protocol] = time.monotonic()
