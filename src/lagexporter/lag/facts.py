"""What the rules may know of one group on one topic, in one poll."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from lagexporter.lag.members import Members
from lagexporter.lag.progress import Progress, Step
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Blocked, Cleared, TopicOffsets
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.reading import GroupReading


@dataclass(slots=True)
class Facts:
    """For a row that was wholly read. Later steps only read it, and only until the next reading is remembered."""

    name: str
    """The topic's."""
    group: GroupReading
    offsets: TopicOffsets
    rules: Rules
    topic: TopicHistory
    progress: Progress
    members: Members
    step: Step
    cleared: Cleared | None
    blocked: Blocked | None
    proving: Set[int]
    """The partitions on which a fetch may yet show that nothing is left to read."""
    now: float
    interval: float
    """The usual time between two polls."""
    overdue: Sequence[int] = ()
    stuck: Sequence[int] = ()
    """The same, but sooner for a group whose objective is shorter than the window."""
    nearly_stuck: Sequence[int] = ()
