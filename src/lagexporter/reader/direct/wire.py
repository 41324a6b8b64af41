"""One connection to one broker. aiokafka opens it and logs in, and it carries kio's messages."""

import asyncio
import io
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any, Self

from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.errors import KafkaError, SaslAuthenticationFailed

from lagexporter.model.connection import split_address
from lagexporter.model.reading import MALFORMED, TIMED_OUT, TRANSPORT
from lagexporter.reader.direct.codec import Api, Schema, schema_of

_NEVER_MILLIS = 10**9  # aiokafka's deadline is for a whole answer, and ours only for silence.

logging.getLogger("aiokafka").setLevel(
    logging.CRITICAL
)  # Failures are told as reasons, without a broker's words.


class CallError(Exception):
    def __init__(self, reason: str, refusal: str | None = None) -> None:
        self.reason = reason
        self.refusal = refusal
        """Why the broker, which did accept the connection, would not have us."""


class _Carrier:
    """What aiokafka uses of a request. The response is left as bytes, so that a bad one breaks no connection."""

    RESPONSE_TYPE = SimpleNamespace(decode=io.BytesIO.getvalue)

    def __init__(self, schema: Schema, body: bytes) -> None:
        self._schema, self._body = schema, body

    def prepare(self, _versions: object) -> Self:
        return self

    def build_request_header(self, correlation_id: int, client_id: str) -> SimpleNamespace:
        return SimpleNamespace(encode=lambda: self._schema.encode_header(correlation_id, client_id))

    def encode(self) -> bytes:
        return self._body

    def parse_response_header(self, frame: io.BytesIO) -> Any:
        return self._schema.decode_header(frame.getvalue())[0]


class _TokenLogin(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """A broker refuses a token with a message and no error code, which aiokafka takes for success."""
        if payload:
            raise SaslAuthenticationFailed
        return await super().step(payload)


class _Connection(AIOKafkaConnection):  # type: ignore[misc]
    on_send: Callable[[], None] | None = None

    def send(self, request: object, expect_response: bool = True) -> Any:
        if self.on_send:
            self.on_send()
        return super().send(request, expect_response)

    def authenticator_oauth(self) -> _TokenLogin:
        return _TokenLogin(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    def offered(self, key: int) -> range:
        oldest, newest = self._versions.get(key, (0, -1))
        return range(oldest, newest + 1)


class Wire:
    """It ends for good with its first failure. Use it on the event loop alone."""

    def __init__(self, address: str, options: dict[str, Any], timeout: float, most_bytes: int) -> None:
        self.answered = False
        self.heard = time.monotonic()
        """When the last byte came, or the broker's throttle ends."""
        self.failure: CallError | None = None
        self.waiting = 0
        self._timeout, self._most_bytes = timeout, most_bytes
        self._received = 0
        self._connection = _Connection(*split_address(address), request_timeout_ms=_NEVER_MILLIS, **options)
        self._opening = asyncio.ensure_future(self._open())

    @property
    def usable(self) -> bool:
        return self.failure is None and (not self._opening.done() or self._connection.connected())

    async def opened(self) -> Self:
        await asyncio.shield(self._opening)
        if self.failure:
            raise self.failure
        return self

    def close(self, failure: CallError | None = None) -> None:
        self.failure = self.failure or failure or CallError(TRANSPORT)
        self._connection.close()

    def schema(self, api: Api) -> Schema | None:
        """The newest version that both sides speak."""
        shared = [version for version in api.versions if version in self._connection.offered(api.key)]
        return schema_of(api, shared[-1]) if shared else None

    async def ask(self, schema: Schema, **fields: object) -> Any:
        carrier = _Carrier(schema, schema.encode_request(**fields))
        try:
            frame = await self._while_heard(self._connection.send(carrier))
        except (KafkaError, OSError):
            # No answer yet: it took the login, and still would not have us.
            self.close(CallError(TRANSPORT, None if self.answered else "the broker hung up after the login"))
            raise self.failure or CallError(TRANSPORT) from None
        self.answered, self._received = True, 0
        try:
            response = schema.decode_response(frame)
        except Exception:  # kio's errors have no common base
            raise CallError(MALFORMED) from None
        if throttle := getattr(response, "throttle_time", None):
            self.heard = time.monotonic() + throttle.total_seconds()
        return response

    async def _open(self) -> None:
        self._connection.on_send = self._hear  # A login sends each step once the last one is answered.
        try:
            reader, _ = await self._while_heard(self._connection.connect())
        except ssl.SSLError as error:
            cause = getattr(error, "verify_message", None) or error.reason
            self.close(CallError(TRANSPORT, f"the TLS handshake failed ({cause})"))
        except (OSError, CallError):
            self.close()
        except Exception as error:  # aiokafka's SASL also raises ValueError and AssertionError
            cause = "too many connects" if "Too many connects" in str(error) else type(error).__name__  # MSK
            self.close(CallError(TRANSPORT, f"the login failed ({cause})"))
        else:
            self._connection.on_send = None
            self._listen_to(reader)

    def _listen_to(self, reader: Any) -> None:
        feed = reader.feed_data

        def count_and_feed(data: bytes) -> None:
            self._hear()
            self._received += len(data)
            if self._received > self._most_bytes:
                self.close(CallError(MALFORMED))
            else:
                feed(data)

        reader.feed_data = count_and_feed

    def _hear(self) -> None:
        self.heard = max(self.heard, time.monotonic())

    async def _while_heard(self, work: Awaitable[Any]) -> Any:
        """A slow answer is waited for, as long as its bytes or those of an earlier one keep coming."""
        if not self.waiting:
            self._hear()
        task = asyncio.ensure_future(work)
        self.waiting += 1
        try:
            while not task.done():
                if (left := self.heard + self._timeout - time.monotonic()) <= 0:
                    task.cancel()
                    self.close(CallError(TIMED_OUT))
                    raise CallError(TIMED_OUT)
                await asyncio.wait([task], timeout=left)
        finally:
            self.waiting -= 1
        return task.result()
