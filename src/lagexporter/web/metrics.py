"""GET /metrics: the bytes that the last polls prepared, and the exporter's own metrics."""

import re

from aiohttp import hdrs, web

from lagexporter.service.fleet import Fleet
from lagexporter.views import deflate, exposition
from lagexporter.web.streaming import stream

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


def _segments(fleet: Fleet) -> list[deflate.Segment]:
    served = fleet.served()
    kafka = exposition.join([state.published.segments for state in served.clusters])
    return [*kafka, deflate.compress([served.own_metrics().encode()])]


async def metrics(fleet: Fleet, request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={hdrs.CONTENT_TYPE: _CONTENT_TYPE, hdrs.VARY: hdrs.ACCEPT_ENCODING})
    if _GZIP.search(request.headers.get(hdrs.ACCEPT_ENCODING, "")):
        response.headers[hdrs.CONTENT_ENCODING] = "gzip"
        response.content_length, slices = deflate.as_gzip(_segments(fleet))
    else:
        response.content_length, slices = deflate.as_text(_segments(fleet))
    return await stream(request, response, slices)
