"""Describing and waiting without a daemon: what the commands and the Python calls have in common."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.connection import CredentialsError, DirectLinkError
from lagexporter.model.questions import ListGroups
from lagexporter.service.cluster import Cluster, with_targets
from lagexporter.service.monitor import Detail, Monitor, rules_of
from lagexporter.service.waits import Waits
from lagexporter.settings import Settings
from lagexporter.text import nearest
from lagexporter.views.sentences import hint_for
from lagexporter.waiting.reached import Verdict
from lagexporter.waiting.targets import Target, check_group_id
from lagexporter.worker.supervisor import Worker, WorkerError

DEFAULT_TIMEOUT = 60.0
_AGE_RESOLUTION = 1.0
_COLD_SEARCH = 5  # Times the budget of a poll: there is no next poll in which to resume.


@dataclass(frozen=True, slots=True)
class Ending:
    verdict: Verdict
    waited: float
    hint: str | None


class Inspector:
    def __init__(self, settings: Settings, cluster: Cluster, worker: Worker) -> None:
        self.cluster = cluster
        self._settings, self._worker = settings, worker
        rules = rules_of(settings, _AGE_RESOLUTION)
        self._monitor = Monitor(cluster, worker, rules, settings.lag.search_budget * _COLD_SEARCH)

    def describe(self, groups: Sequence[str], *, ages: bool = True) -> Snapshot:
        """The named groups, or all."""
        for group in groups:
            check_group_id(group)
        monitor = self._monitor
        detail: Detail = "ages" if ages else "offsets"
        return monitor.read_groups(groups, detail=detail) if groups else monitor.read_all(detail=detail)

    def wait(self, target: Target, on_verdict: Callable[[Verdict], None] | None = None) -> Ending:
        ticket = Waits(self.cluster, self._worker, self._settings).submit(target, on_verdict)
        verdict = ticket.result()
        return Ending(verdict, ticket.waited, self._hint(target, verdict))

    async def wait_async(self, target: Target) -> Ending:
        ticket = Waits(self.cluster, self._worker, self._settings).submit(target)
        verdict = await ticket.result_async()
        return Ending(verdict, ticket.waited, await asyncio.to_thread(self._hint, target, verdict))

    def nearest_group(self, name: str) -> str | None:
        with (
            suppress(CredentialsError, DirectLinkError, WorkerError),
            self.cluster.session(self._worker) as session,
        ):
            return nearest(name, session.ask(ListGroups(self.cluster.selection())))
        return None

    def _hint(self, target: Target, verdict: Verdict) -> str | None:
        if verdict.group_missing and (meant := self.nearest_group(target.group)):
            return f"did you mean {meant!r}?"
        return hint_for(target, verdict, tails=self._settings.lag.tails)


@contextmanager
def connect(
    settings: Settings, cluster_name: str | None = None, groups: Sequence[str] = ()
) -> Iterator[Inspector]:
    """Raises SettingsError. The worker ends with the block."""
    with Worker() as worker:
        yield inspector(settings, worker, cluster_name, groups)


def inspector(
    settings: Settings, worker: Worker, cluster_name: str | None = None, groups: Sequence[str] = ()
) -> Inspector:
    """Raises SettingsError. Blocks while the worker starts, or until it is ended."""
    name = cluster_name or next(filter(None, map(settings.source_of, groups)), None)
    cluster = with_targets(Cluster(settings.cluster(name)), settings, groups)
    cluster.validate(worker)
    return Inspector(settings, cluster, worker)
