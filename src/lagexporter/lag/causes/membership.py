"""How one group's members have been changing."""

from collections import deque

from lagexporter.model.reading import GroupReading

_CHANGES_KEPT = 64
_FEWEST_CHANGES = 3


class Membership:
    """Kept only for a group that has been seen with members."""

    __slots__ = ("_epoch", "_layout", "_rebalancing_since", "changes", "empty_since", "rebalances")

    def __init__(self, group: GroupReading, *, was_empty: bool) -> None:
        self.rebalances = 0
        """Exact where Kafka gives an epoch. Otherwise several between two polls count as one."""
        self.changes: deque[tuple[float, int]] = deque(maxlen=_CHANGES_KEPT)
        """When rebalances were seen, and how many."""
        self.empty_since: float | None = None
        self._epoch = None if was_empty else group.epoch
        self._layout = _NO_MEMBERS if was_empty else _layout(group)
        self._rebalancing_since: float | None = None

    def observe(self, group: GroupReading, now: float) -> None:
        layout, rebalancing = _layout(group), group.is_rebalancing
        if group.epoch is not None and self._epoch is not None:
            seen = max(group.epoch - self._epoch, 0)
        else:  # What a rebalance ends in is no second one.
            seen = int(self._rebalancing_since is None and (rebalancing or layout != self._layout))
        if seen:
            self.rebalances += seen
            self.changes.append((now, seen))
        self._epoch, self._layout = group.epoch, layout
        self._rebalancing_since = _since(self._rebalancing_since, rebalancing, now)
        self.empty_since = _since(self.empty_since, not group.members, now)

    def settled_since(self, now: float) -> float:
        if self._rebalancing_since is not None:
            return now
        return self.changes[-1][0] if self.changes else float("-inf")

    def keeps_changing(self, now: float, span: float) -> bool:
        """For most of the span, and not only once, as in a deploy."""
        if self._rebalancing_since is not None and self._rebalancing_since <= now - span / 2:
            return True
        times = [time for time, _ in self.changes if time >= now - span]
        return len(times) >= _FEWEST_CHANGES and times[-1] - times[0] >= span / 2

    def changes_within(self, now: float, span: float) -> int:
        return sum(count for time, count in self.changes if time >= now - span)


def _since(before: float | None, holds: bool, now: float) -> float | None:
    if not holds:
        return None
    return now if before is None else before


def _layout(group: GroupReading) -> int:
    """A number that changes with the members, or with how many partitions each has."""
    return hash(
        frozenset((member.id, sum(map(len, member.assignment.values()))) for member in group.members or ())
    )


_NO_MEMBERS = hash(frozenset())
