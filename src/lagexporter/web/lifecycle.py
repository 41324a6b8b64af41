"""POST /-/reload, with the status codes of Prometheus's own."""

import asyncio

from aiohttp import hdrs, web

from lagexporter.service.reloader import Reloader


async def reload(reloader: Reloader | None, request: web.Request) -> web.Response:
    """`reloader` is None unless the route is turned on."""
    if reloader is None:
        return web.Response(status=403, text="this route needs `serve` with --web.enable-lifecycle\n")
    if request.method != hdrs.METH_POST:
        return web.Response(status=405, text="use POST\n", headers={hdrs.ALLOW: hdrs.METH_POST})
    if complaint := await asyncio.wrap_future(reloader.ask()):
        return web.Response(status=500, text=f"cannot reload: {complaint}\n")
    return web.Response(text="ok")
