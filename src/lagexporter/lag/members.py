"""Who came and went, and whose each partition is.

The member is the unit of progress, on all its topics together. Partitions that no member is seen to own count as
those of one more member, which has no id. So a group that never joins is one member, and so is a share group.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from lagexporter.lag.progress import NEVER, Progress
from lagexporter.model.reading import GroupReading, Member

MOST_PATIENCE = 4
"""Windows."""
RHYTHMS = 2
"""A commit, or a member's return, is overdue after this many usual pauses."""
_SHORT_STAY = 1.25
"""Windows. By default, a member that overruns its poll interval is put out after five minutes."""
_MOST_KEPT = 512
_KINDS_THAT_JOIN = ("classic", "consumer", "share", "streams")
NOBODY = Member("", "", "", {})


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
        if not group.members and self.occupied_since == NEVER and self.empty_since < now and not group.epoch:
            return  # It never joins.
        sizes = {member.id: sum(map(len, member.assignment.values())) for member in group.members or ()}
        before = sizes if self.seats is None else {id_: size for id_, (size, _) in self.seats.items()}
        if group.epoch is not None and self.epoch is not None:
            new = max(group.epoch - self.epoch, 0)
        else:  # What a rebalance ends in is no second one.
            new = int(not self.rebalancing and (group.is_rebalancing or sizes != before))
        stayed_empty = not sizes and self.empty_since < now
        unseen = stayed_empty and bool(new or (committed and self.occupied_since > NEVER))
        if unseen:
            self.visits, self.last_left = (*self.visits[-_MOST_KEPT:], (now, now)), now
        if new or unseen or group.is_rebalancing or self.rebalancing:
            self.upsets = (*self.upsets[-_MOST_KEPT:], (now, new or unseen))
        if self.seats is None or (sizes != before and not group.is_rebalancing):
            self._seat(sizes, now)
        if sizes and (self.empty_since < now or self.occupied_since == NEVER):
            self.occupied_since = now
        self.empty_since = inf if sizes else min(self.empty_since, now)
        self.rebalances += new
        self.epoch, self.rebalancing = group.epoch, group.is_rebalancing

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

    def has_stayed(self, member: Member, since: float) -> bool:
        """Nothing waits its turn with a member that may be gone a moment later."""
        if self.seats and member.id in self.seats:
            return self.seats[member.id][1] <= since
        return self.empty_since == inf or not self.visits

    def crashing_since(self, behind_since: float, now: float, window: float) -> float | None:
        """A short visit that did not catch up is a crash. It holds until the next one is overdue."""
        since = max(behind_since, now - 2 * MOST_PATIENCE * window)
        crashes = [left for came, left in self.visits if came > since and left - came < _SHORT_STAY * window]
        if not crashes:
            return None
        longest = max((later - earlier for earlier, later in pairwise(crashes)), default=0)
        next_due = min(max(RHYTHMS * longest, 1.5 * window), MOST_PATIENCE * window)
        return min(crashes[0], now - window) if now - crashes[-1] < next_due else None

    def churning_since(self, behind_since: float, now: float, window: float) -> float | None:
        """Rebalances at three separate times over half of the window, and not only one, as in a deploy."""
        times = [time for time, _ in self.upsets if time >= now - window and time > behind_since]
        separate = times[:1]
        for time in times:
            if time - separate[-1] >= window / 8:
                separate.append(time)
        return now - window if len(separate) >= 3 and times[-1] - times[0] >= window / 2 else None

    def has_finished_a_job(self, progress: Progress, now: float, window: float) -> bool:
        """Whether a member has just left again that came, and caught up."""
        came = self.visits[-1][0] if self.visits and self.empty_since == now else NEVER
        return now - _SHORT_STAY * window < came <= min(progress.level_at)


def joins(group: GroupReading) -> bool:
    return group.type in _KINDS_THAT_JOIN


def workers(group: GroupReading, widths: Mapping[str, int]) -> list[Member]:
    """The members with their partitions of these topics, so that each partition has exactly one."""
    if not (group.members and group.ownership_known) or group.type == "share":
        return [NOBODY._replace(assignment={topic: range(width) for topic, width in widths.items()})]
    left, found = {topic: set(range(width)) for topic, width in widths.items()}, []
    for member in group.members:
        owned = {}
        for topic in member.assignment.keys() & left.keys():
            if partitions := left[topic].intersection(member.assignment[topic]):
                owned[topic] = sorted(partitions)
                left[topic] -= partitions
        found.append(member._replace(assignment=owned))
    found.append(NOBODY._replace(assignment={topic: sorted(rest) for topic, rest in left.items() if rest}))
    return [worker for worker in found if worker.assignment]
