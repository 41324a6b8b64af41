"""From what `lag/` keeps between polls to the stored format, and back. No other file knows both.

Left out are the timelines and trends, as no age or lag may come from stored state, and the counters: to Prometheus,
one that went back by a minute would seem to have counted its whole value again.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from itertools import accumulate, pairwise
from math import inf, isfinite, isinf
from operator import sub
from typing import Any, TypeVar

from pydantic_core import to_json

from lagexporter.lag.comparison import Comparison
from lagexporter.lag.facts import Facts
from lagexporter.lag.history import Findings, History
from lagexporter.lag.journal import Change, Changes, Journal, Verdict, within_bounds
from lagexporter.lag.members import Members
from lagexporter.lag.progress import NEVER, NOT_STUCK, Mark, Progress, Times
from lagexporter.lag.rules import Rules
from lagexporter.lag.topic_history import Proof, TopicHistory
from lagexporter.model.reading import Offsets
from lagexporter.model.selection import Selection, is_topic_name
from lagexporter.state.format import (
    BadStateError,
    StoredChanges,
    StoredCluster,
    StoredMembers,
    StoredRow,
    StoredTopic,
    checked,
)

OLDEST = 86400
_CLOCKS_DIFFER = 5.0
"""Seconds by which another machine's clock may be ahead."""
_RESTART = 120.0
"""Seconds. A file may be a minute old, and a start may take another."""
_AT_ONCE = 100
"""Groups in one piece. A poll or a scrape waits for one piece at most."""

_Item = TypeVar("_Item")
_Entry = dict[str, Any]
_AS_DIGITS = bytes.maketrans(b"\0\1", b"01")


def pieces_of(
    name: str | None, history: History, changes: Changes, lock: AbstractContextManager[object], shift: float
) -> Iterator[bytes]:
    """One cluster as JSON. `shift` turns steady times into the wall clock's. A poll may come between two pieces."""
    with lock:
        origin, gaps = round((history.now + shift) * 1000), [round(gap, 3) for gap in history.gaps]
        head = {"name": name, "id": history.cluster_id, "origin": origin, "poll_gaps": gaps}
        topics = [(t, topic, some) for t, topic in history.topics.items() for some in _batches(topic.groups)]
        groups = history.groups
    writer = _Writer(origin, shift)
    yield to_json(head).removesuffix(b"}")
    lists: dict[str, Iterable[Callable[[], list[_Entry]]]] = {
        "topics": (partial(writer.topic, *each) for each in topics),
        "members": (
            partial(writer.members, [(g, groups[g][0]) for g in some]) for some in _batches(list(groups))
        ),
        "changes": (partial(_stored_changes, some, changes) for some in _batches(changes)),
    }
    for key, makers in lists.items():
        yield b',\n"%b":[' % key.encode()
        for number, make in enumerate(makers):
            with lock:
                entries = make()
            yield (b",\n" if number else b"\n") + to_json(entries)[1:-1]
        yield b"]"
    yield b"}"


def _batches(items: Iterable[_Item]) -> list[list[_Item]]:
    listed = list(items)
    return [listed[first : first + _AT_ONCE] for first in range(0, len(listed), _AT_ONCE)]


def _stored_changes(names: Sequence[str], changes: Changes) -> list[_Entry]:
    return [
        {
            "group": name,
            "labels": changes[name][-1].labels,
            "changes": [
                (
                    round(c.time, 3),
                    c.topic,
                    c.status,
                    c.cause,
                    c.late,
                    c.loss,
                    c.lag,
                    c.age and round(c.age, 3),
                )
                for c in changes[name]
            ],
        }
        for name in names
    ]


