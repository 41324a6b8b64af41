"""One connection of the direct link to one broker: opening it, logging in, and asking."""

import asyncio
import itertools
import math
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from lagexporter.model.connection import Connection, DirectLinkError, is_off, number_in, split_address
from lagexporter.model.reading import MALFORMED, TIMED_OUT, TRANSPORT
from lagexporter.reader.direct import codec
from lagexporter.reader.direct.codec import Api, Schema
from lagexporter.reader.direct.security import log_in, tls_context
from lagexporter.reader.direct.stream import (
    HUNG_UP,
    CallError,
    Result,
    Stream,
    broken_by,
    first_answer,
    outcome_of,
)
from lagexporter.reader.silence import while_heard

UNSUPPORTED = "unsupported_version"

_FAMILIES = {"v4": socket.AF_INET, "v6": socket.AF_INET6}
_NEXT_ADDRESS_AFTER = 0.25  # As RFC 8305 advises.
_RECONNECT_AFTER = 0.2


class Broker(NamedTuple):
    id: int
    address: str


class WireSettings:
    """librdkafka's properties, with its defaults. Raises DirectLinkError."""

    def __init__(self, connection: Connection) -> None:
        properties = connection.properties
        self.connection, self.client_id = connection, properties["client.id"]
        self.uses_sasl = properties["security.protocol"].startswith("SASL")
        self.family = _FAMILIES.get(
            properties.get("broker.address.family", "").strip().lower(), socket.AF_UNSPEC
        )
        self.keeps_alive = not is_off(properties.get("socket.keepalive.enable", "false"))
        self.most_bytes = number_in(properties.get("receive.message.max.bytes", "100000000"))
        on_azure = (
            "azure" in properties["bootstrap.servers"].lower()
        )  # It drops idle connections at four minutes.
        idle_millis = number_in(properties.get("connections.max.idle.ms", "230000" if on_azure else "0"))
        self.most_idle = idle_millis / 1000 or math.inf
        try:
            self.tls = tls_context(properties) if properties["security.protocol"].endswith("SSL") else None
        except OSError as error:
            cause = getattr(error, "reason", None) or error.strerror
            raise DirectLinkError(f"a certificate or key could not be loaded ({cause})") from None


class Wire:
    """It begins to open when it is made, and ends for good with its first failure."""

    def __init__(self, address: str, settings: WireSettings, replaces: "Wire | None" = None) -> None:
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
        not_before = 0.0
        if replaces:
            not_before = 0.0 if replaces.answered else replaces._made + _RECONNECT_AFTER
            replaces.close()
        self._made: float = max(not_before, time.monotonic())
        self._opening = asyncio.create_task(self._open(*split_address(address)))

    @property
    def is_idle(self) -> bool:
        return self.answered and not self._stream.waiting

    @property
    def usable(self) -> bool:
        has_idled_out = self.is_idle and time.monotonic() - self.heard >= self._settings.most_idle
        return not (self._stream.failure or has_idled_out)

    def close(self, failure: CallError | None = None) -> None:
        self._opening.cancel()
        for stream in self._stream, *self._dialled:
            stream.close(failure)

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

    async def _open(self, host: str, port: int) -> None:
        await asyncio.sleep(self._made - time.monotonic())
        try:
            await self._connect(host, port)
            if self._settings.uses_sasl:
                await log_in(self._settings.connection, self._begin_login, self._send_login_step)
        except CallError as error:
            if error.fault == HUNG_UP and self._settings.uses_sasl:
                error.fault = f"the login failed ({HUNG_UP})"
            elif error.fault == HUNG_UP and self._settings.tls:
                error.fault = f"{HUNG_UP} during or after the TLS handshake"
            self._stream.close()
            self._stream.failure = CallError(TRANSPORT, error.fault or "the broker's greeting made no sense")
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
        ways = [partial(self._greet, host, family, address) for family, _, _, _, address in found]
        try:
            self._stream, self._offered = await first_answer(ways, _NEXT_ADDRESS_AFTER)
        finally:
            for stream in self._dialled:
                if stream is not self._stream:
                    stream.close()

    async def _greet(self, host: str, family: int, address: Any) -> tuple[Stream, dict[int, range]]:
        settings, loop = self._settings, asyncio.get_running_loop()
        self._dialled.append(stream := Stream(settings.most_bytes, self._hear))
        tls: dict[str, Any] = {"ssl": settings.tls, "server_hostname": host} if settings.tls else {}
        try:
            transport, _ = await loop.create_connection(lambda: stream, *address[:2], family=family, **tls)
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_KEEPALIVE, settings.keeps_alive
            )
        except OSError as error:
            raise broken_by(error) from None
        if settings.tls:
            self._hear()  # A frozen broker's kernel accepts a connection, but makes no handshake.
        response = await self._ask_on(stream, codec.schema_of(codec.API_VERSIONS, 0), {})
        if response.error_code:
            raise CallError(
                TRANSPORT, f"the broker would not tell its versions ({codec.reason_of(response.error_code)})"
            )
        return stream, {
            each.api_key: range(each.min_version, each.max_version + 1) for each in response.api_keys or ()
        }

    async def _begin_login(self, mechanism: str) -> None:
        _check_login(await self.ask(self.required(codec.SASL_HANDSHAKE), mechanism=mechanism))

    async def _send_login_step(self, message: bytes) -> bytes:
        response = await self.ask(self.required(codec.SASL_AUTHENTICATE), auth_bytes=message)
        _check_login(response)
        return bytes(response.auth_bytes)


def _check_login(response: Any) -> None:
    """A broker's own words may repeat a secret, so they are not passed on."""
    if response.error_code:
        is_throttled = "Too many connects" in (getattr(response, "error_message", None) or "")  # MSK
        cause = "too many connects" if is_throttled else codec.reason_of(response.error_code)
        raise CallError(TRANSPORT, f"the login failed ({cause})")
