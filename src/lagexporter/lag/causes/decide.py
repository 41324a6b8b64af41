"""The first cause that fits. A wrong cause is worse than none, so where the evidence does not decide, it is unclear."""

from collections.abc import Sequence
from math import inf

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.causes.capacity import members_needed
from lagexporter.lag.causes.cause import UNCLEAR, Cause, CauseName
from lagexporter.lag.causes.flows import Flows, flows_of
from lagexporter.lag.causes.membership import Membership
from lagexporter.lag.causes.slow import slow_cause
from lagexporter.lag.causes.stuck import Standstill
from lagexporter.lag.progress import Progress
from lagexporter.lag.snapshot import Status
from lagexporter.lag.track import Track

_BEHIND = frozenset({Status.STALLED, Status.STOPPED, Status.UNCOMMITTED, Status.FALLING_BEHIND})
_KINDS_THAT_JOIN = ("classic", "consumer", "share", "streams")


def needs_cause(track: Track, status: Status, late: bool | None) -> bool:
    """A group that has no commits and nothing to read is `uncommitted`, but it is not behind."""
    return track.backlog > 0 and status is not Status.UNKNOWN and (status in _BEHIND or bool(late))


class Diagnosis:
    """Of one group in one poll."""

    def __init__(self, membership: Membership | None, now: float, interval: float) -> None:
        self._membership, self._now, self._interval = membership, now, interval
        self._flows: dict[str, Flows | None] = {}

    def cause(self, track: Track, progress: Progress, ages: Ages) -> Cause:
        standstill = Standstill(track, progress, ages, self._now)
        found = standstill.open_transaction() or self._of_members(track, progress, standstill.patience)
        if found:
            return found
        if self._membership and self._membership.settled_since > self._now - standstill.patience / 2:
            return UNCLEAR  # Until it is seen whether that rebalance was the only one.
        if standstill.standing:
            return standstill.cause()
        if track.blocked or (flows := self._flows_of(track)) is None:
            return UNCLEAR
        return slow_cause(track, flows, progress.trace.usual_input)

    def members_needed(self, tracks: Sequence[Track]) -> int | None:
        """A member that stands still shows no rate."""
        progresses = [track.progress for track in tracks if track.progress]
        if len(progresses) < len(tracks) or not any(progress.trace.detail for progress in progresses):
            return None
        each = zip(progresses, tracks, strict=True)
        if any(progress.first_stalled <= self._now - track.rules.window / 2 for progress, track in each):
            return None
        return members_needed(tracks, [self._flows_of(track) for track in tracks], self._now)

    def _of_members(self, track: Track, progress: Progress, patience: float) -> Cause | None:
        group, membership, now, window = track.group, self._membership, self._now, track.rules.window
        last_used = -inf if progress.last_used is None else progress.last_used
        empty_since = (membership.empty_since if membership else None) or progress.first_seen
        empty = group.members == () and group.type in _KINDS_THAT_JOIN
        # A member that keeps crashing leaves the group empty now and then.
        if (
            membership
            and membership.keeps_changing(now, window)
            and not (empty and empty_since <= now - window / 2)
        ):
            evidence = {"rebalances": membership.rebalances_within(now, window), "window_seconds": window}
            return Cause(CauseName.REBALANCING, evidence)
        if (
            empty and last_used <= empty_since
        ):  # Commits that still move come from a consumer that does not join.
            return Cause(CauseName.NO_MEMBERS, {})
        at_work = (
            group.owners_known and group.state == "Stable" and any(m.assignment for m in group.members or ())
        )
        if at_work and last_used < now - patience / 2:
            return Cause(CauseName.LEFT_TOPIC, {"members": len(group.members or ())})
        return None

    def _flows_of(self, track: Track) -> Flows | None:
        """Since the last rebalance, as a partition had another owner before."""
        topic = track.offsets.log.name
        if topic not in self._flows:
            since = self._membership.settled_since if self._membership else -inf
            self._flows[topic] = flows_of(track, since, self._now, self._interval)
        return self._flows[topic]
