"""A proxy in front of one listener without TLS. It records what is asked, and can be a slow or faulty network."""

import asyncio
import math
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from kio.index import load_request_schema
from kio.serial import entity_reader

FETCH, LIST_OFFSETS, OFFSET_FETCH, FIND_COORDINATOR, SASL_HANDSHAKE, API_VERSIONS = 1, 2, 9, 10, 17, 18
_PACKET = 1400


@dataclass
class Exchange:
    key: int
    version: int
    frame: bytes
    trip: int
    """One more than the latest trip that had been answered. Requests that travel together share a number."""
    asked: float
    connection: int
    answered: float = math.inf
    answer: bytes = b""

    def request(self):
        """As kio's structure."""
        schema = load_request_schema(self.key, self.version)
        _, header_size = entity_reader(schema.__header_schema__)(self.frame, 0)
        return entity_reader(schema)(self.frame, header_size)[0]


class Relay:
    """Listens at `address` for the length of a `with` block. Its knobs may be turned at any time."""

    def __init__(self, address, target):
        self.address, self._target = address, target
        self.exchanges = []
        self.connections = 0
        """How many were opened so far."""
        self.open = set()
        """The numbers of those that are still open, counting from 1."""

        self.behave()
        self._trips = 0
        self._listening, self._stop, self._line = threading.Event(), asyncio.Event(), asyncio.Lock()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def behave(self):
        """Turn every knob back."""
        self.round_trip = 0.0
        self.bytes_per_second = None
        """Of all answers together."""
        self.hangs_up_on = lambda exchange: False
        self.holds = lambda exchange: False
        """While this is true the answer waits, and so do all behind it on its connection."""
        self.rewrites = lambda exchange: exchange.answer

    def __enter__(self):
        self._thread.start()
        assert self._listening.wait(60), "the relay did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(60)

    def of(self, key):
        return [each for each in self.exchanges if each.key == key]

    @property
    def logins(self):
        return len(self.of(SASL_HANDSHAKE))

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._connect, *self.address.split(":"))
        self._listening.set()
        await self._stop.wait()
        server.close()

    async def _connect(self, from_client, to_client):
        number = self.connections = self.connections + 1
        self.open.add(number)
        with suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(self.round_trip)  # TCP's handshake
            from_broker, to_broker = await asyncio.open_connection(*self._target.split(":"))
            unanswered = deque()
            directions = [
                asyncio.create_task(self._pass_requests(from_client, to_broker, unanswered, number)),
                asyncio.create_task(self._pass_answers(from_broker, to_client, unanswered)),
            ]
            try:
                await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for direction in directions:
                    direction.cancel()
                to_broker.close()
        to_client.close()
        self.open.remove(number)

    async def _pass_requests(self, source, sink, unanswered, number):
        while frame := await _read_frame(source):
            exchange = Exchange(
                *struct.unpack_from(">hh", frame), frame, self._trips + 1, time.monotonic(), number
            )
            if self.hangs_up_on(exchange):
                return
            self.exchanges.append(exchange)
            unanswered.append(exchange)
            sink.write(_framed(frame))

    async def _pass_answers(self, source, sink, unanswered):
        while frame := await _read_frame(source):
            exchange = unanswered.popleft()
            exchange.answer = frame
            # From the request, so that answers are delayed side by side, as on a long wire.
            await asyncio.sleep(exchange.asked + self.round_trip - time.monotonic())
            while self.holds(exchange):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            self._trips, exchange.answered = max(self._trips, exchange.trip), time.monotonic()
            await self._send(sink, _framed(self.rewrites(exchange)))

    async def _send(self, sink, data):
        while data and self.bytes_per_second:
            packet, data = data[:_PACKET], data[_PACKET:]
            async with self._line:
                await asyncio.sleep(len(packet) / (self.bytes_per_second or math.inf))
            sink.write(packet)
        sink.write(data)


async def _read_frame(source):
    """Nothing once the other side has hung up."""
    with suppress(OSError, asyncio.IncompleteReadError):
        return await source.readexactly(int.from_bytes(await source.readexactly(4)))
    return b""


def _framed(frame):
    return len(frame).to_bytes(4) + frame
