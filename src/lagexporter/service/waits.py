"""Waits for targets. All that wait on one group share its reads, which one thread makes while anybody waits."""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from lagexporter.lag.measure import Measured
from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.reading import Reading
from lagexporter.service.cluster import Cluster
from lagexporter.service.freshness import Pulse
from lagexporter.service.monitor import Detail, Monitor, rules_of
from lagexporter.settings import Settings
from lagexporter.waiting.reached import Result, Verdict, Wait, offsets_suffice
from lagexporter.waiting.targets import Target, TargetError
from lagexporter.worker.supervisor import Worker, on_progress

_PACE = 0.15
"""Seconds between the starts of two reads of a group."""
_AGE_RESOLUTION = 0.1
_PARTITIONS_REMEMBERED, _LEAST_PER_GROUP = 10_000, 50
"""Each takes about a kilobyte. Beyond that, idle groups make way for a new one."""
_IDLE = 120.0
"""Seconds without a read, after which a group is forgotten and a worker is ended."""
_OVERTIME_STEP = 0.5
"""Seconds between two looks at a wait that has run past its deadline."""
_STOOD_STILL = "the exporter stood still during this read, so what it read may be old"
_STUCK = "the read is stuck, perhaps on a file that the settings name"


class BusyError(Exception):
    """A limit on waits is used up. The message is one sentence that names it."""


class Ticket:
    """One wait. Cancel `outcome` to give it up."""

    def __init__(self, target: Target, pulse: Pulse, on_verdict: Callable[[Verdict], None] | None) -> None:
        self.target = target
        self.outcome: Future[Verdict] = Future()
        """Done when the target is reached, or the deadline has passed. A hold that began in time runs on."""
        self._asked = time.monotonic()
        self.wait = Wait(target)
        self._pulse, self._on_verdict = pulse, on_verdict
        self._last: Verdict | None = None

    @property
    def waited(self) -> float:
        return time.monotonic() - self._asked

    def expire(self) -> None:
        """Past the deadline, only a first read or a hold is waited out, and only while it shows signs of life."""
        last = self._last
        with suppress(InvalidStateError):
            if last is not None and not last.holding:
                self.outcome.set_result(last)
            elif self._pulse.silent:
                self.outcome.set_result(Verdict(unreadable=[_STUCK]))

    def result(self) -> Verdict:
        """Blocks until the wait has ended."""
        try:
            patience = min(self.target.timeout, threading.TIMEOUT_MAX)
            while not (wait([self.outcome], patience).done or self.outcome.cancelled()):
                self.expire()
                patience = _OVERTIME_STEP
            return self.outcome.result()
        finally:
            self.outcome.cancel()

    async def result_async(self) -> Verdict:
        """Cancelling this gives the wait up."""
        outcome = asyncio.wrap_future(self.outcome)
        try:
            patience = self.target.timeout
            while not (await asyncio.wait([outcome], timeout=patience))[0]:
                self.expire()
                patience = _OVERTIME_STEP
            return outcome.result()
        finally:
            outcome.cancel()
            self.outcome.cancel()

    def tell(self, verdict: Verdict | Exception) -> None:
        with suppress(InvalidStateError):
            if isinstance(verdict, Exception):
                self.outcome.set_exception(verdict)
                return
            overdue = self.waited >= self.target.timeout and not verdict.holding
            if verdict.result is Result.REACHED or overdue:
                self.outcome.set_result(verdict)
            elif not self.outcome.done():
                self._last = verdict
                if self._on_verdict:
                    self._on_verdict(verdict)


def _judge(tickets: list[Ticket], snapshot: Snapshot, read_began: float, read_ended: float) -> None:
    """Tickets whose waits have become alike go on with one of them, so that it is kept and judged once."""
    by_state: dict[Hashable, Wait] = {}
    first_like = cache(lambda each: by_state.setdefault(each.state(), each))
    sharing: dict[Wait, list[Ticket]] = {}
    for ticket in tickets:
        ticket.wait = first_like(ticket.wait)
        sharing.setdefault(ticket.wait, []).append(ticket)
    for shared, alike in sharing.items():
        try:
            verdict: Verdict | TargetError = shared.judge(snapshot, read_began, read_ended)
        except TargetError as error:
            verdict = error.with_traceback(None)  # Its frames would keep the group's history.
        for ticket in alike:
            ticket.tell(verdict)


def _detail_for(targets: set[Target], measured: Measured) -> Detail:
    """Each further question costs round trips, so only those are asked that could change a verdict."""
    if any(target.max_lag_seconds is not None for target in targets):
        return "ages"
    return "offsets" if all(offsets_suffice(target, measured) for target in targets) else "transactions"


class _Watch:
    def __init__(self, group: str, monitor: Monitor) -> None:
        self.group, self.monitor = group, monitor
        self.tickets: list[Ticket] = []
        self.running = False
        self.pulse: Pulse
        """Of its thread, and made anew with it."""
        self.last_read, self.partitions = float("-inf"), _LEAST_PER_GROUP

    def open_tickets(self) -> list[Ticket]:
        self.tickets = [ticket for ticket in self.tickets if not ticket.outcome.done()]
        return list(self.tickets)


