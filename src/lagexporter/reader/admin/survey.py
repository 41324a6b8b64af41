"""The calls behind `lagexporter check`."""

from collections.abc import Sequence
from concurrent.futures import wait

from confluent_kafka import KafkaException, TopicCollection

from lagexporter.model.questions import Greeting, Rights
from lagexporter.reader.admin.client import NEVER, AdminCalls

_SLICE = 0.25
_FINAL_ERRORS = ("_AUTHENTICATION", "_SSL")


def greet(client: AdminCalls, servers: str) -> Greeting:
    admin = client.open_admin(servers)
    # A lone address that refuses us will not relent, so a first short try saves the rest of the wait.
    for timeout in (client.timeout * _SLICE, client.timeout):
        client.alive()
        try:
            metadata = admin.list_topics("__consumer_offsets", timeout=timeout)
        except KafkaException:
            if "," not in servers and any(error.code in _FINAL_ERRORS for error in client.errors()):
                break
        else:
            brokers = {id_: (str(each.host), each.port) for id_, each in sorted(metadata.brokers.items())}
            return Greeting(metadata.cluster_id, brokers)
    return Greeting(errors=client.errors())


def ask_rights(client: AdminCalls, topic_names: Sequence[str]) -> Rights:
    admin = client.admin
    cluster = admin.describe_cluster(include_authorized_operations=True, request_timeout=NEVER)
    topics = {}
    if topic_names:
        names = TopicCollection(list(topic_names))
        topics = admin.describe_topics(names, include_authorized_operations=True, request_timeout=NEVER)
    done = wait([cluster, *topics.values()], client.timeout).done
    told = {
        future: frozenset(operation.name for operation in future.result().authorized_operations or ())
        for future in done
        if not future.exception()
    }
    return Rights(told.get(cluster), {name: told[each] for name, each in topics.items() if each in told})
