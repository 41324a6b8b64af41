"""How one group has been moving through one topic: stalls, rewinds and the troughs of its backlog."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from math import inf
from operator import lt

from lagexporter.kafka.reading import Offsets

_BUCKETS = 12
"""The window is kept as this many troughs, whatever the poll interval."""


class Progress:
    __slots__ = (
        "_rewound",
        "_samples",
        "commits",
        "first_seen",
        "stalled_since",
        "standing_since",
    )

    def __init__(self, commits: Offsets, now: float) -> None:
        self.first_seen = now
        self.commits = commits
        self.standing_since = self.stalled_since = array("d", (inf,)) * len(commits)
        """By partition, since when the commit has not moved: with any backlog, and with more than is tolerated."""
        self._rewound: dict[int, tuple[int, float]] | None = None
        """By partition, the commit that was left for an earlier one, and when."""
        self._samples = array("d")
        """Triples, one for each bucket of time: when its trough was, the trough, and its largest advance."""

    def observe(
        self, commits: Offsets, backlogs: Sequence[int], tolerance: int, now: float, window: float
    ) -> None:
        """`backlogs` holds 0 for partitions without a commit."""
        before, shared = self.commits, self.standing_since is self.stalled_since
        self.standing_since = _since(self.standing_since, before, commits, backlogs, 0, now)
        if shared and min(filter(None, backlogs), default=inf) > tolerance:
            self.stalled_since = self.standing_since
        else:
            stalled_since = _since(self.stalled_since, before, commits, backlogs, tolerance, now)
            self.stalled_since = (
                self.standing_since if stalled_since == self.standing_since else stalled_since
            )
        if self._rewound or any(map(lt, commits, before)):
            self._follow_rewinds(commits, now, window)
        self._sample(sum(backlogs), _advance(before, commits), now, window)
        self.commits = commits

    @property
    def rewound(self) -> bool:
        return bool(self._rewound)

    def slope(self, tolerance: int) -> float | None:
        """Records a second by which the troughs clearly rise or fall; 0 if they do not; None if too few are known.

        Periodic commits make a saw-tooth, and polls that beat against it sample a slow ramp. Neither can exceed
        the most that the commits advanced between two polls, so a trend has to.
        """
        times, troughs, advances = self._samples[0::3], self._samples[1::3], self._samples[2::3]
        if not (third := len(times) // 3):
            return None
        spans = (range(third), range(third, len(times) - third), range(len(times) - third, len(times)))
        early, middle, late = (min(span, key=troughs.__getitem__) for span in spans)
        first, second = troughs[middle] - troughs[early], troughs[late] - troughs[middle]
        noise = max(*advances, tolerance)
        if first * second <= 0 or abs(first + second) <= noise or min(abs(first), abs(second)) <= noise / 4:
            return 0.0
        return (first + second) / (times[late] - times[early])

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


def _since(
    since: array[float],
    before: Offsets,
    commits: Offsets,
    backlogs: Sequence[int],
    tolerance: int,
    now: float,
) -> array[float]:
    each = zip(since, before, commits, backlogs, strict=True)
    return array(
        "d",
        [
            inf if backlog <= tolerance else time if old == new and time < now else now
            for time, old, new, backlog in each
        ],
    )


def _advance(before: Offsets, commits: Offsets) -> int:
    """A first commit is no advance from offset 0."""
    return sum([new - old for old, new in zip(before, commits, strict=True) if new > old >= 0])
