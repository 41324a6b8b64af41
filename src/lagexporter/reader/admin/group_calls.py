"""Calls to group coordinators, one per group, with a bounded window in flight for each coordinator."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.client import LATE, AdminCalls
from lagexporter.reader.admin.log_offsets import Heartbeat

_WINDOW = 48  # More is slower on a near cluster: librdkafka's queues are lists.
_LEAST_SHARE = 8
_AFTERTHOUGHT = 0.25


class Call(Protocol):
    group_name: str

    def request(self) -> tuple[str, object]:
        """The client's method, and the one item to ask it for."""

    def receive(self, outcome: Any) -> Call | None:
        """Take the item's result or error, and name the call that follows from it, if any."""

    def give_up(self) -> None: ...


@dataclass(slots=True)
class _Lane:
    """The calls that are expected to go to one broker."""

    broker: int
    heard: float
    queue: deque[Call] = field(default_factory=deque)
    pending: dict[int, Call] = field(default_factory=dict)
    sent: int = 0
    overtaken: int = 0
    """Calls up to this number hold no slot: a later one was answered, so they went to some slower broker."""


class _Window:
    def __init__(self, client: AdminCalls, catalog: Catalog, calls: Iterable[Call]) -> None:
        self._client = client
        self._admin = client.admin
        self._heartbeat = Heartbeat(client, catalog.topics.values())
        self._suspects = set(client.silent)
        self.lanes: dict[int, _Lane] = {}
        for call in calls:
            broker = catalog.coordinator_of(call.group_name)
            (self.lanes.get(broker) or self.lanes.setdefault(broker, _Lane(broker, 0.0))).queue.append(call)
        self._share = max(_LEAST_SHARE, _WINDOW // max(1, len(self.lanes)))
        for lane in self.lanes.values():
            lane.heard = time.monotonic()

    def advance(self, listing_failed: bool) -> bool:
        """Fill the window. Returns whether there is nothing left worth waiting for."""
        self._heartbeat.beat()
        late = self._client.quiet_for(LATE)
        if late - self._suspects:
            self._suspects |= late
            self._start_over()
        for lane in self.lanes.values():
            self._fill(lane)
        now = time.monotonic()
        patience = self._patience(late, listing_failed)
        return all(not lane.pending or now - lane.heard > patience(lane) for lane in self.lanes.values())

    def _patience(self, late: set[int], listing_failed: bool) -> Callable[[_Lane], float]:
        """A broker that has used up its timeout gets no second one."""
        silent, timeout = self._client.silent, self._client.timeout
        explained = (silent or listing_failed) and late <= silent

        def patience(lane: _Lane) -> float:
            if lane.broker in silent:
                return _AFTERTHOUGHT
            leads_partitions = self._heartbeat.watches(lane.broker)
            return min(LATE, timeout) if explained and not leads_partitions else timeout

        return patience

    def _start_over(self) -> None:
        """Coordinator look-ups stick on a connection that froze, so ask again on a client that lacks it."""
        self._admin = self._client.open_admin()
        for lane in self.lanes.values():
            lane.queue.extendleft(lane.pending.values())
            lane.pending.clear()
            lane.overtaken = lane.sent
            lane.heard = time.monotonic()

    def _fill(self, lane: _Lane) -> None:
        while lane.queue and (lane.sent - lane.overtaken < self._share or not lane.pending):
            call = lane.queue.popleft()
            lane.sent += 1
            lane.pending[lane.sent] = call
            method, item = call.request()
            self._client.call(method, [item], partial(self._receive, lane, lane.sent), admin=self._admin)

    def _receive(self, lane: _Lane, number: int, outcome: list[Any] | Exception) -> None:
        if (call := lane.pending.pop(number, None)) is not None:
            lane.heard = time.monotonic()
            lane.overtaken = max(lane.overtaken, number)
            if follow_up := call.receive(outcome if isinstance(outcome, Exception) else outcome[0]):
                lane.queue.append(follow_up)


def make_calls(
    client: AdminCalls, catalog: Catalog, calls: Iterable[Call], *, listing_failed: bool = False
) -> None:
    """Every call ends up answered or given up. Answers that come after that are dropped."""
    window = _Window(client, catalog, calls)
    client.wait(partial(window.advance, listing_failed))
    for lane in window.lanes.values():
        for call in (*lane.pending.values(), *lane.queue):
            call.give_up()
        lane.pending.clear()
