"""Keeps a process of ours small. The Python calls run in somebody else's, and use none of this."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_M_ARENA_MAX = -8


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


def limit_heaps() -> None:
    """Comes before the first thread. glibc would give each a heap, and what one frees would serve no other."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 2)


@contextmanager
def garbage_left_for_later() -> Iterator[None]:
    """A poll makes many objects and hardly a cycle. Looking for cycles among them would cost a tenth of its CPU."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def release_heap() -> None:
    """Gives back to the system the pages that a poll has freed."""
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> Any:
    import ctypes

    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    return libc if hasattr(libc, "malloc_trim") else None
