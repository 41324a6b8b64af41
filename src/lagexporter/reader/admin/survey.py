"""The calls behind `lagexporter check`."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicCollection

from lagexporter.model.questions import Greeting, Rights
from lagexporter.reader.admin.calls import NEVER, AdminCalls
from lagexporter.reader.admin.catalog import OFFSETS_TOPIC
from lagexporter.reader.admin.metadata import UnreachableError, list_topics

_SLICE = 0.25
_FINAL_ERRORS = ("_AUTHENTICATION", "_SSL")


def greet(client: AdminCalls, servers: str) -> Greeting:
    spare = client.spare(servers)
    # A lone address that refuses us will not relent, so a first short try saves the rest of the wait.
    for patience in (client.timeout * _SLICE, client.timeout):
        try:
            metadata = list_topics(client, spare, OFFSETS_TOPIC, patience)
        except UnreachableError:
            if "," not in servers and any(error.code in _FINAL_ERRORS for error in client.errors()):
                break
        else:
            return Greeting(metadata.cluster_id, metadata.brokers)
    return Greeting(errors=client.errors())


def ask_rights(client: AdminCalls, topic_names: Sequence[str]) -> Rights:
    admin = client.admin
    cluster = admin.describe_cluster(include_authorized_operations=True, request_timeout=NEVER)
    topics = {}
    if topic_names:
        names = TopicCollection(list(topic_names))
        topics = admin.describe_topics(names, include_authorized_operations=True, request_timeout=NEVER)
    client.wait_while_heard([{None: cluster}, topics] if topics else [{None: cluster}], client.timeout)
    # A topic that was described allows Describe at least. A broker before Kafka 2.3 tells nothing.
    told = {name: operations for name, future in topics.items() if (operations := _operations(future))}
    tells_rights = bool(told or _operations(cluster))
    return Rights(_operations(cluster) if tells_rights else None, told)


def _operations(description: Future[Any]) -> frozenset[str] | None:
    if not description.done() or description.exception():
        return None
    return frozenset(operation.name for operation in description.result().authorized_operations or ())
