"""One push over OTLP/HTTP: a request at a time, so that a slow collector holds back only one."""

import asyncio
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
from isal import igzip

from lagexporter import __version__
from lagexporter.otlp.destination import Destination
from lagexporter.otlp.messages import rejected_points
from lagexporter.settings import SettingsError

_LONGEST_PUSH = 120.0  # Seconds. A collector that is slow over every request must still get a newer poll.
_LONGEST_ANSWER = 64 * 1024
_RETRIED = (429, 502, 503, 504)
_PAUSES = (0.5, 2.0)


class Outcome(NamedTuple):
    result: str
    cause: str = ""
    """Never the collector's own words or the URL, either of which may hold a secret."""

    @property
    def delivered(self) -> bool:
        """Sending it again would change nothing."""
        return self.result in ("sent", "rejected")


SENT = Outcome("sent")
RESULTS = ("sent", "rejected", "refused", "unreachable", "timed_out", "error")


async def send(destination: Destination, requests: Iterator[bytes]) -> Outcome:
    try:
        async with asyncio.timeout(_LONGEST_PUSH):
            return await _send_all(destination, requests)
    except TimeoutError:
        return Outcome("timed_out", "the collector was too slow")
    except SettingsError as error:
        return Outcome("error", str(error))
    except (aiohttp.ClientError, OSError) as error:
        return Outcome("unreachable", _cause_of(error))


async def _send_all(destination: Destination, requests: Iterator[bytes]) -> Outcome:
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
        # The headers may hold credentials. A redirect would take them elsewhere, and a proxy would see the session's.
        post = partial(session.post, destination.url, headers=headers, allow_redirects=False)
        # Made on a thread, so that scrapes go on.
        while body := await asyncio.to_thread(next, requests, b""):
            async with asyncio.timeout(destination.timeout):
                answer = await _with_retries(partial(post, data=body))
            if not answer.delivered:
                return answer
            if answer != SENT:  # One bad point must not keep the other requests back.
                outcome = answer
    return outcome


async def _with_retries(post: Callable[[], AbstractAsyncContextManager[aiohttp.ClientResponse]]) -> Outcome:
    pauses = iter(_PAUSES)
    while True:
        async with post() as response:
            status, asked = response.status, response.headers.get("Retry-After", "")
            answer = await _start_of(response)
        pause = next(pauses, None)
        if status not in _RETRIED or pause is None:
            break
        await asyncio.sleep(max(pause, float(asked) if asked.isdecimal() else 0))
    if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        result = "rejected" if status == HTTPStatus.BAD_REQUEST else "refused"
        return Outcome(result, f"the collector answered {status}")
    if count := rejected_points(answer):
        return Outcome("rejected", f"the collector left out {count} points of a request")
    return SENT


async def _start_of(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(_LONGEST_ANSWER)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


def _cause_of(error: Exception) -> str:
    beneath = error.__cause__ or error
    if isinstance(beneath, ssl.SSLError):
        return f"TLS failed: {getattr(beneath, 'verify_message', None) or beneath.reason}"
    if isinstance(beneath, ConnectionError) and beneath.errno:
        return os.strerror(beneath.errno)
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer is not HTTP/1; is this the port for gRPC, or a proxy that refuses?"
    return getattr(beneath, "strerror", None) or type(error).__name__