class Waits:
    def __init__(self, cluster: Cluster, worker: Worker, settings: Settings) -> None:
        self._cluster, self._worker = cluster, worker
        self._watches: dict[str, _Watch] = {}
        self._earlier: set[_Watch] = set()
        """Those that still run on the settings from before a reload."""
        self._release_due = False
        self._lock = threading.RLock()
        self.reads = 0
        self.reconfigure(cluster, settings)

    def submit(self, target: Target, on_verdict: Callable[[Verdict], None] | None = None) -> Ticket:
        """`on_verdict` is called, on another thread, with each verdict that does not end the wait."""
        with self._lock:
            self._admit(target.group)
            watch = self._watch(target.group)
            if not watch.running:
                watch.running, watch.pulse = True, Pulse(self._cluster.settings.kafka.timeout)
                threading.Thread(target=self._run, args=(watch,), daemon=True).start()
            watch.tickets.append(ticket := Ticket(target, watch.pulse, on_verdict))
        return ticket

    @property
    def waiting(self) -> int:
        with self._lock:
            return sum(len(watch.open_tickets()) for watch in (*self._watches.values(), *self._earlier))

    def expire_idle(self) -> None:
        """Until then a group's history is kept, so that a periodic probe does not repeat its look-ups."""
        with self._lock:
            self._watches = self._used_within(_IDLE)
        self._worker.retire_idle(_IDLE)

    def reconfigure(self, cluster: Cluster, settings: Settings) -> None:
        """For new waits. An open one ends under the settings that it began with, whatever the filters now say."""
        with self._lock:
            self._release_due |= cluster.connector is not self._cluster.connector
            self._cluster, self._settings = cluster, settings
            self._rules = replace(rules_of(settings, _AGE_RESOLUTION), tolerance=0, for_waits=True)
            self._earlier |= {watch for watch in self._watches.values() if watch.running}
            self._watches.clear()
            self._release_if_due()

    def close(self) -> None:
        """The cluster was removed. Its connections go when the last open wait has ended."""
        with self._lock:
            self._release_due = True
            self.reconfigure(self._cluster, self._settings)

    def _release_if_due(self) -> None:
        if self._release_due and not self._earlier:
            self._release_due = False
            self._worker.release(self._cluster.name or "")

    def _admit(self, group: str) -> None:
        limits, busy = self._settings.probe, self._busy_groups()
        if self.waiting >= limits.max_waits:
            raise BusyError(f"{limits.max_waits} waits are open, which is the limit (--probe.max-waits)")
        if group not in busy and len(busy) >= limits.max_groups_per_second:
            raise BusyError(
                f"{len(busy)} groups were read in the last second, which is the limit (--probe.max-groups-per-second)"
            )

    def _busy_groups(self) -> set[str]:
        return {*self._used_within(1), *(watch.group for watch in self._earlier)}

    def _used_within(self, seconds: float) -> dict[str, _Watch]:
        since = time.monotonic() - seconds
        return {name: each for name, each in self._watches.items() if each.running or each.last_read > since}

    def _watch(self, group: str) -> _Watch:
        if group not in self._watches:
            if sum(watch.partitions for watch in self._watches.values()) >= _PARTITIONS_REMEMBERED:
                self._watches = self._used_within(1)
            monitor = Monitor(self._cluster, self._worker, self._rules, self._settings.lag.search_budget)
            self._watches[group] = _Watch(group, monitor)
        return self._watches[group]

    def _run(self, watch: _Watch) -> None:
        on_progress.set(watch.pulse.beat)
        while True:
            with self._lock:
                pace = max(_PACE, len(self._busy_groups()) / self._settings.probe.max_groups_per_second)
            time.sleep(max(watch.last_read + pace - time.monotonic(), 0))
            with self._lock:
                # Taken before the read begins: a ticket that comes during it has to wait for the next.
                if not (tickets := watch.open_tickets()):
                    watch.running = False
                    self._earlier.discard(watch)
                    self._release_if_due()
                    return
                watch.last_read = time.monotonic()
                self.reads += 1
            try:
                self._read(watch, tickets)
            except Exception as error:
                for ticket in tickets:
                    ticket.tell(error)

    def _read(self, watch: _Watch, tickets: list[Ticket]) -> None:
        topics = sorted(set().union(*(ticket.wait.topics for ticket in tickets)))
        detail = partial(_detail_for, {ticket.target for ticket in tickets})
        snapshot = watch.monitor.read_groups([watch.group], topics, detail=detail)
        ended = time.monotonic()
        watch.partitions = max(
            watch.partitions, sum(len(log.starts) for log in snapshot.reading.topics.values())
        )
        if watch.pulse.stood_still():  # Judged as a failed read, so that a hold starts again too.
            snapshot = Snapshot(Reading(reached=False), {}, time.time(), _STOOD_STILL)
        _judge(tickets, snapshot, watch.last_read, ended)
