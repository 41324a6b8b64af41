"""The routes, put together."""

from collections.abc import Sequence
from functools import partial

from aiohttp import web

from lagexporter.service.poller import Poller
from lagexporter.settings import Settings
from lagexporter.web.api import Api
from lagexporter.web.metrics import metrics
from lagexporter.web.page import page_routes
from lagexporter.web.probe import probe
from lagexporter.web.security import protect


def make_app(pollers: Sequence[Poller], settings: Settings) -> web.Application:
    app = web.Application()
    protect(app, settings)
    app.add_routes(
        [
            web.get(settings.web.telemetry_path, partial(metrics, pollers)),
            web.get("/healthz", _healthy),
            web.get("/-/healthy", _healthy),
            web.get("/-/ready", partial(_ready, pollers)),
            web.get("/probe/offset", partial(probe, pollers, settings)),
            *Api(pollers, settings).routes(),
            *page_routes(settings.web.telemetry_path),
        ]
    )
    return app


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _ready(pollers: Sequence[Poller], _: web.Request) -> web.Response:
    """Ready even if the poll failed: an unready pod is not scraped, and `lagexporter_up 0` must be seen.

    One cluster's poll is enough, so that one that is down does not delay the others.
    """
    if any(poller.current().snapshot for poller in pollers):
        return web.Response(text="ok")
    return web.Response(status=503, text="waiting for the first poll to end")
