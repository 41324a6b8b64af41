"""The routes, put together."""

from functools import partial

from aiohttp import web

from lagexporter.service.fleet import Fleet
from lagexporter.service.reloader import Reloader
from lagexporter.web.api import Api
from lagexporter.web.lifecycle import reload
from lagexporter.web.metrics import metrics
from lagexporter.web.page import page_routes
from lagexporter.web.probe import probe
from lagexporter.web.security import protect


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
            web.route("*", "/-/reload", partial(reload, reloader if settings.web.enable_lifecycle else None)),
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
