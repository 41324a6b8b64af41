"""What the rules may know of one group on one topic, in one poll."""

from collections.abc import Set
from dataclasses import dataclass

from lagexporter.lag.members import Members, overdue
from lagexporter.lag.progress import Progress
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Blocked, Cleared, TopicOffsets
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.reading import GroupReading

_NEARLY = 0.6
"""Over a half, since one usual pause is half of the patience."""


@dataclass(slots=True)
class Facts:
    """For a row that was wholly read. Only to be read, and only until the next reading is remembered."""

    group: GroupReading
    offsets: TopicOffsets
    rules: Rules
    topic: TopicHistory
    progress: Progress
    members: Members
    cleared: Cleared | None
    blocked: Blocked | None
    unread: list[int]
    """By partition, including those that have no commit."""
    proving: Set[int]
    """The partitions on which a fetch may yet show that nothing is left to read."""
    now: float
    interval: float
    """The usual time between two polls."""

    @property
    def name(self) -> str:
        return self.offsets.log.name

    def overdue(self) -> set[int]:
        return overdue(self.progress, self.now, self.rules.window, self.rules.window)

    def stuck(self) -> set[int]:
        """The same, but sooner for a group whose objective is shorter than the window."""
        return overdue(self.progress, self.now, self.rules.window, self.rules.soonest)

    def nearly_stuck(self) -> set[int]:
        return overdue(self.progress, self.now, self.rules.window, self.rules.soonest, _NEARLY)

    def unsettled_since(self) -> float | None:
        return self.members.unsettled_since(self.progress, self.now, self.rules.window)

    def have_left(self) -> bool:
        return self.members.have_left(self.progress, self.now, self.rules.window)
