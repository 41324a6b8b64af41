"""The exporter's port, and its routes put together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import structlog
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from lagexporter.logs import Seldom
from lagexporter.service.fleet import Fleet
from lagexporter.service.reloader import Reloader
from lagexporter.web.api import Api
from lagexporter.web.listen import listen
from lagexporter.web.metrics import metrics
from lagexporter.web.page import page_routes
from lagexporter.web.probe import probe
from lagexporter.web.security import protect

_IDLE_LIMIT = 150  # Seconds. Longer than the usual scrape intervals, so that scrapers keep their connections.


@asynccontextmanager
async def serving(fleet: Fleet, reloader: Reloader | None) -> AsyncIterator[list[str]]:
    """Answers for the length of the block. Gives the URLs."""
    logging.getLogger("aiohttp.server").addFilter(partial(_is_our_error, Seldom()))
    runner = web.AppRunner(
        make_app(fleet, reloader),
        handler_cancellation=True,
        shutdown_timeout=0.2,
        keepalive_timeout=_IDLE_LIMIT,
        access_log=None,
    )
    await runner.setup()
    try:
        yield await listen(runner, fleet.settings, lambda: len(fleet.pollers))
    finally:
        await runner.cleanup()


def _is_our_error(seldom: Seldom, record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each request that it cannot parse, and quotes it, password and all."""
    error = record.exc_info[1] if record.exc_info else None
    if not isinstance(error, HttpProcessingError | web.RequestPayloadError):
        return True
    if seldom.due():
        structlog.get_logger().warning("refused a malformed HTTP request", fault=type(error).__name__)
    return False


def make_app(fleet: Fleet, reloader: Reloader | None = None) -> web.Application:
    settings = fleet.settings
    app = web.Application()
    protect(app, settings)
    app.add_routes(
        [
            web.get(settings.web.telemetry_path, partial(metrics, fleet)),
            web.get("/healthz", _healthy),
            web.get("/-/healthy", _healthy),
            web.get("/-/ready", partial(_ready, fleet)),
            web.route(
                "*", "/-/reload", partial(_reload, reloader if settings.web.enable_lifecycle else None)
            ),
            web.get("/probe/offset", partial(probe, fleet)),
            *Api(fleet).routes(),
            *page_routes(settings.web.telemetry_path),
        ]
    )
    return app


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _ready(fleet: Fleet, _: web.Request) -> web.Response:
    """Ready even if the poll failed: an unready pod is not scraped, and `lagexporter_up 0` must be seen.

    One cluster's poll is enough, so that one that is down does not delay the others.
    """
    if fleet.ready():
        return web.Response(text="ok")
    return web.Response(status=503, text="waiting for the first poll to end")


async def _reload(reloader: Reloader | None, request: web.Request) -> web.Response:
    """With the status codes of Prometheus's own. `reloader` is None unless the route is turned on."""
    if reloader is None:
        return web.Response(status=403, text="this route needs `serve` with --web.enable-lifecycle\n")
    if request.method != hdrs.METH_POST:
        return web.Response(status=405, text="use POST\n", headers={hdrs.ALLOW: hdrs.METH_POST})
    if complaint := await asyncio.wrap_future(reloader.ask()):
        return web.Response(status=500, text=f"cannot reload: {complaint}\n")
    return web.Response(text="ok")
