"""The questions that `lagexporter check` asks of the worker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lagexporter.kafka.connection import ClientError

if TYPE_CHECKING:
    from lagexporter.kafka.client import Client

_SLICE = 0.25
_FINAL_ERRORS = ("_AUTHENTICATION", "_SSL")


@dataclass(frozen=True, slots=True)
class Greeting:
    """No brokers means that the cluster was not reached."""

    cluster_id: str | None = None
    brokers: Mapping[int, tuple[str, int]] = field(default_factory=dict)
    errors: Sequence[ClientError] = ()


@dataclass(frozen=True, slots=True)
class Greet:
    """Connect, log in and ask for the brokers, knowing only these addresses."""

    servers: str

    def answer(self, client: Client) -> Greeting:
        from confluent_kafka import KafkaException

        admin = client.open_admin(self.servers)
        # A lone address that refuses us will not relent, so a first short try saves the rest of the wait.
        for timeout in (client.timeout * _SLICE, client.timeout):
            client.alive()
            try:
                metadata = admin.list_topics("__consumer_offsets", timeout=timeout)
            except KafkaException:
                if "," not in self.servers and any(error.code in _FINAL_ERRORS for error in client.errors()):
                    break
            else:
                brokers = {id_: (str(each.host), each.port) for id_, each in sorted(metadata.brokers.items())}
                return Greeting(metadata.cluster_id, brokers)
        return Greeting(errors=client.errors())


@dataclass(frozen=True, slots=True)
class Rights:
    """Names of ACL operations. What got no answer is None, or left out."""

    cluster: frozenset[str] | None
    topics: Mapping[str, frozenset[str]]


@dataclass(frozen=True, slots=True)
class AskRights:
    topics: Sequence[str]

    def answer(self, client: Client) -> Rights:
        from concurrent.futures import wait

        from confluent_kafka import TopicCollection

        from lagexporter.kafka.client import NEVER

        admin = client.admin
        cluster = admin.describe_cluster(include_authorized_operations=True, request_timeout=NEVER)
        topics = {}
        if self.topics:
            names = TopicCollection(list(self.topics))
            topics = admin.describe_topics(names, include_authorized_operations=True, request_timeout=NEVER)
        done = wait([cluster, *topics.values()], client.timeout).done
        told = {
            future: frozenset(operation.name for operation in future.result().authorized_operations or ())
            for future in done
            if not future.exception()
        }
        return Rights(told.get(cluster), {name: told[each] for name, each in topics.items() if each in told})
