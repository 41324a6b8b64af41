"""Topic ids, rights and settings. All are extras: what does not come in time is done without."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from confluent_kafka import TopicCollection
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from lagexporter.model.reading import DENIED, TIMED_OUT, Retention, TopicFacts
from lagexporter.reader.admin.calls import NEVER, Futures, reason_of
from lagexporter.reader.admin.metadata import topic_id
from lagexporter.reader.session import Session
from lagexporter.reader.silence import LATE

_TIERING = ("remote.storage.enable", "confluent.tier.enable", "redpanda.remote.read")


async def read_facts(
    session: Session, ids_of: Sequence[str], retention_of: Sequence[str], settings: Collection[str]
) -> TopicFacts:
    """Rights come first, so that no request is sent that would be denied."""
    ids, rights = await _ids_and_rights(session, ids_of, retention_of)
    # A broker before Kafka 2.3 tells no rights at all.
    allowed = [name for name, may in rights.items() if not may or "DESCRIBE_CONFIGS" in may]
    denied = dict.fromkeys(rights.keys() - set(allowed))
    configs = await _configs(session, allowed)
    return TopicFacts(
        ids=ids,
        retention=denied | {name: _retention(config or {}) for name, config in configs.items()},
        may_read={name: "READ" in may for name, may in rights.items()},
        settings={name: _values(config, settings) for name, config in configs.items() if config and settings},
    )


async def _ids_and_rights(
    session: Session, ids_of: Sequence[str], rights_of: Sequence[str]
) -> tuple[dict[str, str], dict[str, set[str]]]:
    """The descriptions take a kilobyte for each partition, and are gone before the settings come."""
    names, admin = TopicCollection(sorted({*ids_of, *rights_of})), (await session.client()).admin
    asked = admin.describe_topics(names, include_authorized_operations=bool(rights_of), request_timeout=NEVER)
    described = {name: found for name, found in (await _answers(session, asked)).items() if found}
    ids = {name: id_ for name, found in described.items() if (id_ := topic_id(found))}
    return ids, {name: _operations(described[name]) for name in rights_of if name in described}


async def _configs(session: Session, names: Sequence[str]) -> dict[str, Any]:
    if not names:
        return {}
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    futures = (await session.client()).admin.describe_configs(resources, request_timeout=NEVER)
    return await _answers(session, {resource.name: future for resource, future in futures.items()})


def _values(config: Mapping[str, Any], names: Collection[str]) -> dict[str, str]:
    entries = [config[name] for name in names if name in config]
    return {entry.name: entry.value for entry in entries if entry.value and not entry.is_sensitive}


async def _answers(session: Session, futures: Futures) -> dict[str, Any]:
    """By topic. None for a denial. Any other failure is noted and left out, so that it is asked again."""
    patience = min(session.timeout, LATE + len(futures) / 1000)
    await session.answer_from_any(await session.client(), [futures], patience)
    answers = {}
    for name, future in futures.items():
        if not future.done():
            session.note("topic_facts", TIMED_OUT, f"topic {name}")
        elif not (error := future.exception()):
            answers[name] = future.result()
        elif (reason := reason_of(error)) == DENIED:
            answers[name] = None
        else:
            session.note("topic_facts", reason, f"topic {name}")
    return answers


def _operations(description: Any) -> set[str]:
    return {operation.name for operation in description.authorized_operations or ()}


def _retention(config: Mapping[str, Any]) -> Retention | None:
    try:
        policy, millis = config["cleanup.policy"].value, int(config["retention.ms"].value)
    except (KeyError, TypeError, ValueError):
        return None
    return Retention(
        seconds=millis / 1000 if "delete" in policy and millis >= 0 else None,
        compacted="compact" in policy,
        tiered=any(str(config[key].value).lower() == "true" for key in _TIERING if key in config),
        by_size="delete" in policy and int(getattr(config.get("retention.bytes"), "value", None) or -1) >= 0,
    )