class _Writer:
    def __init__(self, origin: int, shift: float) -> None:
        # Nearly all times are those of a few polls.
        self._ago = cache(lambda time: None if isinf(time) else origin - round((time + shift) * 1000))

    def _each(self, times: Times) -> int | list[int | None] | None:
        return self._ago(times[0]) if times.count(times[0]) == len(times) else list(map(self._ago, times))

    def topic(self, name: str, topic: TopicHistory, groups: Sequence[str]) -> list[_Entry]:
        ago, arrived = self._ago, [max(count, 1) for count in topic.arrived]
        moments = _Moments(usual_lag=2 * sum(arrived))
        rows = [self._row(group, topic.groups[group], moments) for group in groups if group in topic.groups]
        entry = {
            "topic": name,
            "id": topic.id,
            "polled": ago(topic.last_read),
            "starts": topic.starts.tolist(),
            "ends": topic.high_watermarks.tolist(),
            "arrived": arrived,
            "start_moves": [(p, [(ago(t), to) for t, to in moves]) for p, moves in topic.start_moves.items()],
            "leaders": topic.leaders.tolist() if topic.proofs else [],
            "proofs": [
                (p, proof.first, proof.clear_until, proof.found_record, proof.end)
                for p, proofs in topic.proofs.items()
                for proof in proofs
            ],
            "moments": [(ago(m.taken), self._each(m.times), m.ends.tolist()) for m in moments.marks],
            "rows": rows,
        }
        return [entry]

    def _row(self, group: str, progress: Progress, moments: "_Moments") -> _Entry:
        ago, each = self._ago, self._each
        level = each(progress.level_at)
        places, read = moments.add(progress, keeps_up=level == ago(progress.last_seen))
        since = _digits if progress.first_standing == progress.first_stalled == progress.last_seen else each
        row = {
            "group": group,
            "first_seen": ago(progress.first_seen),
            "last_seen": ago(progress.last_seen),
            "commits": progress.commits.tolist(),
            "moments": places,
            "read": read,
            "moved": each(progress.moved_at),
            "level": level,
            "standing": since(progress.standing_since),
            "stalled": since(progress.stalled_since),
            "last_used": None if progress.last_used is None else ago(progress.last_used),
            "prompt_commits": progress.prompt_commits,
            "usual_input": progress.usual_input,
        }
        if progress.share_lags:
            row["share_lags"] = progress.share_lags.tolist()
        if progress.rewinds:
            row["rewinds"] = [(p, left, ago(when)) for p, (left, when) in progress.rewinds.items()]
        if progress.pauses:
            row["pauses"] = [(ago(end), round(took, 3), list(owned)) for end, took, owned in progress.pauses]
        if progress.turns:
            row["turns"] = [
                (p, ago(at), rounds, ago(began)) for p, (at, rounds, began) in progress.turns.items()
            ]
        if progress.was_overdue:
            row["was_overdue"] = True
        if progress.overtaken_at > NEVER:
            row["overtaken"] = ago(progress.overtaken_at)
        if progress.deletes_what_it_read:
            row["deletes_what_it_read"] = True
        return row

    def members(self, groups: Iterable[tuple[str, Members]]) -> list[_Entry]:
        ago, entries = self._ago, []
        for group, members in groups:
            entry: _Entry = {"group": group, "empty_since": ago(members.empty_since)}
            if members.seats != {} or members.upsets or members.epoch is not None:
                seats = [(id_, size, ago(came)) for id_, (size, came) in (members.seats or {}).items()]
                entry |= {
                    "occupied_since": ago(members.occupied_since),
                    "last_left": ago(members.last_left),
                    "epoch": members.epoch,
                    "rebalancing": members.rebalancing,
                    "seats": None if members.seats is None else seats,
                    "upsets": [(ago(time), int(new)) for time, new in members.upsets],
                    "visits": [(ago(came), ago(left)) for came, left in members.visits],
                }
            entries.append(entry)
        return entries


def _digits(times: Times) -> bytes:
    return bytes(map(isfinite, times)).translate(_AS_DIGITS)


class _Moments:
    """The marks of a topic's groups mostly differ only in how far each had read. The rest is stored once."""

    def __init__(self, usual_lag: int) -> None:
        self.marks: list[Mark] = []
        self._places: dict[object, int] = {}
        self._series: dict[object, tuple[list[int], list[int]]] = {}
        self._usual_lag = usual_lag

    def add(
        self, progress: Progress, *, keeps_up: bool
    ) -> tuple[list[int], Sequence[int | list[int] | None]]:
        if not progress.marks:
            return [], []
        taken, times, ends, reads = zip(*progress.marks, strict=True)
        if (series := self._series.get(key := (*taken, *map(id, times + ends)))) is None:
            series = self._series[key] = list(map(self._place, progress.marks)), list(map(sum, ends))
        places, end_sums = series
        if keeps_up and reads[-1] == progress.commits:
            lags = list(map(sub, end_sums, map(sum, reads[:-1])))
            # How so little is spread over the partitions is noise to every rule.
            if not lags or (min(lags) >= 0 and max(lags) <= self._usual_lag):
                return places, [*lags, None]
        return places, [None if read == progress.commits else read.tolist() for read in reads]

    def _place(self, mark: Mark) -> int:
        place = self._places.setdefault((mark.taken, id(mark.times), id(mark.ends)), len(self.marks))
        if place == len(self.marks):
            self.marks.append(mark)
        return place


