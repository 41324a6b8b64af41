"""`lagexporter [serve]`: the daemon.

What a setting turns on is imported under that setting's `if`, so that the others do not pay for it.
"""

import asyncio
import gc
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec

import structlog

from lagexporter import __version__, lean, logs
from lagexporter.cli import exits, hangup
from lagexporter.service.fleet import Fleet
from lagexporter.service.reloader import Reloader
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.load import load_settings

OnReady = Callable[[list[str]], None]


def add_arguments(parser: ArgumentParser) -> None:
    """The settings are all that it takes."""


def run(args: Namespace, settings: Settings) -> int:
    serve(settings, load=partial(load_settings, args))
    return exits.DONE


def serve(
    settings: Settings, on_ready: OnReady | None = None, load: Callable[[], Settings] | None = None
) -> None:
    """Runs until SIGINT or SIGTERM. `on_ready` is given the URLs once they answer. `load` is for reloads."""
    lean.limit_heaps()
    fleet = Fleet(settings)
    logs.say(fleet.connection_notes)
    reloader = Reloader(fleet, load) if load else None
    # A scrape waits for the interpreter once per slice, while a poll is being computed on another thread.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(10_000)  # Above what a poll leaves, since it frees as much as it makes.
    _raise_file_limit()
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
    log = structlog.get_logger()
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with AsyncExitStack() as running:
        running.enter_context(fleet.workers.running())
        for poller in fleet.pollers:
            poller.start_worker()  # It loads its libraries while we load ours.
        pushing = _pushing(fleet)
        keeper = None
        if fleet.settings.state.file or fleet.settings.state.peer:
            from lagexporter.state.keeper import Keeper

            keeper = Keeper(fleet)
            running.enter_context(keeper.saving())
        from lagexporter.web.app import serving

        gc.freeze()
        urls = await running.enter_async_context(serving(fleet, reloader))
        running.callback(_ignore_further_signals)
        for poller in fleet.pollers:
            await asyncio.to_thread(poller.validate)
        if keeper:
            await asyncio.to_thread(keeper.restore)
        for poller in fleet.pollers:
            poller.start()
        if reloader:
            reloader.start()
        log.info("listening", url=" ".join(urls), version=__version__)
        if on_ready:
            on_ready(urls)
        async with pushing:
            await stop.wait()
            log.info("stopping")


def _pushing(fleet: Fleet) -> AbstractAsyncContextManager[None]:
    if not fleet.settings.otlp.endpoint:
        return nullcontext()
    if not (find_spec("opentelemetry") and find_spec("opentelemetry.proto")):
        raise SettingsError("--otlp.endpoint needs the extra `otlp`: pip install 'lagexporter[otlp]'")
    from lagexporter.otlp.pusher import pushing

    return pushing(fleet)


def _ignore_further_signals() -> None:
    """A second one might find the loop closed."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
