"""A proxy in front of each broker, which counts requests and connections, and can make the network slow."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from lagexporter.lab.ports import HOST


class Proxy:
    def __init__(self, ports: Sequence[int], targets: Sequence[str]) -> None:
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in ports)
        self.round_trip = 0.0
        """Seconds added to every exchange, and to the opening of a connection."""
        self.requests = self.connections = 0
        self._routes = dict(zip(ports, targets, strict=True))
        self._listening, self._stop = threading.Event(), asyncio.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        if not self._listening.wait(60):
            raise OSError("the proxy did not start")
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(60)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        servers = [
            await asyncio.start_server(partial(self._connect, target), HOST, port)
            for port, target in self._routes.items()
        ]
        self._listening.set()
        await self._stop.wait()
        for server in servers:
            server.close()

    async def _connect(self, target: str, asks: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        self.connections += 1
        with suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(self.round_trip)
            answers, broker = await asyncio.open_connection(*target.rsplit(":", 1))
            await asyncio.gather(self._relay(asks, broker, counted=True), self._relay(answers, client))
        client.close()

    async def _relay(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, *, counted: bool = False
    ) -> None:
        """Messages are delayed side by side, as on a long wire, and not one after the other."""

        def deliver(message: bytes) -> None:
            if not sink.is_closing():
                sink.write(message)

        with suppress(OSError, asyncio.IncompleteReadError):
            while size := await source.readexactly(4):
                message = size + await source.readexactly(int.from_bytes(size))
                self.requests += counted
                self._loop.call_later(self.round_trip / 2, deliver, message)
        await asyncio.sleep(self.round_trip / 2)
        sink.close()
