"""Who came and went, each member's rhythm, and the one test of whether a commit is overdue.

The member is the unit of progress, on all its topics together. Partitions that no member is seen to own count as
those of one more member, which has no id. So a group that never joins is one member, and so is a share group.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

from lagexporter.lag.age.timeline import Timeline
from lagexporter.lag.progress import NEVER, NOT_STUCK, Progress, Step
from lagexporter.lag.rules import Rules
from lagexporter.model.reading import GroupReading, Member

MOST_PATIENCE = 4
"""Windows."""
_RHYTHMS = 2
"""A commit is overdue after this many of its member's usual pauses."""
_PAUSES_KEPT = 12
"""Windows."""
_OFTEN = 5
"""After this many prompt commits, a single long pause was a stall, and no rhythm."""
_ROUNDS = 3
"""A client may change the order of its partitions, and so begin two rounds between two turns of one."""
_SHORT_STAY = 1.25
"""Windows. By default, a member that overruns its poll interval is put out after five minutes."""
_MOST_KEPT = 512
_KINDS_THAT_JOIN = ("classic", "consumer", "share", "streams")

Rows = Mapping[str, tuple[Progress, Step, Rules]]
"""One group's, by topic, before the step is observed."""


@dataclass(slots=True)
class Members:
    """How one group's members have changed."""

    rebalances: int = 0
    """Exact where Kafka gives an epoch. Otherwise several between two polls count as one."""
    epoch: int | None = None
    rebalancing: bool = False
    seats: dict[str, tuple[int, float]] | None = None
    """By member id: how many partitions it has, and when it came, if it took the place of one that left."""
    upsets: tuple[tuple[float, int], ...] = ()
    """The polls that saw a rebalance or its result, and how many new ones each counted."""
    visits: tuple[tuple[float, float], ...] = ()
    """When members came and went that had themselves taken the place of others."""
    last_left: float = NEVER
    occupied_since: float = NEVER
    """When it last began to have members, if it was ever seen with any."""
    empty_since: float = inf

    def observe(self, group: GroupReading, now: float, *, committed: bool) -> None:
        sizes = {member.id: sum(map(len, member.assignment.values())) for member in group.members or ()}
        before = sizes if self.seats is None else {id_: size for id_, (size, _) in self.seats.items()}
        if group.epoch is not None and self.epoch is not None:
            new = max(group.epoch - self.epoch, 0)
        else:  # What a rebalance ends in is no second one.
            new = int(not self.rebalancing and (group.is_rebalancing or sizes != before))
        unseen = (
            not sizes and self.empty_since < now and bool(new or (committed and self.occupied_since > NEVER))
        )
        if unseen:
            self.visits, self.last_left = (*self.visits[-_MOST_KEPT:], (now, now)), now
        if new or unseen or group.is_rebalancing or self.rebalancing:
            self.upsets = (*self.upsets[-_MOST_KEPT:], (now, new or unseen))
        if self.seats is None or (sizes != before and not group.is_rebalancing):
            self._seat(sizes, now)
        if sizes and (self.empty_since < now or self.occupied_since == NEVER):
            self.occupied_since = now
        self.empty_since = inf if sizes else min(self.empty_since, now)
        self.rebalances, self.epoch, self.rebalancing = (
            self.rebalances + new,
            group.epoch,
            group.is_rebalancing,
        )

    def _seat(self, sizes: Mapping[str, int], now: float) -> None:
        seats = self.seats or {}
        if gone := [came for id_, (_, came) in seats.items() if id_ and id_ not in sizes]:
            self.last_left = now
            self.visits = (*self.visits[-_MOST_KEPT:], (max(gone), now))
        came = now if self.last_left > NEVER else NEVER
        self.seats = {id_: (size, seats[id_][1] if id_ in seats else came) for id_, size in sizes.items()}

    @property
    def settled_since(self) -> float:
        return self.upsets[-1][0] if self.upsets else NEVER

    def unsettled_since(self, progress: Progress, now: float, window: float) -> float | None:
        """Since when members keep coming and going, if they do. Those of a job that caught up have done their work."""
        behind_since = min(progress.level_at)
        return self._crashing_since(behind_since, now, window) or self._churning_since(
            behind_since, now, window
        )

    def _crashing_since(self, behind_since: float, now: float, window: float) -> float | None:
        since = max(behind_since, now - 2 * MOST_PATIENCE * window)
        crashes = [left for came, left in self.visits if came > since and left - came < _SHORT_STAY * window]
        if not crashes:
            return None
        longest = max(
            later - earlier for earlier, later in zip([crashes[0], *crashes], crashes, strict=False)
        )
        next_due = min(max(_RHYTHMS * longest, 1.5 * window), MOST_PATIENCE * window)
        return min(crashes[0], now - window) if now - crashes[-1] < next_due else None

    def _churning_since(self, behind_since: float, now: float, window: float) -> float | None:
        """Rebalances at three separate times over half of the window, and not only one, as in a deploy."""
        times = [time for time, _ in self.upsets if time >= now - window and time > behind_since]
        separate = times[:1]
        for time in times:
            if time - separate[-1] >= window / 8:
                separate.append(time)
        return now - window if len(separate) >= 3 and times[-1] - times[0] >= window / 2 else None

    def have_left(self, progress: Progress, now: float, window: float) -> bool:
        """Whether a group that always had members has been without any for longer than a restart takes."""
        restart = min(window, max(0.3 * window, 60))
        if self.occupied_since == NEVER or self.empty_since - self.occupied_since < restart:
            return False
        usual = max(_rhythms(progress, now, window).values(), default=0)
        has_caught_up_since = min(progress.level_at) > self.empty_since
        return now - self.empty_since >= max(restart, _RHYTHMS * usual) and not has_caught_up_since

    def has_finished_a_job(self, progress: Progress, now: float, window: float) -> bool:
        """Whether a member has just left again that came, and caught up."""
        if self.empty_since != now or not self.visits:
            return False
        came, _ = self.visits[-1]
        return now - _SHORT_STAY * window < came <= min(progress.level_at)


