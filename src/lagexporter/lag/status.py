"""The status of a group on a topic: the first rule that fits."""

from collections.abc import Sequence
from dataclasses import dataclass

from lagexporter.lag.offsets import owners
from lagexporter.lag.progress import Progress
from lagexporter.lag.snapshot import Status, TopicLag
from lagexporter.model.reading import GroupReading


@dataclass(frozen=True, slots=True)
class Rules:
    tolerance: int
    """This much backlog on a partition counts as none."""
    window: float
    resolution: float
    """Seconds to which ages are narrowed."""
    periodic: bool = False
    """Reads come about a resolution apart, and a bracket between two of them is narrow enough."""
    read_tail: bool = False


def judge(
    group: GroupReading, row: TopicLag, progress: Progress, backlogs: Sequence[int], rules: Rules, now: float
) -> tuple[Status, float | None]:
    """The status of a row that was wholly read, and the seconds until it has caught up, if it is catching up.

    One rule is left to `neglects_partition`, since it needs ages.
    """
    if group.members_failure:
        return Status.UNKNOWN, None
    if row.ahead:
        return Status.AHEAD, None
    if min(progress.stalled_since) <= now - rules.window:
        stuck = {p for p, since in enumerate(progress.stalled_since) if since <= now - rules.window}
        ownerless = group.members is not None and stuck.isdisjoint(owners(group, row.log.name))
        return Status.STOPPED if ownerless else Status.STALLED, None
    if row.lag is None:
        return Status.UNCOMMITTED, None
    if max(backlogs) <= rules.tolerance:
        return Status.CAUGHT_UP, None
    if progress.rewound:
        return Status.REWOUND, None
    if now - progress.first_seen < rules.window or (slope := progress.slope(rules.tolerance)) is None:
        return Status.WARMING_UP, None
    if slope < 0:
        return Status.CATCHING_UP, sum(backlogs) / -slope
    return Status.FALLING_BEHIND if slope > 0 else Status.STEADY, None


def neglects_partition(status: Status, uncommitted_age: float, rules: Rules) -> bool:
    """Whether a partition without a commit has held records for so long that it outranks the status."""
    outranks = status not in (Status.UNKNOWN, Status.AHEAD, Status.STALLED, Status.STOPPED)
    return outranks and uncommitted_age >= rules.window
