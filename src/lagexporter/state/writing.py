"""From what the pollers remember to JSON, in pieces so small that no poll or scrape has to wait.

Left out are the timelines and trends, as no age or lag may come from stored state, and the counters: to Prometheus,
one that went back by a minute would seem to have counted its whole value again.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from math import isfinite
from operator import attrgetter, sub
from typing import Any

from pydantic_core import to_json

from lagexporter.lag.journal import Change
from lagexporter.lag.progress import Mark, Progress
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.clock import epoch_shift
from lagexporter.model.reading import filled
from lagexporter.service.fleet import Fleet
from lagexporter.service.poller import Poller
from lagexporter.state.format import FORMAT, Clock, StoredLog, StoredMembers, StoredRarities, as_stored

_AT_ONCE = 100
"""Groups in one piece."""
_AS_DIGITS = bytes.maketrans(b"\0\1", b"01")
_Entry = dict[str, Any]
_rarities = attrgetter(*StoredRarities.__annotations__)
_NO_RARITIES = _rarities(Progress(0, filled(0, 0)))


def state_of(fleet: Fleet, *, patience: float = 0.0) -> Iterator[bytes]:
    """For up to `patience` seconds in all, it pauses while a poll is under way."""
    shard, deadline = fleet.settings.shard, time.monotonic() + patience
    yield b'{"lagexporter_state":%d,"shard":[%d,%d],"clusters":[' % (FORMAT, shard.index, shard.count)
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

    def listed(key: bytes, entries: Iterator[_Entry], at_once: int) -> Iterator[bytes]:
        yield b',\n"%b":[' % key
        separator = b"\n"
        while True:
            with lock:
                piece = b",\n".join(map(to_json, islice(entries, at_once)))
            if not piece:
                break
            yield separator + piece
            separator = b",\n"
        yield b"]"

    head = {"name": poller.cluster.name, "id": history.cluster_id, "origin": origin, "poll_gaps": gaps}
    members = ({"group": name, **as_stored(StoredMembers, each, clock)} for name, (each, _) in groups.items())
    yield to_json(head).removesuffix(b"}")
    yield from listed(b"topics", _topics(topics, clock), 1)
    yield from listed(b"groups", members, _AT_ONCE)
    yield from listed(b"changes", map(_changes, changes.values()), _AT_ONCE // 10)
    yield b"}"


def _changes(changes: Sequence[Change]) -> _Entry:
    listed = [(c.time, c.topic, c.status, c.cause, c.late, c.loss, c.lag, c.age) for c in changes]
    return {"group": changes[-1].group, "labels": changes[-1].labels, "changes": listed}


def _topics(topics: dict[str, TopicHistory], clock: Clock) -> Iterator[_Entry]:
    for name, topic in topics.items():
        groups = list(topic.groups)
        for first in range(0, len(groups), _AT_ONCE):
            moments, some = _Moments(usual_lag=2 * sum(topic.arrived)), groups[first : first + _AT_ONCE]
            rows = [
                _row(group, topic.groups[group], moments, clock) for group in some if group in topic.groups
            ]
            shared = [(clock.ago(m.taken), clock.agos(m.times), m.ends.tolist()) for m in moments.marks]
            yield {"topic": name, **as_stored(StoredLog, topic, clock), "moments": shared, "rows": rows}


def _row(group: str, progress: Progress, moments: "_Moments", clock: Clock) -> _Entry:
    """By hand, since `as_stored` would double the cost of a save."""
    places, reads = moments.add(progress)
    all_have_moved = progress.first_standing == progress.first_stalled == progress.last_seen
    standing = _digits if all_have_moved else clock.agos
    row = {
        "group": group,
        "first_seen": clock.ago(progress.first_seen),
        "last_seen": clock.ago(progress.last_seen),
        "last_used": None if progress.last_used is None else clock.ago(progress.last_used),
        "commits": progress.commits.tolist(),
        "moved_at": clock.agos(progress.moved_at),
        "level_at": clock.agos(progress.level_at),
        "standing_since": standing(progress.standing_since),
        "stalled_since": standing(progress.stalled_since),
        "prompt_commits": progress.prompt_commits,
        "usual_input": progress.usual_input,
        "moments": places,
        "reads": reads,
    }
    return row if _rarities(progress) == _NO_RARITIES else row | as_stored(StoredRarities, progress, clock)


def _digits(times: Sequence[float]) -> bytes:
    return bytes(map(isfinite, times)).translate(_AS_DIGITS)


class _Moments:
    """The marks of a topic's groups mostly differ only in how far each had read. The rest is stored once."""

    def __init__(self, usual_lag: int) -> None:
        self.marks: list[Mark] = []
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
        place = self._places.setdefault((mark.taken, id(mark.times), id(mark.ends)), len(self.marks))
        if place == len(self.marks):
            self.marks.append(mark)
        return place
