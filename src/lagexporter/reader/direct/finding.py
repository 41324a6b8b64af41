"""Which groups a broker coordinates, and which broker coordinates a group."""

import asyncio
from collections.abc import Sequence
from typing import Any

from lagexporter.model.connection import join_address
from lagexporter.model.reading import GroupReading, GroupType
from lagexporter.reader.direct.codec import FIND_COORDINATOR, LIST_GROUPS, reason_of
from lagexporter.reader.direct.stream import CallError
from lagexporter.reader.direct.wire import Broker, Wire
from lagexporter.reader.groups import state_named, take_protocol

_NEWER_KINDS: dict[str, GroupType] = {"consumer": "consumer", "share": "share", "streams": "streams"}
_SEVERAL_KEYS = 4  # The version of FindCoordinator that came with Kafka 3.0.


async def list_groups(wire: Wire) -> list[GroupReading]:
    response = await wire.ask(wire.required(LIST_GROUPS))
    if response.error_code:
        raise CallError(reason_of(response.error_code))
    return [_listed(found) for found in response.groups or ()]


def _listed(found: Any) -> GroupReading:
    """Kafka lists the state since 2.6, and the type since 3.8."""
    group = GroupReading(found.group_id, state=state_named(getattr(found, "group_state", "")))
    kind = getattr(found, "group_type", "").lower()
    if kind in ("classic", ""):
        take_protocol(group, found.protocol_type)
    else:
        group.type = _NEWER_KINDS.get(kind, "unknown")
    if group.state == "Empty":
        group.members = ()
    return group


async def find_coordinators(names: Sequence[str], wire: Wire) -> dict[str, Broker | str]:
    """For each group its coordinator, or the reason why there is none."""
    schema = wire.required(FIND_COORDINATOR)
    if schema.version >= _SEVERAL_KEYS:
        response = await wire.ask(schema, coordinator_keys=tuple(names))
        answers = {found.key: found for found in response.coordinators or ()}
    else:
        responses = await asyncio.gather(*(wire.ask(schema, key=name) for name in names))
        answers = dict(zip(names, responses, strict=True))
    located = {name: Broker(at.node_id, join_address(at.host, at.port)) for name, at in answers.items()}
    return located | {name: reason_of(at.error_code) for name, at in answers.items() if at.error_code}
