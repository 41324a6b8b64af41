"""Topic ids and settings. Both are extras: what does not come in time is done without."""

from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import TopicCollection
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from lagexporter.model.reading import Retention, TopicFacts
from lagexporter.reader.admin.calls import NEVER, AdminCalls
from lagexporter.reader.trouble import LATE

_TIERING = ("remote.storage.enable", "confluent.tier.enable", "redpanda.remote.read")


def read_facts(client: AdminCalls, ids_of: Sequence[str], retention_of: Sequence[str]) -> TopicFacts:
    admin = client.admin
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in retention_of]
    ids = admin.describe_topics(TopicCollection(list(ids_of)), request_timeout=NEVER) if ids_of else {}
    configs = admin.describe_configs(resources, request_timeout=NEVER) if resources else {}
    patience = min(client.timeout, LATE + (len(ids) + len(configs)) / 1000)
    client.wait_while_heard([futures for futures in (ids, configs) if futures], patience)
    return TopicFacts(
        ids={name: str(f.result().topic_id) for name, f in ids.items() if f.done() and not f.exception()},
        retention={
            resource.name: None if future.exception() else _retention(future.result())
            for resource, future in configs.items()
            if future.done()
        },
    )


def _retention(config: Mapping[str, Any]) -> Retention | None:
    try:
        policy, millis = config["cleanup.policy"].value, int(config["retention.ms"].value)
    except (KeyError, TypeError, ValueError):
        return None
    return Retention(
        seconds=millis / 1000 if "delete" in policy and millis >= 0 else None,
        compacted="compact" in policy,
        tiered=any(str(config[key].value).lower() == "true" for key in _TIERING if key in config),
    )
