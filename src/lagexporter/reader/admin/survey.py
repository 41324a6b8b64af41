"""The calls behind `lagexporter check`."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicCollection

from lagexporter.model.questions import Greeting, Rights
from lagexporter.reader.admin.calls import NEVER
from lagexporter.reader.admin.client import OFFSETS_TOPIC
from lagexporter.reader.admin.metadata import UnreachableError, list_topics
from lagexporter.reader.session import Session

_SLICE = 0.25
_FINAL_ERRORS = ("_AUTHENTICATION", "_SSL")


async def greet(session: Session, servers: str) -> Greeting:
    spare = await session.spare_client(servers)
    # A lone address that refuses us will not relent, so a first short try saves the rest of the wait.
    for patience in (session.timeout * _SLICE, session.timeout):
        try:
            metadata = await list_topics(spare, OFFSETS_TOPIC, patience)
        except UnreachableError:
            if "," not in servers and any(error.code in _FINAL_ERRORS for error in session.client_errors()):
                break
        else:
            return Greeting(metadata.cluster_id, metadata.brokers)
    return Greeting(errors=session.client_errors())


async def ask_rights(session: Session, topic_names: Sequence[str]) -> Rights:
    client = await session.client()
    admin = client.admin
    cluster = admin.describe_cluster(include_authorized_operations=True, request_timeout=NEVER)
    topics = {}
    if topic_names:
        names = TopicCollection(list(topic_names))
        topics = admin.describe_topics(names, include_authorized_operations=True, request_timeout=NEVER)
    await session.answer_from_any(client, [{None: cluster}, topics], session.timeout)
    # A topic that was described allows Describe at least. A broker before Kafka 2.3 tells nothing.
    told = {name: operations for name, future in topics.items() if (operations := _operations(future))}
    tells_rights = bool(told or _operations(cluster))
    return Rights(_operations(cluster) if tells_rights else None, told)


def _operations(description: Future[Any]) -> frozenset[str] | None:
    if not description.done() or description.exception():
        return None
    return frozenset(operation.name for operation in description.result().authorized_operations or ())
