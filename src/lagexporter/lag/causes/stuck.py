"""The causes for commits that stand still."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.causes.cause import UNCLEAR, Cause, CauseName
from lagexporter.lag.offsets import owners, positions
from lagexporter.lag.progress import NOT_STUCK, Progress
from lagexporter.lag.track import Track
from lagexporter.model.reading import Member

_LONGEST_COMMIT_INTERVAL = 60.0
_MOST_NAMED = 20


class Standstill:
    """Which of a row's partitions stand, and which move. One with nothing to read does neither."""

    def __init__(self, track: Track, progress: Progress, ages: Ages, now: float) -> None:
        self._track, self._progress, self._now = track, progress, now
        rules = track.rules
        # A group can be late long before a window has passed.
        self.patience = min(rules.window, max(rules.objective or rules.window, _LONGEST_COMMIT_INTERVAL))
        self.stuck, self.standing = self._stood_for(self.patience), self._stood_for(self.patience / 2)
        if ages.uncommitted and ages.uncommitted.least >= self.patience:
            never_read = self._never_committed(ages.uncommitted.most)
            self.stuck, self.standing = self.stuck | never_read, self.standing | never_read

    def open_transaction(self) -> Cause | None:
        blocked = self._track.blocked
        if not (blocked and self.stuck and self.stuck <= blocked.keys()):
            return None
        return Cause(
            CauseName.OPEN_TRANSACTION, self._places(blocked) | {"blocked_offsets": sum(blocked.values())}
        )

    def cause(self) -> Cause:
        """For a row on which something stands."""
        track = self._track
        standing = self.standing - (track.blocked or {}).keys()
        # A consumer that never commits looks the same as one that fails on its first record.
        if not (standing & self.stuck) or track.offsets.lag is None:
            return UNCLEAR
        moving, owned = (
            self._moving(),
            {} if track.offsets.share_lags else owners(track.group, track.offsets.log.name),
        )
        if owned and not standing <= owned.keys():
            return UNCLEAR
        suspects = {owned[partition].id: owned[partition] for partition in standing if owned}
        if not moving and len(standing) > 1:
            others_are_idle = len(suspects) == 1 and len({member.id for member in owned.values()}) > 1
            return UNCLEAR if others_are_idle else Cause(CauseName.STUCK_GROUP, self._places(standing))
        if not suspects:
            return self._stuck_partition(standing, range(len(track.offsets.commits)), moving, None)
        return self._by_member(list(suspects.values()), standing, moving)

    def _by_member(self, suspects: Sequence[Member], standing: set[int], moving: set[int]) -> Cause:
        topic = self._track.offsets.log.name
        theirs = [set(member.assignment[topic]) for member in suspects]
        hung = [len(partitions & standing) > 1 and not partitions & moving for partitions in theirs]
        owner = suspects[0] if len(suspects) == 1 else None
        if all(hung):
            return Cause(CauseName.STUCK_MEMBER, self._places(standing) | {"member": owner})
        if any(hung):
            return UNCLEAR
        return self._stuck_partition(standing, set().union(*theirs), moving, owner)

    def _stuck_partition(
        self, standing: set[int], neighbours: Collection[int], moving: set[int], owner: Member | None
    ) -> Cause:
        """The same consumer's other partitions must be well.

        One that has just begun to wait may be about to stand too. One that moves but lags may be keeping it busy.
        """
        stalled_since = self._progress.stalled_since
        for partition in set(neighbours) - standing - (self._track.blocked or {}).keys():
            waiting = 0 <= partition < len(stalled_since) and stalled_since[partition] != NOT_STUCK
            if waiting and (partition not in moving or self._lags(partition)):
                return UNCLEAR
        return Cause(CauseName.STUCK_PARTITION, self._places(standing) | {"member": owner})

    def _stood_for(self, seconds: float) -> set[int]:
        limit = self._now - seconds
        if self._progress.first_stalled > limit:
            return set()
        return {partition for partition, since in enumerate(self._progress.stalled_since) if since <= limit}

    def _moving(self) -> set[int]:
        detail, limit = self._progress.trace.detail, self._now - self.patience / 2
        moved_at = detail.moved_at if detail and detail.moved_at else ()
        return {partition for partition, time in enumerate(moved_at) if time > limit}

    def _lags(self, partition: int) -> bool:
        ends = self._ends_at(self._now - self.patience / 2)
        return (
            ends is not None
            and self._track.offsets.commits[partition] < ends[partition] - self._track.rules.tolerance
        )

    def _ends_at(self, time: float) -> Sequence[int] | None:
        detail = self._progress.trace.detail
        return next(
            (mark.ends for mark in reversed(detail.marks if detail else ()) if mark.time <= time), None
        )

    def _never_committed(self, oldest_age: float) -> set[int]:
        """Records from before the group was watched prove nothing: it may have begun at the log end."""
        row, ends = self._track.offsets, self._ends_at(self._now - self.patience / 2)
        if ends is None or oldest_age > self._now - self._progress.first_seen:
            return set()
        each = enumerate(zip(row.commits, positions(row, self._track.cleared), ends, strict=True))
        return {partition for partition, (commit, first, end) in each if commit < 0 and first < end}

    def _places(self, partitions: Collection[int] | Mapping[int, int]) -> dict[str, Any]:
        named, firsts = sorted(partitions)[:_MOST_NAMED], positions(self._track.offsets, self._track.cleared)
        since = min(map(self._progress.stalled_since.__getitem__, partitions))
        return {
            "partition_count": len(partitions),
            "partitions": named,
            "offsets": [firsts[partition] for partition in named],
            "stalled_seconds": None if since == NOT_STUCK else self._now - since,
        }
