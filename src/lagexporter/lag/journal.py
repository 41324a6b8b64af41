"""What happened to the groups: each change of a verdict for a week, and the time spent late. Only a daemon keeps it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from lagexporter.lag.progress import NEVER
from lagexporter.lag.snapshot import CauseName, GroupLag, Labels, Snapshot, Status, TopicLag
from lagexporter.lag.topic_history import TopicHistory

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
    def __init__(self) -> None:
        self.changes: Changes = {}
        """Replaced and never changed, so any thread may read it."""
        self.verdicts: dict[tuple[str, str], Verdict] = {}
        """By group and topic, for the rows that have had a trouble or a loss, or have an objective."""

    @classmethod
    def resumed(cls, changes: Changes, topics: Mapping[str, TopicHistory]) -> Self:
        """After a restart. A trouble or a loss that goes on is no new change."""
        journal = cls()
        journal.changes, verdicts = within_bounds(changes), journal.verdicts
        latest = {(change.group, change.topic): change for each in changes.values() for change in each}
        for place, change in latest.items():
            if change.trouble:
                verdicts[place] = Verdict(Trouble(_if_bad(change.status), change.cause, change.late))
        for name, topic in topics.items():
            for group, progress in topic.groups.items():
                if progress.overtaken_at > NEVER:
                    verdicts.setdefault((group, name), Verdict()).lost_at = progress.overtaken_at
        return journal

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
        kept = dict(self.changes)
        for change in new:
            kept[change.group] = (*kept.get(change.group, ()), change)
        for name, changes in self.changes.items():
            if changes[0].time < now - KEPT_SECONDS:
                kept[name] = _of_the_last_week(kept[name], now)
                if not kept[name]:
                    del kept[name]
        self.changes = within_bounds(kept) if new else kept


def with_ends(changes: Sequence[Change]) -> Iterator[tuple[Change, float | None]]:
    """A group's changes, newest first, each with the time of the next one on its topic."""
    following: dict[str, float] = {}
    for change in reversed(changes):
        yield change, following.get(change.topic)
        following[change.topic] = change.time


def _of_the_last_week(changes: Sequence[Change], now: float) -> list[Change]:
    """A trouble stays until a week after its end."""
    kept = []
    for change, end in with_ends(changes):
        last_mattered = (end or now) if change.trouble else change.time
        if last_mattered >= now - KEPT_SECONDS:
            kept.append(change)
    return kept[::-1]


def within_bounds(changes: Changes) -> Changes:
    """The groups with the most changes lose their oldest, so a noisy group never pushes out a quiet one."""
    lengths = [len(each) for each in changes.values()]
    if sum(lengths) <= MOST_CHANGES and max(lengths, default=0) <= MOST_OF_A_GROUP:
        return changes
    share = _fair_share(Counter(lengths))
    latest_last = sorted(changes, key=lambda name: changes[name][-1].time)
    return {name: changes[name][-share:] for name in latest_last[-MOST_CHANGES:]}


def _fair_share(groups_by_length: Mapping[int, int]) -> int:
    """The most changes that any one group can keep, so that all fit. One at least."""

    def total(share: int) -> int:
        return sum(min(length, share) * groups for length, groups in groups_by_length.items())

    return max(bisect_right(range(1, MOST_OF_A_GROUP + 1), MOST_CHANGES, key=total), 1)


def _has_gone(snapshot: Snapshot, name: str, topic: str) -> bool:
    if (group := snapshot.groups.get(name)) is None:
        return snapshot.complete
    if topic in group.reading.commits and topic in snapshot.reading.topics:
        return False
    unread = group.reading.failure or group.reading.assignment_failure or group.partly_hidden
    return not unread and all(row.log.name != topic for row in group.topics)


def _follow(verdict: Verdict, snapshot: Snapshot, group: GroupLag, row: TopicLag) -> Change | None:
    """Brings the verdict up to date, and returns the change if there is one."""
    now, before, loss = snapshot.reading.ends_read[1], verdict.trouble, False
    was_late = before is not None and before.late
    if row.status is not Status.UNKNOWN:
        if row.late and verdict.seen > NEVER:
            verdict.late_seconds += _time_late(row, now - verdict.seen, was_late=was_late)
        if (row.overtaken or 0) > verdict.overtaken:
            loss = now - verdict.lost_at > _LOSSES_APART * row.rules.window
            verdict.lost_at = now
        verdict.trouble = _trouble(row, before, was_late=was_late)
        verdict.seen, verdict.overtaken = now, row.overtaken or 0
    if row.rules.objective is not None:
        row.late_seconds = verdict.late_seconds
    if verdict.trouble == before and not loss:
        return None
    _, cause, late = verdict.trouble or (None, None, False)
    lag, age = row.offsets.lag, row.age.least if row.age else None
    return Change(
        snapshot.time, group.name, row.log.name, row.status, cause, late, loss, lag, age, group.labels
    )


def _trouble(row: TopicLag, before: Trouble | None, *, was_late: bool) -> Trouble | None:
    """A late group stays so until it is provably not."""
    may_still_be_late = was_late and row.late is None and bool(row.rules.objective)
    if row.cause or row.late or row.status is Status.AHEAD:
        cause = row.cause.name if row.cause else None
        return Trouble(_if_bad(row.status), cause, row.late or may_still_be_late)
    return before._replace(status=None) if before and may_still_be_late else None


def _if_bad(status: Status | None) -> Status | None:
    return status if status in _BAD else None


def _time_late(row: TopicLag, elapsed: float, *, was_late: bool) -> float:
    """Unless the poll just before found it late too, only the age of its oldest record proves anything."""
    if was_late and elapsed <= _USUAL_GAP * row.rules.resolution:
        return elapsed
    overdue = row.age.least - (row.rules.objective or 0) if row.age else 0
    return max(min(elapsed, overdue), 0)