class Restored(History):
    """A history that began as stored state. The first reading decides how much of that still holds."""

    def __init__(
        self, stored: StoredCluster, rules: Rules, selection: Selection, shift: float, now: float
    ) -> None:
        """Uses up `stored`. `now` is by the wall clock. Raises BadStateError."""
        super().__init__(rules, stored.name or "")
        if now - stored.origin / 1000 > OLDEST:
            raise BadStateError("it is over a day old")
        reader = _Reader(stored.origin, shift, now)
        self.now, self.cluster_id = reader.time(0), stored.id
        self.gaps.extend(stored.poll_gaps)
        self.on_void: Callable[[], None] = lambda: None
        self._is_confirmed = False
        keeps = cache(lambda group: selection.groups.keeps(group) and selection.shard.owns(group))
        for topic in _taken(StoredTopic, stored.topics):
            rows = [row for row in topic.rows if keeps(row.group)]
            if rows and is_topic_name(topic.topic) and selection.topics.keeps(topic.topic):
                self._add(topic.topic, reader.topic(topic, rows))
        for each in _taken(StoredMembers, stored.members):
            if keeps(each.group):
                self.groups[each.group] = reader.members(each), array("d")
        changes = {
            each.group: [reader.change(each, number) for number in range(len(each.changes))]
            for each in _taken(StoredChanges, stored.changes)
            if each.changes and keeps(each.group)
        }
        self.journal = Journal(within_bounds(changes))
        for name, history in self.topics.items():
            for group, progress in history.groups.items():
                if progress.overtaken_at > NEVER:
                    self.journal.verdicts.setdefault((group, name), Verdict()).lost_at = progress.overtaken_at

    def _add(self, name: str, topic: TopicHistory) -> None:
        """A topic's later entry may be from a later poll."""
        earlier = self.topics.get(name)
        if earlier and earlier.id == topic.id and len(earlier.starts) <= len(topic.starts):
            earlier.groups.update(topic.groups)
            topic.groups = earlier.groups
        self.topics[name] = topic

    def remember(self, comparison: Comparison, findings: Findings) -> dict[str, dict[str, Facts]]:
        if not self._is_confirmed:
            self._is_confirmed, gap = True, comparison.measured.time - self.now
            if not comparison.same_cluster:
                self.on_void()
            elif gap > max(self.rules.window, _RESTART + self.rules.resolution):
                self._keep_what_both_ends_prove(comparison)
        return super().remember(comparison, findings)

    def _keep_what_both_ends_prove(self, comparison: Comparison) -> None:
        """A short gap is like a few failed polls. Over a long one, rates and comings and goings are unknown.

        A commit that is where it was has stood all along, and a member that has the same id has stayed.
        """
        for topic in self.topics.values():
            topic.start_moves = {}
            for progress in topic.groups.values():
                progress.first_seen, progress.marks, progress.usual_input = comparison.measured.time, (), None
        present = {group.name: group.members or () for group in comparison.measured.reading.groups}
        for name, (members, trend) in self.groups.items():
            stayed = members.seats and members.seats.keys() == {member.id for member in present.get(name, ())}
            kept = (
                Members(seats=members.seats, occupied_since=members.occupied_since) if stayed else Members()
            )
            self.groups[name] = kept, trend


_Stored = TypeVar("_Stored", StoredTopic, StoredMembers, StoredChanges)


def _taken(model: type[_Stored], entries: list[Any]) -> Iterator[_Stored]:
    entries.reverse()
    while entries:
        yield checked(model, entries.pop())


