"""Keeps a process of ours small. The Python calls run in somebody else's, and use none of this."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without(*modules: str) -> Iterator[None]:
    """Within the block they seem not to be installed. For a library that loads whatever it could use."""
    hidden = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def prepare_main_process() -> None:
    """Comes before the first import of a library."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Or it reads every installed package's metadata.
    with without("rich", "better_exceptions", "greenlet"):  # 6 MB, for tracebacks that we never print.
        import structlog  # noqa: F401


def load_http_server() -> None:
    """aiohttp would also load the system's root certificates, for its client: 2 MB, and a tenth of a second."""
    import ssl

    usual = ssl.create_default_context
    ssl.create_default_context = lambda *_, **__: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It trusts nobody.
    try:
        import aiohttp.web  # noqa: F401
    finally:
        ssl.create_default_context = usual
