"""What happened to the groups: each change of a verdict for a week, and the time spent late. Only a daemon keeps it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lagexporter.lag.progress import NEVER
from lagexporter.lag.snapshot import CauseName, GroupLag, Labels, Snapshot, Status, TopicLag

KEPT_SECONDS = 7 * 86400
MOST_CHANGES = 40_000
MOST_OF_A_GROUP = 500
_LOSSES_APART = 3
"""Windows. Retention deletes in steps, every five minutes by default, and those are one loss."""
_USUAL_GAP = 4
"""Poll intervals."""
_BAD = frozenset({Status.AHEAD, Status.STALLED, Status.STOPPED, Status.UNCOMMITTED, Status.FALLING_BEHIND})


class Change(NamedTuple):
    time: float
    """Epoch seconds."""
    group: str
    topic: str
    status: Status | None
    """None once the group no longer has the topic."""
    cause: CauseName | None = None
    late: bool = False
    loss: bool = False
    """Retention has begun to delete unread records."""
    lag: int | None = None
    age: float | None = None
    labels: Labels = ()

    @property
    def trouble(self) -> bool:
        return self.cause is not None or self.late or self.status is Status.AHEAD


Changes = Mapping[str, Sequence[Change]]
"""By group, oldest first."""


class Trouble(NamedTuple):
    status: Status | None
    """None for a group that is only late, since `steady` to `catching_up` is no change."""
    cause: CauseName | None
    late: bool


@dataclass(slots=True)
class Verdict:
    """The last word on a group on a topic. Times are steady."""

    trouble: Trouble | None = None
    lost_at: float = NEVER
    seen: float = NEVER
    overtaken: int = 0
    late_seconds: float = 0.0


class Journal:
    def __init__(self, changes: Changes | None = None) -> None:
        """Of earlier changes, the last one on each topic still holds."""
        self.changes: Changes = changes or {}
        """Replaced and never changed, so any thread may read it."""
        self.verdicts: dict[tuple[str, str], Verdict] = {}
        """By group and topic, for the rows that have had a trouble or a loss, or have an objective."""
        for last in (change for each in self.changes.values() for change, end in with_ends(each) if not end):
            if last.trouble:
                status = last.status if last.status in _BAD else None
                self.verdicts[last.group, last.topic] = Verdict(Trouble(status, last.cause, last.late))

    def note(self, snapshot: Snapshot) -> list[Change]:
        """Returns what is new, and fills in the rows' time spent late. A poll that cannot tell changes nothing."""
        if not snapshot.up:
            return []
        new = list(self._departures(snapshot))
        for name, group in snapshot.groups.items():
            for row in group.topics:
                place = name, row.offsets.log.name
                if place not in self.verdicts:
                    if not (row.cause or row.rules.objective or row.overtaken or row.status is Status.AHEAD):
                        continue
                    self.verdicts[place] = Verdict()
                if change := _follow(self.verdicts[place], snapshot, group, row):
                    new.append(change)
        self._keep(new, snapshot.time)
        return new

    def _departures(self, snapshot: Snapshot) -> Iterator[Change]:
        for name, topic in [place for place in self.verdicts if _has_gone(snapshot, *place)]:
            if self.verdicts.pop((name, topic)).trouble:
                labels = self.changes[name][-1].labels if name in self.changes else ()
                yield Change(snapshot.time, name, topic, None, labels=labels)

    def _keep(self, new: Sequence[Change], now: float) -> None:
        kept, oldest = dict(self.changes), now - KEPT_SECONDS
        for change in new:
            kept[change.group] = (*kept.get(change.group, ())[1 - MOST_OF_A_GROUP :], change)
        for name in [name for name, changes in kept.items() if changes[0].time < oldest]:
            # A trouble stays until a week after its end.
            kept[name] = [c for c, end in with_ends(kept[name]) if _last_mattered(c, end, now) >= oldest][
                ::-1
            ]
            if not kept[name]:
                del kept[name]
        self.changes = within_bounds(kept) if new else kept


def with_ends(changes: Sequence[Change]) -> Iterator[tuple[Change, float | None]]:
    """A group's changes, newest first, each with the time of the next one on its topic."""
    following: dict[str, float] = {}
    for change in reversed(changes):
        yield change, following.get(change.topic)
        following[change.topic] = change.time


def within_bounds(changes: Changes) -> Changes:
    """The groups with the most changes lose their oldest, so a noisy group never pushes out a quiet one."""
    lengths = Counter(map(len, changes.values()))
    total, share, over_share = (
        sum(length * groups for length, groups in lengths.items()),
        max([0, *lengths]),
        0,
    )
    if total <= MOST_CHANGES and share <= MOST_OF_A_GROUP:
        return changes
    while share > MOST_OF_A_GROUP or (total > MOST_CHANGES and share > 1):
        over_share += lengths[share]
        total, share = total - over_share, share - 1
    newest = sorted(changes, key=lambda name: changes[name][-1].time)[-MOST_CHANGES:]
    return {name: changes[name][-share:] for name in newest}


def _last_mattered(change: Change, end: float | None, now: float) -> float:
    return (end or now) if change.trouble else change.time


def _has_gone(snapshot: Snapshot, name: str, topic: str) -> bool:
    if (group := snapshot.groups.get(name)) is None:
        return snapshot.complete
    if topic in group.reading.commits and topic in snapshot.reading.topics:
        return False
    unread = group.reading.failure or group.reading.assignment_failure or group.partly_hidden
    return not unread and all(row.log.name != topic for row in group.topics)


def _follow(verdict: Verdict, snapshot: Snapshot, group: GroupLag, row: TopicLag) -> Change | None:
    now, before, loss = snapshot.reading.ends_read[1], verdict.trouble, False
    if row.status is not Status.UNKNOWN:
        if row.late and verdict.seen > NEVER:
            verdict.late_seconds += _time_late(row, now - verdict.seen, was_late=bool(before and before.late))
        if (row.overtaken or 0) > verdict.overtaken:
            loss, verdict.lost_at = now - verdict.lost_at > _LOSSES_APART * row.rules.window, now
        verdict.trouble, verdict.seen, verdict.overtaken = _trouble(row, before), now, row.overtaken or 0
    if row.rules.objective is not None:
        row.late_seconds = verdict.late_seconds
    if verdict.trouble == before and not loss:
        return None
    _, cause, late = verdict.trouble or (None, None, False)
    lag, age = row.offsets.lag, row.age.least if row.age else None
    return Change(
        snapshot.time, group.name, row.log.name, row.status, cause, late, loss, lag, age, group.labels
    )


def _trouble(row: TopicLag, before: Trouble | None) -> Trouble | None:
    """A late group stays so until it is provably not."""
    in_doubt = before if before and before.late and row.late is None and row.rules.objective else None
    if row.cause is None and row.status is not Status.AHEAD and not row.late:
        return in_doubt and in_doubt._replace(status=None)
    status = row.status if row.status in _BAD else None
    return Trouble(status, row.cause.name if row.cause else None, bool(row.late or in_doubt))


def _time_late(row: TopicLag, elapsed: float, *, was_late: bool) -> float:
    """Unless the poll just before found it late too, only the age of its oldest record proves anything."""
    if was_late and elapsed <= _USUAL_GAP * row.rules.resolution:
        return elapsed
    overdue = row.age.least - (row.rules.objective or 0) if row.age else 0
    return max(min(elapsed, overdue), 0)
