"""GET /, and every path that is no route. Charts use them as probes, so none of them looks at a poll."""

from functools import partial

from aiohttp import hdrs, web

from lagexporter.views.page import Page, signpost, status_page

_PAGE_PATHS = ("/", "/status")
_OWN_PREFIXES = ("/api", "/probe", "/-/")


def page_routes(metrics_path: str) -> list[web.RouteDef]:
    """The last of them takes every path, so they go after all others."""
    paths = [path for path in _PAGE_PATHS if path != metrics_path]
    return [
        *(web.get(path, partial(_page, status_page(path))) for path in paths),
        web.get(r"/{anything:[\s\S]*}", partial(_elsewhere, paths[0], metrics_path)),
    ]


async def _page(page: Page, _: web.Request) -> web.Response:
    return _response(page)


async def _elsewhere(page_path: str, metrics_path: str, request: web.Request) -> web.Response:
    """200, as in kafka_exporter, unless it looks like a question: a mistyped offset probe must not pass."""
    if request.query_string or request.path.lower().startswith(_OWN_PREFIXES):
        return web.json_response({"error": "there is no such route"}, status=404)
    root = "." + "/.." * (request.rel_url.raw_path.count("/") - 1)
    return _response(signpost(root, page_path, metrics_path))


def _response(page: Page) -> web.Response:
    headers = {
        "Content-Security-Policy": page.policy,
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        hdrs.CACHE_CONTROL: "no-cache",
    }
    return web.Response(body=page.html, content_type="text/html", charset="utf-8", headers=headers)
