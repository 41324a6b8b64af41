"""Timing requests."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.programs import Stepped
from benchmarks.report import Cell, percentile


def timed(request: Callable[[], object]) -> float:
    began = time.monotonic()
    request()
    return time.monotonic() - began


def latencies(request: Callable[[], object], count: int, pause: float = 0.0) -> list[float]:
    seconds = []
    for _ in range(count):
        seconds.append(timed(request))
        time.sleep(pause)
    return seconds


def during_poll(exporter: Stepped, request: Callable[[], object], pause: float) -> list[float]:
    """Of requests that begin while one poll runs."""
    with ThreadPoolExecutor(1) as pool:
        poll = pool.submit(exporter.poll)
        seconds = latencies(request, 1, pause)
        while not poll.done():
            seconds += latencies(request, 1, pause)
        poll.result()
    return seconds


def latency_row(what: str, seconds: Sequence[float]) -> dict[str, Cell]:
    return {
        "Request": what,
        "Count": len(seconds),
        "Median, ms": 1000 * median(seconds),
        "99th percentile, ms": 1000 * percentile(seconds, 0.99),
        "Longest, ms": 1000 * max(seconds),
    }
