"""What the parent can ask of the worker.

A question is pickled, and `answer` runs in the child. It imports its reader there, so that librdkafka is never
loaded into the process that asks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from lagexporter.kafka.reading import Reading, TailAnswer, TailQuery, TimeAnswer, TimeQuery, TopicFacts
from lagexporter.kafka.selection import Selection

if TYPE_CHECKING:
    from lagexporter.kafka.client import Client

Answer_co = TypeVar("Answer_co", covariant=True)


class Question(Protocol[Answer_co]):
    def answer(self, client: Client) -> Answer_co: ...


@dataclass(frozen=True, slots=True)
class Validate:
    """Raises RejectedConfigError if librdkafka refuses the properties. Contacts nobody."""

    def answer(self, client: Client) -> None:
        client.open_admin(servers="")


@dataclass(frozen=True, slots=True)
class Read:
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

    def answer(self, client: Client) -> Reading:
        from lagexporter.kafka.reader import read

        return read(client, self)


@dataclass(frozen=True, slots=True)
class DescribeTopics:
    ids_of: Sequence[str]
    retention_of: Sequence[str]

    def answer(self, client: Client) -> TopicFacts:
        from lagexporter.kafka.topic_facts import describe_topics

        return describe_topics(client, self.ids_of, self.retention_of)


@dataclass(frozen=True, slots=True)
class LookUpTimes:
    """Queries that fail, or miss the budget, are left out of the answer."""

    by_leader: Mapping[int, Sequence[TimeQuery]]
    budget: float

    def answer(self, client: Client) -> list[TimeAnswer]:
        from lagexporter.kafka.log_offsets import look_up_times

        return look_up_times(client, self.by_leader, self.budget)


@dataclass(frozen=True, slots=True)
class ReadTails:
    """The answers that came within the budget, and why any others were refused."""

    queries: Sequence[TailQuery]
    budget: float

    def answer(self, client: Client) -> tuple[list[TailAnswer], set[str]]:
        from lagexporter.kafka.tails import read_tails

        return read_tails(client, self.queries, self.budget)


@dataclass(frozen=True, slots=True)
class ListGroups:
    """The ids of the groups that the filters keep, as far as they can be had."""

    selection: Selection

    def answer(self, client: Client) -> list[str]:
        from lagexporter.kafka.listing import Listing

        return sorted(filter(self.selection.groups.keeps, Listing(client).groups()))
