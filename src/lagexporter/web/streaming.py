"""Long answers, written in slices so that a stalled reader holds no bytes of its own."""

import asyncio
from collections.abc import Iterable

from aiohttp import hdrs, web

_STALL_LIMIT = 10
"""Seconds for which a reader may take nothing. It keeps an old poll's bytes alive meanwhile."""


async def stream(
    request: web.Request, response: web.StreamResponse, slices: Iterable[bytes | memoryview]
) -> web.StreamResponse:
    try:
        await response.prepare(request)
        for data in slices if request.method != hdrs.METH_HEAD else ():
            async with asyncio.timeout(_STALL_LIMIT):
                await response.write(data)
            await asyncio.sleep(0)  # A write that does not block would not let other requests in.
    except (TimeoutError, ConnectionError):
        if request.transport is not None:
            request.transport.abort()
    return response
