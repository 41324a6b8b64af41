"""When to push. It looks at what is being served, as a scraper would, so no poll waits for it and nothing queues."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from itertools import chain

import structlog
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily

from lagexporter.logs import Repeats
from lagexporter.otlp import messages, samples, sending
from lagexporter.otlp.destination import Destination, read_destination
from lagexporter.otlp.samples import Page
from lagexporter.service.fleet import Fleet
from lagexporter.views.own_metrics import OPTIONAL, Served
from lagexporter.views.published import Published

_LOOK_EVERY = 0.2
_REPEAT_AFTER = 60.0  # Seconds. Prometheus forgets a series after five minutes, and polls may be rarer.
_FAREWELL = 2.0
_MILLISECOND = 1_000_000
_OWN = object()

log = structlog.get_logger()


def pushing(fleet: Fleet) -> AbstractAsyncContextManager[None]:
    """Checks the settings at once, and pushes for the length of the `async with` block."""
    destination = read_destination(fleet.settings.otlp.endpoint or "", fleet.settings.web.listen_address)
    return Pusher(destination, fleet.served).running()


class Pusher:
    def __init__(self, destination: Destination, served: Callable[[], Served]) -> None:
        self._destination, self._served = destination, served
        self._sender = sending.Sender(destination)
        self._tried: dict[str | None, tuple[Published, float]] = {}
        self._held: dict[object, list[Page]] = {}
        """By cluster, and for the exporter's own metrics: the pages whose series the receiver may be showing."""
        self._time_ns = 0
        self._results = Counter(dict.fromkeys(sending.RESULTS, 0))
        self._skipped = 0
        self._repeats, self._complaining = Repeats(), False

    def collect(self) -> Iterator[Metric]:
        text = "Pushes to the OpenTelemetry collector, by how they ended."
        pushes = CounterMetricFamily("lagexporter_otlp_pushes", text, labels=["result"])
        for result, count in self._results.items():
            pushes.add_metric([result], count)
        yield pushes
        text = "Polls that a newer one replaced before their push could begin."
        yield CounterMetricFamily("lagexporter_otlp_skipped_polls", text, self._skipped)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        OPTIONAL.register(self)
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            # Or the last numbers would be shown for minutes, beside those of the pod that takes over.
            with suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL):
                    await asyncio.sleep(self._sender.pause_left)
                    await self._push({key: {} for key in self._held})
            OPTIONAL.unregister(self)

    async def _run(self) -> None:
        while True:
            try:
                if pages := self._due(self._served()):
                    self._report(await self._push(pages))
            except Exception as error:  # A bug of ours must show, and must not end the pushes.
                self._report(sending.Outcome("error", f"an internal error: {type(error).__name__}"))
            await asyncio.sleep(max(_LOOK_EVERY, self._sender.pause_left))

    def _due(self, now: Served) -> dict[object, Page]:
        """The page of an expired poll is empty, which ends its series."""
        served = {
            state.published.cluster: state.published for state in now.clusters if state.published.snapshot
        }
        self._tried = {name: tried for name, tried in self._tried.items() if name in served}
        pages: dict[object, Page] = {}
        for name, published in served.items():
            last, when = self._tried.get(name, (None, 0.0))
            if published is not last or time.monotonic() - when >= _REPEAT_AFTER:
                self._skipped += max(0, published.polls - (last.polls if last else 0) - 1)
                self._tried[name] = published, time.monotonic()
                pages[name] = samples.page_of(published)
        if not pages:
            return {}
        pages |= {key: {} for key in self._held.keys() - {_OWN, *served}}  # Clusters that a reload removed.
        return {_OWN: samples.page_of_text(now.own_metrics()), **pages}

    async def _push(self, pages: Mapping[object, Page]) -> sending.Outcome:
        """All of it bears the time at which it was being served, however late it arrives."""
        self._time_ns = max(time.time_ns(), self._time_ns + _MILLISECOND)
        earlier = {key: self._held.get(key, []) for key in pages}
        for key, page in pages.items():
            # Part of a failed push may arrive. Of many failures in a row, the first and the last are remembered.
            self._held[key] = [*earlier[key][:2], page]
        changes = chain.from_iterable(samples.changes(page, earlier[key]) for key, page in pages.items())
        requests = messages.requests(changes, self._destination.resource, self._time_ns)
        outcome = await self._sender.send(requests)
        if outcome.delivered:
            self._held |= {key: [page] for key, page in pages.items()}
            self._held = {key: held for key, held in self._held.items() if any(held)}
        return outcome

    def _report(self, outcome: sending.Outcome) -> None:
        self._results[outcome.result] += 1
        self._repeats.next_round()
        if outcome == sending.SENT:
            if self._complaining:
                log.info("pushing over OTLP again")
            self._complaining = False
        elif times := self._repeats.count(outcome.result):
            self._complaining = True
            log.warning("cannot push over OTLP", cause=outcome.cause, pushes=times)
