"""What a wait has seen of one topic: its goals, ends too low to believe, and whether it went away unread."""

from collections.abc import Hashable

from lagexporter.lag import offsets
from lagexporter.lag.snapshot import TopicLag

_REALLY_SHRUNK = 10.0
"""Seconds for which an end must stay low. A deposed leader gives its old answers for much less."""
_DELETED = "was deleted"


class Goals:
    def __init__(self) -> None:
        self.ends: dict[int, int] = {}
        """By partition. One that is first seen later has a later end, which is stricter."""
        self.highest: dict[int, int] = {}
        self.low_since: dict[int, float] = {}
        self.loss: str | None = None
        """What became of the topic, if it went away with records that were not seen to be read."""
        self._id: str | None = None
        self._unread: dict[int, bool] = {}
        self._firsts: dict[int, int] = {}
        """Of a mirror alone: where the records begin that have yet to be copied."""

    def state(self, *, with_ends: bool) -> Hashable:
        parts = self.highest, self.low_since, self._unread, self._firsts, self.ends if with_ends else {}
        return self.loss, self._id, *((tuple(part), tuple(part.values())) for part in parts)

    def see(self, row: TopicLag | None, read_began: float, read_ended: float) -> None:
        """None if Kafka says that there is no such topic."""
        if row is None:
            self._went_away(self.loss or _DELETED)
        elif self._id and row.log.id and row.log.id != self._id:
            self._went_away("was deleted and created again")
        elif self._id and row.log.id and self.loss == _DELETED:
            self.loss = None  # It is the same one. A broker that has just started may not know every topic.
        if row is None or self.loss:
            return
        self._id = row.log.id or self._id
        for partition, count in enumerate(offsets.unread_of_each(row.offsets, row.cleared)):
            self._see_end(partition, row.log.high_watermarks[partition], read_began, read_ended)
            known = offsets.readable(row.offsets, partition) and partition not in self.low_since
            self._unread[partition] = count > 0 if known else self._unread.get(partition, True)

    def see_deletions(self, row: TopicLag) -> None:
        """A group is done with records that were deleted unread. For a mirror, they are missing on the target."""
        for partition, first in enumerate(offsets.positions(row.offsets, row.cleared)):
            if offsets.readable(row.offsets, partition):
                uncopied = max(self._firsts.get(partition, first), row.commits[partition])
                if uncopied < min(row.log.starts[partition], self.ends.get(partition, 0)):
                    self.loss = "was cut short by a deletion"
                self._firsts[partition] = first

    def _see_end(self, partition: int, end: int, read_began: float, read_ended: float) -> None:
        if 0 <= end < self.highest.get(partition, 0):
            if read_began - self.low_since.setdefault(partition, read_ended) < _REALLY_SHRUNK:
                return
            if not self._id and any(self._unread.values()):  # Without an id, this is the only sign.
                self.loss = "was truncated or replaced"
        if end >= 0:
            self.low_since.pop(partition, None)
            self.highest[partition] = end
            self.ends[partition] = min(end, self.ends.get(partition, end))

    def _went_away(self, fate: str) -> None:
        if self.loss or any(self._unread.values()):
            self.loss = fate
        else:  # Whatever takes its name starts afresh.
            self._id, self.ends, self.highest, self.low_since, self._unread = None, {}, {}, {}, {}
            self._firsts = {}
