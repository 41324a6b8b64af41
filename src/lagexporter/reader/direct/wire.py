"""One connection of the direct link to one broker: opening it, logging in, and asking."""

import asyncio
import itertools
import math
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from lagexporter.model.connection import Connection, DirectLinkError, number_in, split_address
from lagexporter.model.reading import MALFORMED, TIMED_OUT, TRANSPORT
from lagexporter.reader.direct import codec
from lagexporter.reader.direct.codec import Api, Schema
from lagexporter.reader.direct.security import log_in, tls_context
from lagexporter.reader.direct.stream import HUNG_UP, CallError, Result, Stream, first_answer, outcome_of
from lagexporter.reader.silence import while_heard

UNSUPPORTED = "unsupported_version"

_FAMILIES = {"v4": socket.AF_INET, "v6": socket.AF_INET6}
_NEXT_ADDRESS_AFTER = 0.25  # As RFC 8305 advises.


class Broker(NamedTuple):
    id: int
    address: str


class WireSettings:
    """librdkafka's properties, with its defaults. Raises DirectLinkError."""

    def __init__(self, connection: Connection) -> None:
        properties = connection.properties
        self.connection, self.client_id = connection, properties["client.id"]
        self.uses_sasl = properties["security.protocol"].startswith("SASL")
        family = properties.get("broker.address.family", "any").strip().lower()
        self.family = _FAMILIES.get(family, socket.AF_UNSPEC)
        self.most_bytes = number_in(properties.get("receive.message.max.bytes", "100000000"))
        on_azure = "azure" in properties["bootstrap.servers"].lower()  # It drops them after four minutes.
        idle_millis = number_in(properties.get("connections.max.idle.ms", "230000" if on_azure else "0"))
        self.most_idle = idle_millis / 1000 or math.inf
        try:
            self.tls = tls_context(properties) if properties["security.protocol"].endswith("SSL") else None
        except OSError as error:
            cause = getattr(error, "reason", None) or error.strerror
            raise DirectLinkError(f"a certificate or key could not be loaded ({cause})") from None


class Wire:
    """It begins to open by itself, after the pause, and ends for good with its first failure."""

    def __init__(self, address: str, settings: WireSettings, pause: float = 0) -> None:
        self.answered = False
        """It has served a call."""
        self.heard = -math.inf
        """When the last byte came, or the broker's throttle ends."""
        self.users = 0
        self._settings = settings
        self._stream = Stream(0, self._hear)  # Stands in until an address has answered.
        self._dialled: list[Stream] = []
        self._offered: dict[int, range] = {}
        self._numbers = itertools.count()
        self._opening = asyncio.create_task(self._open(*split_address(address), pause))

    @property
    def is_idle(self) -> bool:
        return self.answered and not self._stream.waiting

    @property
    def usable(self) -> bool:
        has_idled_out = self.is_idle and time.monotonic() - self.heard >= self._settings.most_idle
        return not (self._stream.failure or has_idled_out)

    def close(self) -> None:
        self._opening.cancel()
        for stream in self._stream, *self._dialled:
            stream.close()

    async def run(
        self, calls: Callable[["Wire"], Awaitable[Result]], patience: Callable[[], float], since: float
    ) -> Result | CallError:
        """Make these calls once it is open. Silence closes it."""

        async def once_open() -> Result:
            if not self._opening.done():
                await asyncio.wait([self._opening])
            if not self._opening.cancelled():
                self._opening.result()
            if failure := self._stream.failure:
                raise CallError(failure.reason, failure.fault)
            result = await calls(self)
            self.answered = True
            return result

        work = asyncio.create_task(outcome_of(once_open()))
        self.users += 1
        try:
            if await while_heard(work, lambda: self.heard, patience, since):
                return work.result()
        finally:
            self.users -= 1
            work.cancel()
        self.close()
        return CallError(TIMED_OUT)

    def schema(self, api: Api) -> Schema | None:
        """The newest version that both sides speak."""
        shared = [version for version in api.versions if version in self._offered.get(api.key, ())]
        return codec.schema_of(api, shared[-1]) if shared else None

    def required(self, api: Api) -> Schema:
        if (schema := self.schema(api)) is None:
            raise CallError(UNSUPPORTED, f"the broker offers no version of {api.name} that it speaks")
        return schema

    async def ask(self, schema: Schema, **fields: object) -> Any:
        return await self._ask_on(self._stream, schema, fields)

    async def _ask_on(self, stream: Stream, schema: Schema, fields: dict[str, object]) -> Any:
        number = next(self._numbers) % 2**31
        frame = await stream.exchange(schema.encode(number, self._settings.client_id, fields))
        if frame[:4] != number.to_bytes(4):
            stream.close(failure := CallError(TRANSPORT, "the broker answered out of turn"))
            raise failure
        try:
            response = schema.decode(frame)
        except ValueError:
            raise CallError(MALFORMED, f"it cannot read the broker's answer to {schema.name}") from None
        if throttle := getattr(response, "throttle_time", None):
            self.heard = max(self.heard, time.monotonic() + throttle.total_seconds())
        return response

    def _hear(self) -> None:
        self.heard = max(self.heard, time.monotonic())

    async def _open(self, host: str, port: int, pause: float) -> None:
        await asyncio.sleep(pause)
        try:
            await self._connect(host, port)
            if self._settings.uses_sasl:
                await log_in(self._settings.connection, self._log_in_with)
        except CallError as error:
            if error.fault == HUNG_UP and self._settings.uses_sasl:
                error.fault = f"the login failed ({HUNG_UP})"
            elif error.fault == HUNG_UP and self._settings.tls:
                error.fault = f"{HUNG_UP} during or after the TLS handshake"
            self._stream.failure = CallError(TRANSPORT, error.fault or "the broker's greeting made no sense")
            self._stream.close()
        except Exception:
            self._stream.close()
            raise

    async def _connect(self, host: str, port: int) -> None:
        """To the first of the name's addresses that answers as a broker."""
        loop = asyncio.get_running_loop()
        try:
            found = await loop.getaddrinfo(host, port, family=self._settings.family, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise CallError(TRANSPORT, "the broker's name could not be looked up") from None
        ways = [partial(self._greet, host, address) for *_, address in found]
        try:
            self._stream, self._offered = await first_answer(ways, _NEXT_ADDRESS_AFTER)
        finally:
            for stream in self._dialled:
                if stream is not self._stream:
                    stream.close()

    async def _greet(self, host: str, address: Any) -> tuple[Stream, dict[int, range]]:
        self._dialled.append(stream := Stream(self._settings.most_bytes, self._hear))
        await stream.connect(address, host, self._settings.tls)
        response = await self._ask_on(stream, codec.schema_of(codec.API_VERSIONS, 0), {})
        if response.error_code:
            raise CallError(TRANSPORT, f"the broker refused its greeting (error {response.error_code})")
        offered = response.api_keys or ()
        return stream, {each.api_key: range(each.min_version, each.max_version + 1) for each in offered}

    async def _log_in_with(self, api: Api, **fields: object) -> Any:
        """A broker's own words may repeat a secret, so they are not passed on."""
        response = await self.ask(self.required(api), **fields)
        if response.error_code:
            is_throttled = "Too many connects" in (getattr(response, "error_message", None) or "")  # MSK
            cause = "too many connects" if is_throttled else codec.reason_of(response.error_code)
            raise CallError(TRANSPORT, f"the login failed ({cause})")
        return response
