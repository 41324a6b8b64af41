"""`lagexporter [serve]`: the daemon."""

import asyncio
import gc
import logging
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import structlog
from aiohttp import web

from lagexporter import __version__, logs, otlp
from lagexporter.cli import exits, hangup
from lagexporter.service.fleet import Fleet
from lagexporter.service.reloader import Reloader
from lagexporter.settings import Settings
from lagexporter.settings.load import load_settings
from lagexporter.web.app import make_app
from lagexporter.web.listen import listen
from lagexporter.web.malformed import OneLine

OnReady = Callable[[list[str]], None]

_IDLE_LIMIT = 150  # Seconds. Longer than the usual scrape intervals, so that scrapers keep their connections.


def add_arguments(parser: ArgumentParser) -> None:
    """The settings are all that it takes."""


def run(args: Namespace, settings: Settings) -> int:
    serve(settings, load=partial(load_settings, args))
    return exits.DONE


def serve(
    settings: Settings, on_ready: OnReady | None = None, load: Callable[[], Settings] | None = None
) -> None:
    """Runs until SIGINT or SIGTERM. `on_ready` is given the URLs once they answer. `load` is for reloads."""
    fleet = Fleet(settings)
    logs.say(fleet.connection_notes)
    reloader = Reloader(fleet, load) if load else None
    # A scrape waits for the interpreter once per slice, while a poll is being computed on another thread.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    gc.set_threshold(50_000)  # A poll makes tens of thousands of objects, and hardly a cycle.
    _raise_file_limit()
    logging.getLogger("aiohttp.server").addFilter(OneLine())
    with _reloading_on_hangup(reloader) if reloader else nullcontext():
        asyncio.run(_serve(fleet, reloader, on_ready))


@contextmanager
def _reloading_on_hangup(reloader: Reloader) -> Iterator[None]:
    signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
    hangup.release()
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Python drops a handler as it exits.


def _raise_file_limit() -> None:
    """As Go programs do. A thousand waiting probes would use up the usual soft limit."""
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def _serve(fleet: Fleet, reloader: Reloader | None, on_ready: OnReady | None) -> None:
    pollers, workers, settings = fleet.pollers, fleet.workers, fleet.settings
    log = structlog.get_logger()
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    pushing = otlp.pushing(fleet)
    runner = web.AppRunner(
        make_app(fleet, reloader),
        handler_cancellation=True,
        shutdown_timeout=0.2,
        keepalive_timeout=_IDLE_LIMIT,
        access_log=None,
    )
    with workers.running():
        for poller in pollers:
            poller.start_worker()
        await runner.setup()
        try:
            urls = await listen(runner, settings, lambda: len(fleet.pollers))
            for poller in pollers:
                await asyncio.to_thread(poller.validate)
            for poller in pollers:
                poller.start()
            if reloader:
                reloader.start()
            log.info("listening", url=" ".join(urls), version=__version__)
            if on_ready:
                on_ready(urls)
            async with pushing:
                await stop.wait()
                log.info("stopping")
        finally:
            for number in signal.SIGINT, signal.SIGTERM:  # A second one might find the loop closed.
                signal.signal(number, signal.SIG_IGN)
            await runner.cleanup()
