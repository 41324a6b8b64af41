"""One push over OTLP/HTTP: a request at a time, so that a slow collector holds back only one."""

import asyncio
import os
import random
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
from isal import igzip

from lagexporter import __version__
from lagexporter.connect.oauth import pause_asked_for
from lagexporter.otlp.destination import Destination
from lagexporter.otlp.messages import rejected_points
from lagexporter.settings import SettingsError
from lagexporter.text import exact_duration

_LONGEST_PUSH = 120.0  # Seconds. A collector that is slow over every request must still get a newer poll.
_LONGEST_ANSWER = 4 * 1024 * 1024
_RETRIED = (429, 502, 503, 504)
_PAUSES = (0.5, 2.0)

Post = Callable[[], AbstractAsyncContextManager[aiohttp.ClientResponse]]


class Outcome(NamedTuple):
    result: str
    cause: str = ""
    """Never the collector's own words or the URL, either of which may hold a secret."""
    may_pass: bool = False
    """The failure is worth another try."""

    @property
    def delivered(self) -> bool:
        """Sending it again would change nothing."""
        return self.result in ("sent", "rejected")


SENT = Outcome("sent")
RESULTS = ("sent", "rejected", "refused", "unreachable", "timed_out", "error")


class Sender:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._quiet_until = 0.0

    @property
    def pause_left(self) -> float:
        """Of the seconds that the collector has asked for with Retry-After. No push should begin in them."""
        return max(0.0, self._quiet_until - time.monotonic())

    async def send(self, requests: Iterator[bytes]) -> Outcome:
        try:
            async with asyncio.timeout(_LONGEST_PUSH):
                return await self._send_all(requests)
        except TimeoutError:
            return Outcome("timed_out", "the collector was too slow")
        except SettingsError as error:
            return Outcome("error", str(error))

    async def _send_all(self, requests: Iterator[bytes]) -> Outcome:
        destination = self._destination
        headers = {"user-agent": f"lagexporter/{__version__}", **destination.headers}
        headers["content-type"] = "application/x-protobuf"
        if destination.gzip:
            headers["content-encoding"] = "gzip"
            requests = (igzip.compress(request, 1) for request in requests)
        # A connection for each push follows replaced certificates, and is never found closed after a pause.
        tls = await asyncio.to_thread(destination.tls)
        connector = aiohttp.TCPConnector(ssl=tls or True)
        outcome = SENT
        async with aiohttp.ClientSession(connector=connector, trust_env=True) as session:
            # Headers may hold credentials. A redirect would take them elsewhere, and a proxy sees the session's.
            post = partial(session.post, destination.url, headers=headers, allow_redirects=False)
            # Made on a thread, so that scrapes go on.
            while body := await asyncio.to_thread(next, requests, b""):
                answer = await self._with_retries(partial(post, data=body))
                if not answer.delivered:
                    return answer
                if answer != SENT:  # One bad point must not keep the other requests back.
                    outcome = answer
        return outcome

    async def _with_retries(self, post: Post) -> Outcome:
        allowed = self._destination.timeout or _LONGEST_PUSH
        deadline = time.monotonic() + allowed
        async with asyncio.timeout(allowed):
            outcome = await self._try(post)
            for usual in _PAUSES:
                pause = max(self.pause_left, usual * random.uniform(0.8, 1.2))
                if not outcome.may_pass or time.monotonic() + pause > deadline:
                    break
                await asyncio.sleep(pause)
                outcome = await self._try(post)
        return outcome

    async def _try(self, post: Post) -> Outcome:
        try:
            async with post() as response:
                if HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
                    return await _acceptance(response)
        except (aiohttp.ClientError, OSError) as error:
            lasting = isinstance(error, aiohttp.ClientSSLError | aiohttp.ClientResponseError)
            return Outcome("unreachable", _cause_of(error), may_pass=not lasting)
        cause = f"the collector answered {response.status}"
        if response.status not in _RETRIED:
            return Outcome("rejected" if response.status == HTTPStatus.BAD_REQUEST else "refused", cause)
        if pause := pause_asked_for(response.headers.get("Retry-After", ""), time.time()):
            self._quiet_until = time.monotonic() + pause
            cause += f" and asked for a pause of {exact_duration(round(pause))}"
        return Outcome("refused", cause, may_pass=True)


async def _acceptance(response: aiohttp.ClientResponse) -> Outcome:
    try:
        await response.content.readexactly(_LONGEST_ANSWER + 1)
        return Outcome("refused", "the answer is longer than 4 MiB")
    except asyncio.IncompleteReadError as whole:
        count = rejected_points(whole.partial, response.content_type)
    if count is None:
        return Outcome("refused", "the answer is not OTLP; is this a login page, or the wrong URL?")
    return Outcome("rejected", f"the collector left out {count} points of a request") if count else SENT


def _cause_of(error: Exception) -> str:
    beneath = error.__cause__ or error
    if isinstance(beneath, ssl.SSLError):
        return f"TLS failed: {getattr(beneath, 'verify_message', None) or beneath.reason}"
    if isinstance(beneath, ConnectionError) and beneath.errno:
        return os.strerror(beneath.errno)
    if isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError):
        return "the collector hung up"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer is not HTTP/1; is this the port for gRPC, or a proxy that refuses?"
    return getattr(beneath, "strerror", None) or type(error).__name__