class _Reader:
    def __init__(self, origin: int, shift: float, now: float) -> None:
        self._now = now
        self.time = cache(lambda ago: self._past((origin - ago) / 1000) - shift)
        self._all_at: Callable[[float, int], Times] = cache(lambda time, width: (time,) * width)

    def _past(self, time: float) -> float:
        if time > self._now + _CLOCKS_DIFFER:
            raise BadStateError("it holds a time in the future")
        return min(time, self._now)

    def _time_or(self, ago: int | None, none: float = NEVER) -> float:
        return none if ago is None else self.time(ago)

    def _each(self, agos: int | Sequence[int | None] | None, width: int, none: float = NEVER) -> Times:
        if agos is None or isinstance(agos, int):
            return self._all_at(self._time_or(agos, none), width)
        _require(len(agos) == width)
        return [none if ago is None else self.time(ago) for ago in agos]

    def topic(self, stored: StoredTopic, rows: Iterable[StoredRow]) -> TopicHistory:
        width, proofs = len(stored.ends), dict[int, list[Proof]]()
        for partition, first, clear_until, found_record, end in stored.proofs:
            proofs.setdefault(partition, []).append(Proof(first, clear_until, found_record, end))
        start_moves = {p: [(self.time(ago), to) for ago, to in moves] for p, moves in stored.start_moves}
        _require(len(stored.starts) == len(stored.arrived) == width > max([*proofs, *start_moves, 0]))
        moments = [
            (self.time(taken), self._each(times, len(ends)), array("q", ends))
            for taken, times, ends in stored.moments
        ]
        spread = cache(partial(_spread, [0, *accumulate(stored.arrived)]))
        return TopicHistory(
            id=stored.id,
            groups={row.group: self._row(row, width, moments, spread) for row in rows},
            proofs=proofs,
            start_moves=start_moves,
            arrived=stored.arrived,
            last_read=self.time(stored.polled),
            leaders=array("q", stored.leaders),
            starts=array("q", stored.starts),
            high_watermarks=array("q", stored.ends),
        )

    def _row(
        self,
        row: StoredRow,
        topic_width: int,
        moments: Sequence[tuple[float, Times, Offsets]],
        spread: Callable[[int], list[int]],
    ) -> Progress:
        commits, width, time, marks = array("q", row.commits), len(row.commits), self.time, []
        _require(len(row.read) == len(row.moments) and max(row.moments, default=-1) < len(moments))
        _require(
            topic_width >= width == len(row.share_lags or commits) > max([0, *(t[0] for t in row.turns)])
        )
        for place, stored in zip(row.moments, row.read, strict=True):
            taken, times, ends = moments[place]
            if isinstance(stored, int):
                read = array("q", list(map(sub, ends, spread(stored))))
            else:
                read = commits if stored is None else array("q", stored)
            _require(len(read) == len(ends) == width)
            marks.append(Mark(taken=taken, times=times, ends=ends, read=read))
        by_digit = {"0": None, "1": row.last_seen}
        standing, stalled = (
            self._each(
                [by_digit[digit] for digit in agos] if isinstance(agos, str) else agos, width, NOT_STUCK
            )
            for agos in (row.standing, row.stalled)
        )
        return Progress(
            first_seen=time(row.first_seen),
            commits=commits,
            last_seen=time(row.last_seen),
            share_lags=array("q", row.share_lags) if row.share_lags else None,
            marks=tuple(marks),
            moved_at=self._each(row.moved, width),
            level_at=self._each(row.level, width),
            standing_since=standing,
            stalled_since=stalled,
            first_standing=min(standing),
            first_stalled=min(stalled),
            last_used=None if row.last_used is None else time(row.last_used),
            rewinds={p: (left, time(ago)) for p, left, ago in row.rewinds} or None,
            pauses=tuple((time(ago), took, owned) for ago, took, owned in row.pauses),
            prompt_commits=row.prompt_commits,
            was_overdue=row.was_overdue,
            turns={p: (self._time_or(at), rounds, time(began)) for p, at, rounds, began in row.turns},
            usual_input=row.usual_input,
            overtaken_at=self._time_or(row.overtaken),
            deletes_what_it_read=row.deletes_what_it_read,
        )

    def members(self, stored: StoredMembers) -> Members:
        seats = {id_: (size, self._time_or(came)) for id_, size, came in stored.seats or ()}
        return Members(
            epoch=stored.epoch,
            rebalancing=stored.rebalancing,
            seats=None if stored.seats is None else seats,
            upsets=tuple((self.time(ago), new) for ago, new in stored.upsets),
            visits=tuple((self._time_or(came), self.time(left)) for came, left in stored.visits),
            last_left=self._time_or(stored.last_left),
            occupied_since=self._time_or(stored.occupied_since),
            empty_since=self._time_or(stored.empty_since, inf),
        )

    def change(self, stored: StoredChanges, number: int) -> Change:
        time, topic, status, cause, late, loss, lag, age = stored.changes[number]
        return Change(
            self._past(time), stored.group, topic, status, cause, late, loss, lag, age, stored.labels
        )


def _spread(running_totals: Sequence[int], lag: int) -> list[int]:
    return [
        upper - lower for lower, upper in pairwise([lag * at // running_totals[-1] for at in running_totals])
    ]


def _require(fits: bool) -> None:
    if not fits:
        raise BadStateError("it is damaged: a topic's lists do not fit together")
