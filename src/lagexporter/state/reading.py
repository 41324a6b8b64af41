"""From a stored cluster to a history and a journal, with only the groups and topics that are wanted."""

from array import array
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from operator import sub
from typing import Any

from lagexporter.lag.history import History
from lagexporter.lag.journal import Change, Journal
from lagexporter.lag.members import Members
from lagexporter.lag.progress import NOT_STUCK, Mark, Progress, Times
from lagexporter.lag.rules import Rules
from lagexporter.lag.topic_history import Proof, TopicHistory
from lagexporter.model.reading import Offsets
from lagexporter.model.selection import Selection, is_topic_name
from lagexporter.state.format import (
    BadStateError,
    Clock,
    StoredChanges,
    StoredCluster,
    StoredGroup,
    StoredTopic,
    checked,
)

OLDEST = 86400
_Entry = dict[str, Any]
_Moment = tuple[float, Times, Offsets]


def restored(
    stored: StoredCluster, rules: Rules, selection: Selection, shift: float, now: float
) -> tuple[History, Journal]:
    """Uses up `stored`. `now` is by the wall clock. Raises BadStateError."""
    if now - stored["origin"] / 1000 > OLDEST:
        raise BadStateError("it is over a day old")
    history, clock = History(rules, stored["name"] or ""), Clock(stored["origin"], shift, now)
    history.now, history.cluster_id, history.is_restored = clock.time(0), stored["id"], True
    history.gaps.extend(stored["poll_gaps"])
    keeps = cache(lambda group: selection.groups.keeps(group) and selection.shard.owns(group))
    for entry in _taken(StoredTopic, stored["topics"], clock):
        name, rows = entry.pop("topic"), [row for row in entry.pop("rows") if keeps(row["group"])]
        if rows and is_topic_name(name) and selection.topics.keeps(name):
            history.topics[name] = _joined(history.topics.get(name), _topic(entry, rows))
    for entry in _taken(StoredGroup, stored["groups"], clock):
        if keeps(name := entry.pop("group")):
            history.groups[name] = Members(**entry), array("d")
    changes = {
        entry["group"]: _changes(entry, clock)
        for entry in _taken(StoredChanges, stored["changes"], clock)
        if entry["changes"] and keeps(entry["group"])
    }
    return history, Journal.resumed(changes, history.topics)


def _taken(kind: type, entries: list[Any], clock: Clock) -> Iterator[_Entry]:
    """Each is freed once it has been used."""
    entries.reverse()
    while entries:
        yield checked(kind, entries.pop(), clock)


def _changes(entry: _Entry, clock: Clock) -> list[Change]:
    group, labels = entry["group"], entry["labels"]
    return [Change._make((clock.past(time), group, *rest, labels)) for time, *rest in entry["changes"]]


def _joined(earlier: TopicHistory | None, later: TopicHistory) -> TopicHistory:
    """Two entries of a topic. The later one may be from a later poll."""
    if earlier and earlier.id == later.id and len(earlier.starts) <= len(later.starts):
        earlier.groups.update(later.groups)
        later.groups = earlier.groups
    return later


def _topic(entry: _Entry, rows: list[_Entry]) -> TopicHistory:
    moments = [
        (taken, _widened(tuple(times), len(ends)), ends) for taken, times, ends in entry.pop("moments")
    ]
    entry["proofs"] = {partition: list(map(Proof._make, each)) for partition, each in entry["proofs"].items()}
    topic = TopicHistory(**entry)
    width = len(topic.starts)
    _require(len(topic.high_watermarks) == len(topic.arrived) == width)
    _require(all(partition < width for partition in (*topic.proofs, *topic.start_moves)))
    shares = tuple(max(count, 1) for count in topic.arrived)
    for row in rows:
        name, places, reads, commits = row.pop("group"), row.pop("moments"), row.pop("reads"), row["commits"]
        _require(
            len(places) == len(reads) and max(places, default=-1) < len(moments) and len(commits) <= width
        )
        marks = [_mark(moments[at], read, commits, shares) for at, read in zip(places, reads, strict=True)]
        topic.groups[name] = _progress(row, tuple(marks))
    return topic


def _mark(moment: _Moment, read: "Offsets | int | None", commits: Offsets, shares: tuple[int, ...]) -> Mark:
    taken, times, ends = moment
    if read is None:
        read = commits
    elif isinstance(read, int):
        read = array("q", list(map(sub, ends, _spread(read, shares))))
    _require(len(read) == len(ends) == len(commits))
    return Mark(taken, times, ends, read)


def _progress(row: _Entry, marks: tuple[Mark, ...]) -> Progress:
    width = len(row["commits"])
    _require(len(row["share_lags"] or row["commits"]) == width > max(row["turns"], default=0))
    for name in "moved_at", "level_at", "standing_since", "stalled_since":
        if isinstance(row[name], str):
            row[name] = [row["last_seen"] if digit == "1" else NOT_STUCK for digit in row[name]]
        row[name] = _widened(tuple(row[name]), width)
    standing, stalled = min(row["standing_since"]), min(row["stalled_since"])
    return Progress(**row, marks=marks, first_standing=standing, first_stalled=stalled)


@lru_cache(maxsize=64)  # So that rows share them, as they did.
def _widened(times: tuple[float, ...], width: int) -> Times:
    _require(len(times) in (1, width))
    return times * width if len(times) == 1 else times


@lru_cache(maxsize=64)
def _spread(lag: int, shares: tuple[int, ...]) -> list[int]:
    """Whole parts that add up to the lag."""
    total = sum(shares)
    bounds = [lag * running // total for running in accumulate(shares, initial=0)]
    return [upper - lower for lower, upper in pairwise(bounds)]


def _require(fits: bool) -> None:
    if not fits:
        raise BadStateError("it is damaged: a topic's lists do not fit together")
