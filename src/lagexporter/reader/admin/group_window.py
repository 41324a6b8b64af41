"""Calls to group coordinators, one per group, with a bounded window in flight for each coordinator."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from lagexporter.model.reading import NO_LEADER, Offsets, TopicReading
from lagexporter.reader.admin.calls import NEVER, AdminCalls, Futures, last_of
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.log_offsets import LATEST
from lagexporter.reader.trouble import LATE

_WINDOW = 48  # More is slower on a near cluster: librdkafka's queues are lists.
_LEAST_SHARE = 8
_AFTERTHOUGHT = 0.25
_HEARTBEAT = 0.5


class Call(Protocol):
    group_name: str

    def send(self, admin: AdminClient) -> Futures: ...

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


def java_hash(text: str) -> int:
    """`Utils.abs(text.hashCode())`, by which Kafka places a group."""
    value = 0
    for unit in memoryview(text.encode("utf-16")[2:]).cast("H"):
        value = (31 * value + unit) & 0xFFFFFFFF
    return abs(value - (value >> 31 << 32)) & 0x7FFFFFFF


def _coordinator_of(group: str, coordinators: Offsets) -> int:
    """A hint for scheduling, never for results: other brokers than Apache Kafka's place groups otherwise."""
    return coordinators[java_hash(group) % len(coordinators)] if coordinators else NO_LEADER


class _Heartbeat:
    """Keeps a small question open with every leader, so that one that freezes between stages is timed from then."""

    def __init__(self, client: AdminCalls, topics: Iterable[TopicReading]) -> None:
        self._client = client
        self._due = time.monotonic() + _HEARTBEAT
        self._partitions = {
            leader: (topic.name, partition)
            for topic in topics
            for partition, leader in enumerate(topic.leaders)
            if leader != NO_LEADER
        }

    def watches(self, broker: int) -> bool:
        return broker in self._partitions

    def beat(self) -> None:
        client = self._client
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _HEARTBEAT
            for leader, place in self._partitions.items():
                if not client.awaits(leader) and leader not in client.trouble.silent:
                    futures = client.admin.list_offsets(
                        {TopicPartition(*place): LATEST}, request_timeout=NEVER
                    )
                    client.expect(futures, broker=leader)


class _Window:
    def __init__(self, client: AdminCalls, catalog: Catalog, calls: Iterable[Call]) -> None:
        self._client = client
        self._admin = client.admin
        self._heartbeat = _Heartbeat(client, catalog.topics.values())
        self._suspects = set(client.trouble.silent)
        self.lanes: dict[int, _Lane] = {}
        for call in calls:
            broker = _coordinator_of(call.group_name, catalog.coordinators)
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
        silent, timeout = self._client.trouble.silent, self._client.timeout
        explained = (silent or listing_failed) and late <= silent

        def patience(lane: _Lane) -> float:
            if lane.broker in silent:
                return _AFTERTHOUGHT
            leads_partitions = self._heartbeat.watches(lane.broker)
            return min(LATE, timeout) if explained and not leads_partitions else timeout

        return patience

    def _start_over(self) -> None:
        """Coordinator look-ups stick on a connection that froze, so ask again on a client that lacks it."""
        self._admin = self._client.spare(self._client.handle.servers).admin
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
            self._client.expect(call.send(self._admin), partial(self._receive, lane, lane.sent))

    def _receive(self, lane: _Lane, number: int, futures: Futures) -> None:
        if (call := lane.pending.pop(number, None)) is not None:
            lane.heard = time.monotonic()
            lane.overtaken = max(lane.overtaken, number)
            future = last_of(futures)
            if follow_up := call.receive(future.exception() or future.result()):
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
