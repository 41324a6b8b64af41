"""How one group's members have been changing."""

from collections import deque
from math import inf

from lagexporter.model.reading import GroupReading

_POLLS_KEPT = 512
_FEWEST_UPSETS = 3
_APART = 1 / 8
"""Upsets that are this share of the span apart count as separate."""
_NO_MEMBERS = hash(frozenset())


class Membership:
    """Kept only for a group that has been seen with members."""

    __slots__ = ("_epoch", "_layout", "_upsets", "_was_rebalancing", "empty_since", "rebalances")

    def __init__(self, group: GroupReading, *, was_empty: bool) -> None:
        self.rebalances = 0
        """Exact where Kafka gives an epoch. Otherwise several between two polls count as one."""
        self.empty_since: float | None = None
        self._upsets: deque[tuple[float, int]] = deque(maxlen=_POLLS_KEPT)
        """The polls that saw a rebalance or its result, and how many new ones each counted."""
        self._epoch = None if was_empty else group.epoch
        self._layout = _NO_MEMBERS if was_empty else _layout(group)
        self._was_rebalancing = False

    def observe(self, group: GroupReading, now: float) -> None:
        layout, rebalancing = _layout(group), group.is_rebalancing
        if group.epoch is not None and self._epoch is not None:
            new = max(group.epoch - self._epoch, 0)
        else:  # What a rebalance ends in is no second one.
            new = int(not self._was_rebalancing and (rebalancing or layout != self._layout))
        if new or rebalancing or self._was_rebalancing:
            self.rebalances += new
            self._upsets.append((now, new))
        self._epoch, self._layout, self._was_rebalancing = group.epoch, layout, rebalancing
        self.empty_since = None if group.members else self.empty_since or now

    @property
    def settled_since(self) -> float:
        return self._upsets[-1][0] if self._upsets else -inf

    def keeps_changing(self, now: float, span: float) -> bool:
        """Again and again over half of the span, and not only once, as in a deploy."""
        times = [time for time, _ in self._upsets if time >= now - span]
        separate: list[float] = []
        for time in times:
            if not separate or time - separate[-1] >= span * _APART:
                separate.append(time)
        return len(separate) >= _FEWEST_UPSETS and times[-1] - times[0] >= span / 2

    def rebalances_within(self, now: float, span: float) -> int:
        return sum(new for time, new in self._upsets if time >= now - span)


def _layout(group: GroupReading) -> int:
    """A number that changes with the members, or with how many partitions each has."""
    owned = ((member.id, sum(map(len, member.assignment.values()))) for member in group.members or ())
    return hash(frozenset(owned))
