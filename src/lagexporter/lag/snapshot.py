"""What one poll says about lag. None always means "could not be told", never zero.

Each step of a poll fills in its part of the rows. Nothing here changes once the snapshot is made.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import Any, NamedTuple

from lagexporter.lag.rules import Rules
from lagexporter.model.reading import GroupReading, Offsets, Problem, Reading, TopicReading

_NO_RULES = Rules(tolerance=0, window=inf, resolution=inf)

Cleared = Mapping[int, int]
"""By partition, the offset up to which a fetch found only markers and aborted records."""
Labels = tuple[tuple[str, str], ...]
Blocked = Mapping[int, int]
"""By partition, the offsets behind an open transaction at which the commit stands."""


class Status(StrEnum):
    """Worst first."""

    UNKNOWN = "unknown"
    AHEAD = "ahead"
    STALLED = "stalled"
    STOPPED = "stopped"
    UNCOMMITTED = "uncommitted"
    FALLING_BEHIND = "falling_behind"
    REWOUND = "rewound"
    WARMING_UP = "warming_up"
    CATCHING_UP = "catching_up"
    STEADY = "steady"
    CAUGHT_UP = "caught_up"


SEVERITY = {status: rank for rank, status in enumerate(Status)}


class CauseName(StrEnum):
    """In the order in which they are tried."""

    OPEN_TRANSACTION = "open_transaction"
    REBALANCING = "rebalancing"
    NO_MEMBERS = "no_members"
    LEFT_TOPIC = "left_topic"
    NOT_COMMITTING = "not_committing"
    UNREAD_PARTITION = "unread_partition"
    STUCK_GROUP = "stuck_group"
    STUCK_MEMBER = "stuck_member"
    STUCK_PARTITION = "stuck_partition"
    HOT_PARTITION = "hot_partition"
    SLOW_MEMBER = "slow_member"
    SLOWDOWN = "slowdown"
    SURGE = "surge"
    TOO_FEW_MEMBERS = "too_few_members"
    TOO_FEW_PARTITIONS = "too_few_partitions"
    UNCLEAR = "unclear"


class Cause(NamedTuple):
    name: CauseName
    evidence: Mapping[str, Any]
    """Its keys are fields of the JSON, and docs/causes.md lists them."""


UNCLEAR = Cause(CauseName.UNCLEAR, {})


class Age(NamedTuple):
    """The oldest unread record is between these many seconds old. `most` is infinite while nothing bounds it."""

    least: float
    most: float

    @property
    def uncertainty(self) -> float:
        return self.most - self.least


NO_BACKLOG = Age(0.0, 0.0)
Cuts = tuple[Sequence[int], Sequence[float], Sequence[float]]
"""A timeline's offsets, `before` and `after`. Later polls only add to their ends."""


class Past(NamedTuple):
    """What the ages of a row's partitions are worked out from, when somebody asks. Times are steady."""

    now: float
    cuts: Sequence[Cuts]
    standing_since: Sequence[float]
    stalled_since: Sequence[float]


@dataclass(slots=True)
class TopicOffsets:
    """One group on one topic, as far as a single reading tells."""

    log: TopicReading
    commits: Offsets
    commit_sum: int | None
    lag: int | None
    unassigned_partitions: int | None
    wholly_read: bool = True
    """Every commit, log start and log end."""
    within_log: bool = True
    """Also, each partition has a commit between its start and its end. Lag and backlog are then plain differences."""
    unknown_partitions: int = 0
    uncommitted_partitions: int | None = 0
    uncommitted_backlog: int | None = 0
    lost: int | None = 0
    ahead: int | None = 0
    share_lags: Offsets | None = None
    """For a share group, the broker's count of the records that are not acknowledged. `commits` are its starts."""


@dataclass(slots=True)
class TopicLag:
    """One group on one topic, with what only the history tells."""

    offsets: TopicOffsets
    rules: Rules = _NO_RULES
    cleared: Cleared | None = None
    status: Status = Status.UNKNOWN
    age: Age | None = None
    stalled_seconds: float | None = None
    input_rate: float | None = None
    output_rate: float | None = None
    catch_up_seconds: float | None = None
    retention_seconds: float | None = None
    retention_left_seconds: float | None = None
    time_to_loss_seconds: float | None = None
    overtaken: int | None = None
    blocked: Blocked | None = None
    late: bool | None = None
    """None without an objective, and while the objective lies within the bounds of the age."""
    last_used: float | None = None
    """Epoch seconds."""
    cause: Cause | None = None
    past: Past | None = None
    late_seconds: float | None = None
    """Since the daemon started."""

    @property
    def blocked_offsets(self) -> int | None:
        return None if self.blocked is None else sum(self.blocked.values())

    @property
    def log(self) -> TopicReading:
        return self.offsets.log

    @property
    def commits(self) -> Offsets:
        return self.offsets.commits


@dataclass(slots=True)
class GroupLag:
    reading: GroupReading
    topics: Sequence[TopicLag]
    unavailable_topics: Mapping[str, str]
    """Topics that it commits to or is assigned, and that could not be described, with the reason."""
    total_lag: int | None
    unknown_partitions: int
    idle_members: int | None
    trend: Sequence[float] = ()
    """The total lag at recent polls, oldest first; NaN where it was unknown."""
    labels: Labels = ()
    rebalances: int | None = None
    members_needed: int | None = None

    @property
    def cause(self) -> Cause | None:
        """That of its worst topic, of those that have one."""
        explained = [row for row in self.topics if row.cause]
        return min(explained, key=lambda row: SEVERITY[row.status]).cause if explained else None

    @property
    def late(self) -> bool | None:
        """False if none of its topics has an objective."""
        each = {row.late for row in self.topics if row.rules.objective is not None}
        if True in each:
            return True
        return None if None in each or self.reading.failure or self.partly_hidden else False

    @property
    def name(self) -> str:
        return self.reading.name

    @property
    def partly_hidden(self) -> bool:
        return self.reading.hides_topics or bool(self.unavailable_topics)

    @property
    def status(self) -> Status:
        if self.reading.failure or self.partly_hidden:
            return Status.UNKNOWN
        if self.topics:
            return min((row.status for row in self.topics), key=SEVERITY.__getitem__)
        if self.reading.members_failure:
            return Status.UNKNOWN
        if self.reading.consumes:
            return Status.UNCOMMITTED
        return Status.STOPPED if self.reading.members == () else Status.CAUGHT_UP

    @property
    def age(self) -> Age | None:
        ages = [row.age for row in self.topics if row.age]
        if self.total_lag is None or len(ages) != sum(row.offsets.lag is not None for row in self.topics):
            return None
        return Age(max(age.least for age in ages), max(age.most for age in ages))


@dataclass(frozen=True, slots=True)
class Snapshot:
    reading: Reading
    groups: Mapping[str, GroupLag]
    time: float
    """Epoch seconds."""
    explanation: str | None = None
    """One line on why Kafka could not be read, or not wholly."""
    rules: Rules | None = None
    """The cluster's, before any policy is applied."""
    may_read: Collection[str] = ()
    """The topics on which Kafka says that the principal has Read."""
    tail_denied: bool = False
    unproven: Mapping[tuple[str, int], str] = field(default_factory=dict)
    """The partitions whose tail could not be fetched, with the reason."""
    setbacks: Sequence[Problem] = ()
    """Questions that failed and cost only precision, so that the poll is still complete."""
    topic_settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By topic, those that --topic.config names."""

    @property
    def up(self) -> bool:
        return self.reading.reached

    @property
    def complete(self) -> bool:
        return self.reading.reached and not self.reading.problems
