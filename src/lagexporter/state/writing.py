"""From what the pollers remember to JSON, in pieces so small that no poll or scrape has to wait.

Left out are the timelines and trends, as no age or lag may come from stored state, and the counters: to Prometheus,
one that went back by a minute would seem to have counted its whole value again.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from math import isfinite
from operator import attrgetter, sub
from typing import Any

from lagexporter.lag.journal import Change
from lagexporter.lag.progress import Mark, Progress
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.clock import epoch_shift
from lagexporter.service.fleet import Fleet
from lagexporter.service.poller import Poller
from lagexporter.state import format as stored
from lagexporter.state.format import Clock, dumped

_AT_ONCE = 100
"""Groups in one piece."""
_AS_DIGITS = bytes.maketrans(b"\0\1", b"01")
_Entry = dict[str, Any]
_getter = cache(lambda kind: attrgetter(*kind.__annotations__))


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
    return dict(zip(kind.__annotations__, _getter(kind)(record), strict=True), **more)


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
        rows.append(row := _fields(progress, stored.StoredProgress, group=group, moments=places, reads=reads))
        if progress.first_standing == progress.first_stalled == progress.last_seen:
            for key in "standing_since", "stalled_since":
                row[key] = bytes(map(isfinite, row[key])).translate(_AS_DIGITS).decode()
    return _fields(topic, stored.StoredLog, topic=name, moments=moments.listed, rows=rows)


class _Moments:
    """The marks of a topic's groups mostly differ only in how far each had read. The rest is stored once."""

    def __init__(self, usual_lag: int) -> None:
        self.listed: list[tuple[object, ...]] = []
        self._places: dict[object, int] = {}
        self._series: dict[object, tuple[list[int], list[int]]] = {}
        """For a row's marks, which most rows repeat: their places, and the sums of their ends."""
        self._usual_lag = usual_lag

    def add(self, progress: Progress) -> tuple[list[int], Sequence[list[int] | int | None]]:
        """Returns a row's `moments` and `reads`."""
        if not progress.marks:
            return [], []
        taken, times, ends, reads = zip(*progress.marks, strict=True)
        key = (*taken, *map(id, times + ends))
        if key not in self._series:
            self._series[key] = list(map(self._place, progress.marks)), list(map(sum, ends))
        places, sums_of_ends = self._series[key]
        keeps_up = progress.level_at.count(progress.last_seen) == len(progress.level_at)
        if keeps_up and reads[-1] == progress.commits and len(reads) > 1:
            lags = list(map(sub, sums_of_ends, map(sum, reads[:-1])))
            # How so little is spread over the partitions is noise to every rule.
            if min(lags) >= 0 and max(lags) <= self._usual_lag:
                return places, [*lags, None]
        return places, [None if read == progress.commits else read.tolist() for read in reads]

    def _place(self, mark: Mark) -> int:
        place = self._places.setdefault((mark.taken, id(mark.times), id(mark.ends)), len(self.listed))
        if place == len(self.listed):
            self.listed.append((mark.taken, mark.times, mark.ends))
        return place