def joins(group: GroupReading) -> bool:
    return group.type in _KINDS_THAT_JOIN


def workers(group: GroupReading, widths: Mapping[str, int]) -> list[Member]:
    """The members with their partitions of these topics, so that each partition has exactly one."""
    if not (group.members and group.ownership_known) or group.type == "share":
        return [Member("", "", "", {topic: range(width) for topic, width in widths.items()})]
    left, found = {topic: set(range(width)) for topic, width in widths.items()}, []
    for member in group.members:
        owned = {}
        for topic in member.assignment.keys() & left.keys():
            if partitions := left[topic].intersection(member.assignment[topic]):
                owned[topic] = sorted(partitions)
                left[topic] -= partitions
        found.append(member._replace(assignment=owned))
    found.append(
        Member("", "", "", {topic: sorted(partitions) for topic, partitions in left.items() if partitions})
    )
    return [worker for worker in found if worker.assignment]


def overdue(progress: Progress, now: float, window: float, soonest: float, share: float = 1.0) -> set[int]:
    """The partitions that have waited for a commit longer than their owner's rhythm explains, or a share of that.

    Time in which the owner worked through backlog on its other partitions does not count.
    """
    if progress.first_stalled > now - share * soonest:
        return set()
    since = list(progress.stalled_since)
    for partition, (worked_elsewhere, rounds, _) in progress.turns.items():
        if rounds < _ROUNDS:
            since[partition] = max(since[partition], worked_elsewhere)
    patience = {
        partition: min(max(_RHYTHMS * rhythm, soonest), MOST_PATIENCE * window)
        for partition, rhythm in _rhythms(progress, now, window).items()
    }
    return {p for p, time in enumerate(since) if time <= now - share * patience.get(p, soonest)}


def passes_over(progress: Progress) -> bool:
    """Whether a partition stands although its owner commits, and not because it waits its turn."""
    return any(worked == NEVER or rounds >= _ROUNDS for worked, rounds, _ in progress.turns.values())


def commits_often(progress: Progress) -> bool:
    return progress.prompt_commits >= _OFTEN


def _rhythms(progress: Progress, now: float, window: float) -> dict[int, float]:
    """By partition, the longest pause that its owner is known to make. One that commits often must repeat it."""
    pauses: dict[int, list[float]] = {}
    for ended, seconds, partitions in progress.pauses:
        for partition in partitions if ended >= now - _PAUSES_KEPT * window else ():
            pauses.setdefault(partition, []).append(seconds)
    place = 2 if commits_often(progress) else 1
    return {partition: sorted(each)[-place] for partition, each in pauses.items() if len(each) >= place}


def note_pause(worker: Member, rows: Rows, now: float) -> None:
    """For a member that has just committed: how long its backlog waited for that."""
    last_commit, waiting_since = NEVER, NOT_STUCK
    for topic, partitions in worker.assignment.items():
        progress, step, _ = rows[topic]
        last_commit = max(last_commit, *(progress.moved_at[p] for p in partitions))
        waiting_since = min(
            [waiting_since, *(progress.stalled_since[p] for p in partitions if step.moved[p])]
        )
    seconds = now - max(last_commit, waiting_since)
    for topic, partitions in worker.assignment.items():
        progress, _, rules = rows[topic]
        if seconds < rules.soonest / _RHYTHMS:
            progress.prompt_commits += 1
        elif seconds <= MOST_PATIENCE * rules.window:
            kept = [pause for pause in progress.pauses if pause[0] >= now - _PAUSES_KEPT * rules.window]
            progress.pauses = (*kept, (now, seconds, partitions))


def note_turns(
    worker: Member, rows: Rows, timelines: Mapping[str, Sequence[Timeline]], now: float, *, settled: bool
) -> None:
    """For a member that has just committed: do its other partitions wait their turn, or does it pass them over?

    A client that is behind reads up to 1 MB of one partition before it turns to the next.
    """
    places = [(topic, p, *rows[topic][:2]) for topic, owned in worker.assignment.items() for p in owned]
    waiting = [
        place for place in places if place[2].stalled_since[place[1]] < now and not place[3].moved[place[1]]
    ]
    if not waiting:
        return
    last_commit = max(progress.moved_at[p] for _, p, progress, _ in places)
    busy, newest_read, visits, turns_going_on = False, NEVER, [], 0
    for topic, p, progress, step in places:
        if step.moved[p] and step.row.commits[p] > 0:
            was_level = progress.level_at[p] >= last_commit > NEVER
            busy |= not (was_level and step.level[p])
            newest_read = max(newest_read, timelines[topic][p].written(step.row.commits[p] - 1)[1])
            turns_going_on += progress.moved_at[p] == last_commit and not was_level
            visits.append(progress.moved_at[p])
    if turns_going_on == 1:  # One turn may take many commits, and is no return.
        visits.remove(last_commit)
    came_back_from = max(visits, default=NEVER)

    for topic, p, progress, step in waiting:
        worked_elsewhere, rounds, round_began = progress.turns.get(p, (NEVER, 0, progress.stalled_since[p]))
        first = max(step.row.commits[p], step.row.log.starts[p])
        # librdkafka reads in the order in which it fetched, so new records wait behind all that it holds.
        is_next = timelines[topic][p].written(first)[0] <= newest_read
        if is_next and came_back_from >= round_began:
            rounds, round_began = rounds + 1, now
        progress.turns[p] = now if busy and settled else worked_elsewhere, rounds, round_began
