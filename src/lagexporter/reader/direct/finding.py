"""Which groups a broker coordinates, and which broker coordinates a group."""

import asyncio
import struct
from collections.abc import Sequence
from typing import Any

from lagexporter.model.connection import join_address
from lagexporter.model.reading import MALFORMED, GroupReading, GroupType
from lagexporter.reader.direct.brokers import required
from lagexporter.reader.direct.codec import FIND_COORDINATOR, LIST_GROUPS, Schema, reason_of
from lagexporter.reader.direct.link import Broker
from lagexporter.reader.direct.wire import CallError, Wire
from lagexporter.reader.groups import state_named, take_protocol
from lagexporter.reader.trouble import Trouble

_NEWER_KINDS: dict[str, GroupType] = {"consumer": "consumer", "share": "share", "streams": "streams"}
_SEVERAL_KEYS = 4  # The version of FindCoordinator that came with Kafka 3.0.


async def list_groups(trouble: Trouble, wire: Wire) -> list[GroupReading]:
    try:
        response = await wire.ask(required(wire, LIST_GROUPS))
    except CallError as error:
        if error.reason != MALFORMED:
            raise
        return await _list_names_that_are_text(trouble, wire)
    if response.error_code:
        raise CallError(reason_of(response.error_code))
    return [_listed(found) for found in response.groups]


async def _list_names_that_are_text(trouble: Trouble, wire: Wire) -> list[GroupReading]:
    """kio refuses a whole list for one id that is not UTF-8. Apache Kafka mends such ids, and others may not."""
    error_code, names = await wire.ask(_NamesAsBytes(LIST_GROUPS, 0))
    if error_code:
        raise CallError(reason_of(error_code))
    groups = []
    for name in names:
        try:
            groups.append(GroupReading(name.decode()))
        except UnicodeDecodeError:
            trouble.note("list_groups", MALFORMED, f"group {name.decode(errors='backslashreplace')}")
    return groups


class _NamesAsBytes(Schema):
    def decode_response(self, frame: bytes) -> tuple[int, list[bytes]]:
        """Version 0: an error code, and for each group two strings, its id and its protocol type."""
        _correlation_id, error_code, count = struct.unpack_from(">ihi", frame)
        strings: list[bytes] = []
        at = struct.calcsize(">ihi")
        for _ in range(2 * count):
            (length,) = struct.unpack_from(">H", frame, at)
            strings += struct.unpack_from(f"{length}s", frame, at + 2)
            at += 2 + length
        return error_code, strings[::2]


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
    schema = required(wire, FIND_COORDINATOR)
    if schema.version >= _SEVERAL_KEYS:
        response = await wire.ask(schema, coordinator_keys=tuple(names))
        answers = {found.key: found for found in response.coordinators}
    else:
        responses = await asyncio.gather(*(wire.ask(schema, key=name) for name in names))
        answers = dict(zip(names, responses, strict=True))
    return {
        name: reason_of(found.error_code)
        if found.error_code
        else Broker(found.node_id, join_address(found.host, found.port))
        for name, found in answers.items()
    }
