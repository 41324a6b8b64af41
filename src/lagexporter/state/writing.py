"""From what the pollers remember to JSON, in pieces so small that no poll or scrape has to wait.

Left out are the timelines and trends, as no age or lag may come from stored state, and the counters: to Prometheus,
one that went back by a minute would seem to have counted its whole value again.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from lagexporter.lag.journal import Change
from lagexporter.lag.progress import Progress
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.clock import epoch_shift
from lagexporter.service.fleet import Fleet
from lagexporter.service.poller import Poller
from lagexporter.state import format as stored
from lagexporter.state.format import Clock, dumped

_AT_ONCE = 100
"""Groups in one piece."""
_Entry = dict[str, Any]


def state_of(fleet: Fleet, *, patience: float = 0.0) -> Iterator[bytes]:
    """For up to `patience` seconds in all, it pauses while a poll is under way."""
    shard, deadline = fleet.settings.shard, time.monotonic() + patience
    yield b'{"lagexporter_state":%d,"shard":[%d,%d],"clusters":[' % (stored.FORMAT, shard.index, shard.count)
    for number, poller in enumerate(filter(has_state, fleet.pollers)):
        yield b",\n" if number else b"\n"
        for piece in _cluster(poller):
            yield piece
            poller.idle.wait(deadline - time.monotonic())
    yield b"]}\n"


def has_state(poller: Poller) -> bool:
    return poller.monitor.history.now != 0


def _cluster(poller: Poller) -> Iterator[bytes]:
    """A poll may come between two pieces."""
    history, lock, changes, shift = (
        poller.monitor.history,
        poller.monitor.lock,
        poller.journal.changes,
        epoch_shift(),
    )
    with lock:
        origin, gaps = round((history.now + shift) * 1000), [round(gap, 3) for gap in history.gaps]
        topics, groups = history.topics.copy(), history.groups.copy()
    clock = Clock(origin, shift)

    def listed(key: bytes, kind: type, entries: Iterator[_Entry], at_once: int) -> Iterator[bytes]:
        yield b',\n"%b":[' % key
        separator = b"\n"
        while True:
            with lock:
                piece = b",\n".join([dumped(kind, entry, clock) for entry in islice(entries, at_once)])
            if not piece:
                break
            yield separator + piece
            separator = b",\n"
        yield b"]"

    head = {"name": poller.cluster.name, "id": history.cluster_id, "origin": origin, "poll_gaps": gaps}
    yield dumped(dict, head, clock).removesuffix(b"}")
    members = (_fields(each, stored.StoredMembers, group=name) for name, (each, _) in groups.items())
    yield from listed(b"topics", stored.StoredTopic, _topics(topics), 1)
    yield from listed(b"groups", stored.StoredGroup, members, _AT_ONCE)
    yield from listed(b"changes", stored.StoredChanges, map(_changes, changes.values()), _AT_ONCE // 10)
    yield b"}"


def _fields(record: object, kind: type, **more: object) -> _Entry:
    return more | {name: getattr(record, name) for name in kind.__annotations__}


def _changes(changes: Sequence[Change]) -> _Entry:
    listed = [(c.time, c.topic, c.status, c.cause, c.late, c.loss, c.lag, c.age) for c in changes]
    return {"group": changes[-1].group, "labels": changes[-1].labels, "changes": listed}


def _topics(topics: dict[str, TopicHistory]) -> Iterator[_Entry]:
    for name, topic in topics.items():
        names = list(topic.groups)
        for first in range(0, len(names), _AT_ONCE):
            yield _topic(name, topic, filter(topic.groups.__contains__, names[first : first + _AT_ONCE]))


def _topic(name: str, topic: TopicHistory, groups: Iterable[str]) -> _Entry:
    moments, rows = _Moments(usual_lag=2 * sum(topic.arrived)), []
    for group in groups:
        places, reads = moments.add(progress := topic.groups[group])
        rows.append(_fields(progress, stored.StoredProgress, group=group, moments=places, reads=reads))
    return _fields(topic, stored.StoredLog, topic=name) | {"moments": moments.listed, "rows": rows}


class _Moments:
    """The marks of a topic's groups mostly differ only in how far each had read. The rest is stored once."""

    def __init__(self, usual_lag: int) -> None:
        self.listed: list[tuple[object, ...]] = []
        self._known: dict[object, tuple[int, int]] = {}
        self._usual_lag = usual_lag

    def add(self, progress: Progress) -> tuple[list[int], list[list[int] | int | None]]:
        """Returns a row's `moments` and `reads`."""
        keeps_up = progress.level_at.count(progress.last_seen) == len(progress.level_at)
        places, reads = [], list[list[int] | int | None]()
        for mark in progress.marks:
            key = mark.taken, id(mark.times), id(mark.ends)
            if key not in self._known:
                self._known[key] = len(self.listed), sum(mark.ends)
                self.listed.append((mark.taken, mark.times, mark.ends))
            place, sum_of_ends = self._known[key]
            places.append(place)
            if mark.read == progress.commits:
                reads.append(None)
            elif keeps_up and 0 <= (lag := sum_of_ends - sum(mark.read)) <= self._usual_lag:
                reads.append(lag)  # How so little is spread over the partitions is noise to every rule.
            else:
                reads.append(mark.read.tolist())
        return places, reads
