"""The one way to wait for a broker: for as long as it is heard from. A slow answer is not silence."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

LATE = 1.0
"""Seconds of silence after which a broker is suspect, though not yet given up."""
_TICK = 0.05


async def while_heard(
    work: asyncio.Future[Any],
    last_heard: Callable[[], float],
    patience: Callable[[], float],
    since: float | None = None,
) -> bool:
    """Whether the work ended before a silence of `patience` seconds. Work that did not is left running.

    Silence counts from now, or from `since`.
    """
    began = time.monotonic() if since is None else since
    while not work.done():
        await asyncio.wait([work], timeout=_TICK)
        limit = time.monotonic() - patience()
        if not work.done() and began < limit and last_heard() < limit:
            return False
    return True
