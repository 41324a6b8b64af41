"""How one group has been moving through one topic: stalls, rewinds and the troughs of its backlog."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from math import inf
from operator import sub

from lagexporter.lag.causes.trace import Trace
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.model.reading import NO_COMMIT, Offsets, filled

NOT_STUCK = inf
"""Later than any time, so that the earliest of several times is a plain `min`."""

_BUCKETS = 12
"""The window is kept as this many troughs, whatever the poll interval."""
_GAP = 1.5
"""Two polls that are more than this many usual intervals apart have a gap between them."""


class Progress:
    __slots__ = (
        "_gap",
        "_last_seen",
        "_rewound",
        "_samples",
        "_share_lags",
        "commits",
        "first_seen",
        "first_stalled",
        "first_standing",
        "last_used",
        "stalled_since",
        "standing_since",
        "trace",
    )

    def __init__(self, commits: Offsets, now: float) -> None:
        self.first_seen = self._last_seen = now
        self.trace = Trace()
        self.last_used: float | None = None
        """When a commit last moved, or a member last owned a partition."""
        self.commits = commits
        self.standing_since = self.stalled_since = [NOT_STUCK] * len(commits)
        """By partition, since when the commit has not moved: with any backlog, and with more than is tolerated."""
        self.first_standing = self.first_stalled = NOT_STUCK
        """The earliest of each."""
        self._rewound: dict[int, tuple[int, float]] | None = None
        """By partition, the commit that was left for an earlier one, and when."""
        self._share_lags: Offsets | None = None
        self._samples = array("d")
        """Triples, one for each bucket of time: when its trough was, the trough, and its largest advance."""
        self._gap: tuple[float, int] | None = None
        """When the last gap between polls ended, if within the window, and the largest advance over a gap."""

    def observe(
        self,
        row: TopicOffsets,
        backlogs: Sequence[int],
        weighed: Sequence[int],
        now: float,
        usual_interval: float,
        rules: Rules,
    ) -> Sequence[int]:
        """`backlogs` holds 0 for partitions without a commit. `weighed` is what the tolerance applies to.

        Returns how far each partition has moved.
        """
        commits = row.commits
        if added := len(commits) - len(self.commits):
            self._add_partitions(added)
        before = self.commits.tolist()
        steps = list(map(sub, commits.tolist(), before))
        moves = steps if row.share_lags is None else self._share_moves(steps, row.share_lags)
        self.standing_since, self.first_standing = _stuck_since(self.standing_since, moves, backlogs, 0, now)
        self.stalled_since, self.first_stalled = _stuck_since(
            self.stalled_since, moves, weighed, rules.tolerance, now
        )
        went_back = min(steps) < 0
        if any(moves) and (not went_back or _any_committed(moves, commits)):
            self.last_used = now
        if went_back or self._rewound:
            self._follow_rewinds(commits, now, rules.window)
        if went_back or NO_COMMIT in before:  # Neither that nor a first commit is an advance.
            steps = [step for step, old in zip(steps, before, strict=True) if step > 0 and old >= 0]
        advance = self._outside_gaps(sum(steps), now, usual_interval, rules.window)
        self._sample(sum(backlogs), advance, now, rules.window)
        self.commits, self._last_seen = commits, now
        return moves

    def forget(self, partition: int) -> None:
        """Its log has shrunk, so its offsets may now be those of other records."""
        if partition < len(self.commits):
            self.standing_since, self.stalled_since = (
                self.standing_since[:],
                self.stalled_since[:],
            )  # Still served.
            self.standing_since[partition] = self.stalled_since[partition] = NOT_STUCK

    def _outside_gaps(self, advance: int, now: float, usual_interval: float, window: float) -> int:
        """An advance over a gap is kept apart, since it may be many commits and not one."""
        if self._gap and self._gap[0] < now - window:
            self._gap = None
        if now - self._last_seen <= _GAP * usual_interval:
            return advance
        self._gap = now, max(advance, self._gap[1] if self._gap else 0)
        return 0

    def _share_moves(self, steps: list[int], lags: Offsets) -> list[int]:
        """A share group also moves when its lag falls."""
        moves = list(steps)
        for partition, (lag, before) in enumerate(zip(lags, self._share_lags or (), strict=False)):
            moves[partition] = steps[partition] or max(before - lag, 0)
        self._share_lags = lags
        return moves

    def _add_partitions(self, count: int) -> None:
        self.commits = self.commits + filled(NO_COMMIT, count)
        self.standing_since = self.standing_since + [NOT_STUCK] * count
        self.stalled_since = self.stalled_since + [NOT_STUCK] * count

    @property
    def rewound(self) -> bool:
        return bool(self._rewound)

    def slope(self, tolerance: int) -> float | None:
        """Records a second by which the troughs clearly rise or fall; 0 if they do not; None if too little was seen.

        Periodic commits make a saw-tooth, and polls that beat against it sample a slow ramp. Neither can exceed
        the most that the commits advanced between two polls, so a trend has to.
        """
        troughs = self._samples[1::3].tolist()
        if not (third := len(troughs) // 3):
            return None
        early, middle, late = min(troughs[:third]), min(troughs[third:-third]), min(troughs[-third:])
        first, second = middle - early, late - middle
        if first * second <= 0 and not self._gap:
            return 0.0
        usual_noise = max(*self._samples[2::3], tolerance)
        noise = max(usual_noise, self._gap[1] if self._gap else 0)
        if first * second <= 0 or abs(first + second) <= noise or min(abs(first), abs(second)) <= noise / 4:
            hidden_by_gap = self._gap and abs(troughs[-1] - troughs[0]) > usual_noise
            return None if hidden_by_gap else 0.0
        times = self._samples[0::3]
        return (first + second) / (times[troughs.index(late, -third)] - times[troughs.index(early)])

    def _follow_rewinds(self, commits: Offsets, now: float, window: float) -> None:
        rewound = self._rewound or {}
        for partition, (commit, before) in enumerate(zip(commits, self.commits, strict=True)):
            place, when = rewound.pop(partition, (-1, now))
            if 0 <= commit < before:
                place, when = max(place, before), now
            if 0 <= commit < place and now - when <= window:
                rewound[partition] = place, when
        self._rewound = rewound or None

    def _sample(self, backlog: int, advance: int, now: float, window: float) -> None:
        samples, width = self._samples, window / _BUCKETS
        if samples and samples[-3] // width >= now // width:
            if backlog <= samples[-2]:
                samples[-3], samples[-2] = max(now, samples[-3]), backlog
            samples[-1] = max(advance, samples[-1])
        else:
            samples.extend((now, backlog, advance))
            while len(samples) > 9 and samples[0] < now - window:
                del samples[:3]


def _any_committed(moves: Sequence[int], commits: Offsets) -> bool:
    """A commit that Kafka expires moves too, but nobody made that move."""
    return any(move and commit >= 0 for move, commit in zip(moves, commits, strict=True))


def _stuck_since(
    before: Sequence[float], steps: Sequence[int], backlogs: Sequence[int], tolerance: int, now: float
) -> tuple[list[float], float]:
    """By partition, since when the commit has stood still with more backlog than the tolerance. And the earliest."""
    if all(steps):  # Every commit moved, so what came before does not matter.
        times = [now if backlog > tolerance else NOT_STUCK for backlog in backlogs]
        return times, now if now in times else NOT_STUCK
    times = []
    for since, step, backlog in zip(before, steps, backlogs, strict=True):
        if backlog <= tolerance:
            times.append(NOT_STUCK)
        elif step or since == NOT_STUCK:
            times.append(now)
        else:
            times.append(since)
    return times, min(times)
