"""GET /metrics: prepared bytes, written in slices so that a stalled reader holds none of its own."""

import asyncio
import re
from collections.abc import Sequence

from aiohttp import hdrs, web

from lagexporter.service.poller import Poller
from lagexporter.views import deflate, exposition
from lagexporter.views.own_metrics import ClusterState, own_metrics

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)
_STALL_LIMIT = 10
"""Seconds for which a reader may take nothing. It keeps an old poll's bytes alive meanwhile."""


def _segments(pollers: Sequence[Poller]) -> list[deflate.Segment]:
    states = [ClusterState(p.published, p.worker_restarts, p.waits.waiting, p.waits.reads) for p in pollers]
    kafka = exposition.join([state.published.segments for state in states])
    return [*kafka, deflate.compress([own_metrics(states)])]


async def metrics(pollers: Sequence[Poller], request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={hdrs.CONTENT_TYPE: _CONTENT_TYPE, hdrs.VARY: hdrs.ACCEPT_ENCODING})
    if _GZIP.search(request.headers.get(hdrs.ACCEPT_ENCODING, "")):
        response.headers[hdrs.CONTENT_ENCODING] = "gzip"
        response.content_length, slices = deflate.as_gzip(_segments(pollers))
    else:
        response.content_length, slices = deflate.as_text(_segments(pollers))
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
