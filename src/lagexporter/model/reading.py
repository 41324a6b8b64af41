"""What one read of a cluster found, as plain data. Offsets are arrays indexed by partition."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

from lagexporter.model.connection import ClientError
from lagexporter.model.memory import GroupMemory, Pauses

Offsets: TypeAlias = "array[int]"
GroupType = Literal["classic", "consumer", "mirror", "share", "simple", "streams", "unknown"]

# Arrays cannot hold None. Both marks are negative, and no real offset is.
NO_COMMIT = -1
UNREADABLE = -2
NO_LEADER = -1

DENIED = "denied"
TIMED_OUT = "timed_out"
TRANSPORT = "transport"
MALFORMED = "malformed"


def reason_named(error_name: str) -> str:
    """A Kafka error's name as a reason, fit to be a label value."""
    reason = error_name.strip("_").lower()
    return DENIED if reason.endswith("authorization_failed") else reason


def filled(value: int, length: int) -> Offsets:
    return array("q", (value,)) * length


class Problem(NamedTuple):
    """One kind of failure in a read: how often it happened, and the first thing it happened to."""

    stage: str
    reason: str
    times: int
    example: str


@dataclass(slots=True)
class TopicReading:
    name: str
    leaders: Offsets
    replicas: Offsets
    in_sync: Offsets
    preferred: Offsets
    starts: Offsets
    high_watermarks: Offsets
    ends: Offsets
    """What lag is measured to: the high watermarks, or the last stable offsets under read_committed."""
    id: str | None = None
    """Tells a topic from its replacement. It comes only with a description by name, from Kafka 2.8 on."""


class Member(NamedTuple):
    id: str
    client_id: str
    host: str
    assignment: Mapping[str, Sequence[int]]


@dataclass(slots=True)
class GroupReading:
    name: str
    type: GroupType = "unknown"
    state: str = "Unknown"
    members: tuple[Member, ...] | None = None
    """None if they could not be described."""
    commits: dict[str, Offsets] = field(default_factory=dict)
    """For a share group, its start offsets."""
    share_lags: dict[str, Offsets] | None = None
    """For a share group, the broker's own lag, in the shape of `commits`. UNREADABLE where it gave none."""
    epoch: int | None = None
    """Rises with each rebalance. Classic groups tell none."""
    ownership_known: bool = True
    """False where the members' assignments are blank only because the broker or the client cannot tell them."""
    failure: str | None = None
    """Why the commits could not be read."""
    members_failure: str | None = None
    """Why the members could not be read, where they normally can."""
    protocol: str | None = None
    """Set for a group that only coordinates its members: "connect" for Kafka Connect's workers."""
    hides_topics: bool = False
    """The broker would not describe the group because it reads a topic that we may not see."""

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle would otherwise make a dict for each group, and keep them all until the reading has been sent."""
        return GroupReading, _GROUP_FIELDS(self)

    @property
    def consumes(self) -> bool:
        return self.protocol is None

    @property
    def is_rebalancing(self) -> bool:
        return self.state in ("PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling")

    @property
    def owners_known(self) -> bool:
        """Whether a partition that no member is seen to own really has no owner."""
        return self.members is not None and self.ownership_known

    @property
    def assignment_failure(self) -> str | None:
        """Why the group may have topics that `topic_names` lacks."""
        return self.members_failure or (None if self.ownership_known else "not_shown_by_the_broker")

    def topic_names(self) -> set[str]:
        return set(self.commits).union(*(member.assignment for member in self.members or ()))


_GROUP_FIELDS = attrgetter(*(each.name for each in fields(GroupReading)))


@dataclass(slots=True)
class Reading:
    reached: bool
    cluster_id: str | None = None
    brokers: Mapping[int, str] = field(default_factory=dict)
    silent_brokers: frozenset[int] = frozenset()
    topics: Mapping[str, TopicReading] = field(default_factory=dict)
    unavailable_topics: Mapping[str, str] = field(default_factory=dict)
    """Topics that may exist but could not be described, with the reason."""
    groups: Sequence[GroupReading] = ()
    filtered_groups: int = 0
    ends_read: tuple[float, float] = (0.0, 0.0)
    """Steady seconds between which every log end was read."""
    epoch_shift: float = 0.0
    """See `clock.py`."""
    problems: Sequence[Problem] = ()
    client_errors: Sequence[ClientError] = ()
    memory: GroupMemory = field(default_factory=GroupMemory)
    """The question's, brought up to date."""


class Retention(NamedTuple):
    seconds: float | None
    """None if the topic does not delete by time."""
    compacted: bool
    tiered: bool = False
    """Old segments may be in remote storage."""
    by_size: bool = False
    """retention.bytes deletes too."""


class TopicFacts(NamedTuple):
    ids: Mapping[str, str]
    retention: Mapping[str, Retention | None]
    """None where the settings may not be read. A topic that got no answer is left out."""
    may_read: Mapping[str, bool] = {}
    """Whether Kafka says that the principal has Read."""
    settings: Mapping[str, Mapping[str, str]] = {}


FIRST_RECORD = 0
NEWEST_RECORD = -3


class TimeQuery(NamedTuple):
    """Which is the first record stamped at or after this millisecond? NEWEST_RECORD asks for the latest stamp."""

    topic: str
    partition: int
    millis: int


class TimeAnswer(NamedTuple):
    query: TimeQuery
    offset: int | None
    """None if there is no such record."""
    millis: int


class LookUps(NamedTuple):
    answers: list[TimeAnswer]
    asked: int
    failed: int
    pauses: Pauses | None = None
    """The question's, brought up to date."""


class TailQuery(NamedTuple):
    """Where, from `position` on, is the first record that a read_committed consumer would be given?"""

    topic: str
    partition: int
    position: int
    end: int


class TailAnswer(NamedTuple):
    query: TailQuery
    clear_until: int
    """Nothing but markers and aborted records lies between the position and this offset."""
    found_record: bool


class TailAnswers(NamedTuple):
    """A query that missed the budget is in neither."""

    answers: list[TailAnswer]
    failures: dict[TailQuery, str]
