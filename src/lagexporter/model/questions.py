"""What the main process can ask of the worker. `worker/answers.py` maps each question to its reader."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from lagexporter.model.connection import ClientError
from lagexporter.model.memory import GroupMemory, Pauses
from lagexporter.model.reading import (
    GroupReading,
    LookUps,
    Problem,
    Reading,
    TailAnswers,
    TailQuery,
    TimeQuery,
    TopicFacts,
)
from lagexporter.model.selection import NameFilter, Selection

if TYPE_CHECKING:
    from lagexporter.model.mirrors import Bookmark, News  # noqa: F401

Answer = TypeVar("Answer")


class Question(Generic[Answer]):
    """The type argument is the type of the answer."""


@dataclass(frozen=True)
class Validate(Question[None]):
    """Raises RejectedConfigError if librdkafka refuses the properties. Contacts nobody."""


@dataclass(frozen=True)
class Read(Question[Reading]):
    """Commits and log offsets: of every selected group if `list_groups`, else of the named ones alone."""

    selection: Selection
    list_groups: bool
    groups: Sequence[str] = ()
    """Read even if no broker lists them."""
    topics: Sequence[str] = ()
    """Read even if no group is seen to use them."""
    read_committed: bool = False
    known_cluster_id: str | None = None
    known_brokers: Mapping[int, str] = field(default_factory=dict)
    """Where else that cluster can be found, should its bootstrap address be the broker that failed."""
    afresh: bool = False
    """Trust nothing that earlier reads learned about leaders and coordinators."""
    memory: GroupMemory = field(default_factory=GroupMemory)
    mirrors: Sequence[tuple[GroupReading, NameFilter | None]] = ()
    """To be read as groups, each with the topics that count even before it has a position there."""


@dataclass(frozen=True)
class ReadPositions(Question["News"]):
    """Asked of a mirror's target."""

    mirror: str
    topic: str
    alias: str
    connector: str | None
    bookmark: "Bookmark | None"
    known_cluster_id: str | None
    known_brokers: Mapping[int, str]


@dataclass(frozen=True)
class DescribeTopics(Question[TopicFacts]):
    ids_of: Sequence[str]
    retention_of: Sequence[str]
    settings: Collection[str] = ()
    """The names of settings to give beside each retention."""


@dataclass(frozen=True)
class LookUpTimes(Question[LookUps]):
    """Queries that fail, miss the budget or are held back after a failure get no answer."""

    by_leader: Mapping[int, Sequence[TimeQuery]]
    budget: float
    untiered: Collection[str] = ()
    """The topics that are known to keep nothing in remote storage."""
    pauses: Pauses = field(default_factory=Pauses)


@dataclass(frozen=True)
class ReadTails(Question[TailAnswers]):
    by_leader: Mapping[int, Sequence[TailQuery]]
    brokers: Mapping[int, str]
    budget: float
    untiered: Collection[str]
    group: str
    """Any that may be described. A consumer looks for its group's coordinator, even if it never joins."""


@dataclass(frozen=True)
class ReadStableOffsets(Question[dict[str, dict[int, int]]]):
    """By topic and partition. What could not be read is left out."""

    by_leader: Mapping[int, Sequence[tuple[str, int]]]


@dataclass(frozen=True)
class TellTrouble(Question[list[Problem]]):
    """All that has failed so far in this session."""


@dataclass(frozen=True)
class ListGroups(Question[list[str]]):
    """The ids of the groups that the filters keep, as far as they can be had."""

    selection: Selection


@dataclass(frozen=True, slots=True)
class Greeting:
    """No brokers means that the cluster was not reached."""

    cluster_id: str | None = None
    brokers: Mapping[int, str] = field(default_factory=dict)
    errors: Sequence[ClientError] = ()


@dataclass(frozen=True)
class Greet(Question[Greeting]):
    """Connect, log in and ask for the brokers, knowing only these addresses."""

    servers: str


@dataclass(frozen=True, slots=True)
class Rights:
    """Names of ACL operations. What got no answer is None, or left out."""

    cluster: frozenset[str] | None
    topics: Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class AskRights(Question[Rights]):
    topics: Sequence[str]
