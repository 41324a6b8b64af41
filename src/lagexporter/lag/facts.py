"""What the rules may know of one group on one topic, in one poll."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lagexporter.lag.members import Members
from lagexporter.lag.progress import Progress, Step
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import NO_BACKLOG, Age, TopicLag
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.reading import GroupReading, Member


class Flow(NamedTuple):
    """One member on one topic, or several together, since `began`. Rates are in offsets a second."""

    member: Member
    began: float
    seconds: float = 0.0
    """0 if it has not been seen for long enough to have rates."""
    input: float = 0.0
    output: float = 0.0
    noise: float = 0.0
    """The growth that the timing of the polls could explain."""
    busy: bool = False
    """It has stayed behind, even just after its commits. So its output is all that it can do."""
    slope: float | None = None
    """The clear growth of the backlog on all topics on which the member is busy. None if it is too early to tell."""
    backlog: int = 0
    """On those topics."""

    @property
    def growth(self) -> float:
        return self.input - self.output


@dataclass(slots=True)
class Facts:
    """For a row that was wholly read. Each step adds its part, and status and causes only read it."""

    name: str
    """The topic's."""
    group: GroupReading
    row: TopicLag
    rules: Rules
    topic: TopicHistory
    progress: Progress
    members: Members
    step: Step
    now: float
    interval: float
    """The usual time between two polls."""
    overdue: Sequence[int] = ()
    stuck: Sequence[int] = ()
    """The same, but sooner for a group whose objective is shorter than the window."""
    nearly_stuck: Sequence[int] = ()
    age: Age = NO_BACKLOG
    uncommitted_age: Age | None = None
    """Of the backlog on partitions without a commit, if there is any. Narrowed only as far as matters."""
    flows: Sequence[Flow] = ()

    @property
    def span(self) -> float:
        """How far rates look back. The timing of polls blurs them by one poll's records, so it takes many polls."""
        return max(self.rules.window, min(15 * self.interval, 4 * self.rules.window))
