"""The status page: one document that never changes, and whose script reads the JSON routes.

Style and script are inline, so that it loads behind any path prefix. The policy admits them by their hashes.
"""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import NamedTuple

_SCRIPTS = (
    "dom.js",
    "words.js",
    "address.js",
    "parts.js",
    "groups.js",
    "history.js",
    "partitions.js",
    "group.js",
    "main.js",
)


class Page(NamedTuple):
    html: bytes
    policy: str
    """Its Content-Security-Policy."""


def status_page(route: str) -> Page:
    style, script = _read("page.css"), "\n".join(['"use strict";', *map(_read, _SCRIPTS)])
    html = Template(_read("page.html")).substitute(style=style, script=script, route=route)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    )
    return Page(html.encode(), policy)


def signpost(root: str, page_path: str, metrics_path: str) -> Page:
    """For a path that is no route. `root` leads from there back to `/`."""
    html = Template(_read("signpost.html")).substitute(page=root + page_path, metrics=root + metrics_path)
    return Page(html.encode(), "default-src 'none'; frame-ancestors 'none'")


@cache
def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
