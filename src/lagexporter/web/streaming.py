"""Long answers, written in slices so that a stalled reader holds no bytes of its own."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from aiohttp import hdrs, web

_Slice = bytes | memoryview
_STALL_LIMIT = 10
"""Seconds for which a reader may take nothing. It keeps an old poll's bytes alive meanwhile."""


async def stream(
    request: web.Request, response: web.StreamResponse, slices: Iterable[_Slice] | AsyncIterator[_Slice]
) -> web.StreamResponse:
    try:
        await response.prepare(request)
        if request.method == hdrs.METH_HEAD:
            return response
        if isinstance(slices, AsyncIterator):
            async for data in slices:
                await _write(response, data)
        else:
            for data in slices:
                await _write(response, data)
    except (TimeoutError, ConnectionError):
        if request.transport is not None:
            request.transport.abort()
    return response


async def _write(response: web.StreamResponse, data: _Slice) -> None:
    async with asyncio.timeout(_STALL_LIMIT):
        await response.write(data)
    await asyncio.sleep(0)  # A write that does not block would not let other requests in.
