"""The status of a group on a topic: the first rule that fits."""

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.offsets import owners
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.snapshot import Status
from lagexporter.lag.track import Track


def status_of(track: Track, ages: Ages | None, now: float) -> tuple[Status, float | None]:
    """With the seconds until it has caught up, if it is catching up."""
    group, row, progress, rules = track.group, track.offsets, track.progress, track.rules
    if progress is None or group.members_failure:
        return Status.UNKNOWN, None
    if row.ahead:
        return Status.AHEAD, None
    if progress.first_stalled <= now - rules.window:
        stuck = {p for p, since in enumerate(progress.stalled_since) if since <= now - rules.window}
        ownerless = group.owners_known and stuck.isdisjoint(owners(group, row.log.name))
        return Status.STOPPED if ownerless else Status.STALLED, None
    if row.lag is None or (ages and ages.uncommitted and ages.uncommitted.least >= rules.window):
        return Status.UNCOMMITTED, None
    if progress.first_stalled == NOT_STUCK and not (ages and ages.uncommitted):  # No more than is tolerated.
        return Status.CAUGHT_UP, None
    if progress.rewound:
        return Status.REWOUND, None
    if now - progress.first_seen < rules.window or (slope := progress.slope(rules.tolerance)) is None:
        return Status.WARMING_UP, None
    if slope < 0:
        return Status.CATCHING_UP, track.backlog / -slope
    return Status.FALLING_BEHIND if slope > 0 else Status.STEADY, None
