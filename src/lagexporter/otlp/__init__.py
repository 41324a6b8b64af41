"""Pushes what a scrape would show to an OpenTelemetry collector. Without --otlp.endpoint, only this file is loaded."""

from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from importlib.util import find_spec

from lagexporter.service.fleet import Fleet
from lagexporter.service.served import served_by
from lagexporter.settings import SettingsError


def pushing(fleet: Fleet) -> AbstractAsyncContextManager[None]:
    """Checks the settings at once, and pushes for the length of the `async with` block."""
    settings = fleet.settings
    if not settings.otlp.endpoint:
        return nullcontext()
    if not (find_spec("opentelemetry") and find_spec("opentelemetry.proto")):
        raise SettingsError("--otlp.endpoint needs the extra `otlp`: pip install 'lagexporter[otlp]'")
    from lagexporter.otlp.destination import read_destination
    from lagexporter.otlp.pusher import Pusher

    destination = read_destination(settings.otlp.endpoint, settings.web.listen_address)
    return Pusher(destination, partial(served_by, fleet)).running()
