"""The state and members of a batch of groups. Each kind of group has a call of its own."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from lagexporter.model.reading import DENIED, GroupReading, GroupType, Member
from lagexporter.reader.direct import codec
from lagexporter.reader.direct.wire import UNSUPPORTED, Wire
from lagexporter.reader.groups import by_topic, state_named, take_as_memberless, take_classic

# A broker whose feature is off offers the call, and then says that it is unsupported.
_NOT_OF_THIS_KIND = ("group_id_not_found", UNSUPPORTED)
_TOPIC_DENIED = 29
_NO_RIGHTS = {"include_authorized_operations": False}


def _classic(group: GroupReading, found: Any) -> None:
    members = ((m.member_id, m.client_id, m.client_host, m.member_assignment) for m in found.members or ())
    take_classic(group, found.protocol_type, members)


def _assigned(group: GroupReading, found: Any) -> None:
    """KIP-848 and share groups."""
    group.members = tuple(
        _member(each, by_topic((t.topic_name, t.partitions) for t in each.assignment.topic_partitions or ()))
        for each in found.members or ()
    )


def _streams(group: GroupReading, found: Any) -> None:
    """Members own tasks. An active task reads its partition of each of its subtopology's inputs."""
    inputs = {}
    for part in (found.topology and found.topology.subtopologies) or ():
        repartitioned = (topic.name for topic in part.repartition_source_topics or ())
        inputs[part.subtopology_id] = [*(part.source_topics or ()), *repartitioned]
    members = []
    for each in found.members or ():
        tasks = each.assignment.active_tasks or ()
        group.ownership_known &= all(task.subtopology_id in inputs for task in tasks)
        owned = ((topic, task.partitions) for task in tasks for topic in inputs.get(task.subtopology_id, ()))
        members.append(_member(each, by_topic(owned)))
    group.members = tuple(members)


def _member(found: Any, assignment: Mapping[str, Sequence[int]]) -> Member:
    return Member(found.member_id, found.client_id, found.client_host, assignment)


_KINDS: dict[GroupType, tuple[codec.Api, Callable[[GroupReading, Any], None]]] = {
    "classic": (codec.DESCRIBE_GROUPS, _classic),
    "consumer": (codec.CONSUMER_GROUP_DESCRIBE, _assigned),
    "share": (codec.SHARE_GROUP_DESCRIBE, _assigned),
    "streams": (codec.STREAMS_GROUP_DESCRIBE, _streams),
}
"""The call that describes each kind, and what takes the members from its answer."""


class Describing:
    """Asks for each group under the kind that it is expected to be, and under all others if that is wrong."""

    def __init__(self, groups: Sequence[GroupReading], expected: Mapping[str, GroupType]) -> None:
        self._left = {group.name: group for group in groups}
        self._expected = expected
        self._foreign: set[str] = set()
        """Groups that exist, although DescribeGroups calls them Dead."""

    async def run(self, wire: Wire) -> None:
        first = {name: self._likely_kinds(group) for name, group in self._left.items()}
        await self._ask(wire, first)
        await self._ask(wire, {name: _KINDS.keys() - first[name] for name in self._left})

    def settle_the_dead(self) -> None:
        """Call once the commits are in."""
        for group in self._left.values():
            if group.commits and group.name not in self._foreign and group.type not in ("streams", "share"):
                take_as_memberless(group)

    def _likely_kinds(self, group: GroupReading) -> Collection[GroupType]:
        kind = self._expected.get(group.name, "unknown") if group.type == "unknown" else group.type
        return _KINDS if kind == "unknown" else ["classic" if kind == "simple" else kind]

    async def _ask(self, wire: Wire, kinds: Mapping[str, Collection[GroupType]]) -> None:
        names = {kind: tuple(name for name in kinds if kind in kinds[name]) for kind in _KINDS}
        await asyncio.gather(*(self._ask_as(wire, kind, names[kind]) for kind in _KINDS))

    async def _ask_as(self, wire: Wire, kind: GroupType, names: tuple[str, ...]) -> None:
        api, _ = _KINDS[kind]
        if names and (schema := wire.schema(api)):
            response = await wire.ask(schema, groups=names, group_ids=names, **_NO_RIGHTS)
            for found in response.groups or ():
                if (group := self._left.get(found.group_id)) and self._take(group, kind, found):
                    del self._left[group.name]

    def _take(self, group: GroupReading, kind: GroupType, found: Any) -> bool:
        """Whether this answer settles the group."""
        if found.error_code == _TOPIC_DENIED:
            group.type, group.hides_topics = kind, True
        elif found.error_code:
            reason = codec.reason_of(found.error_code)
            if reason in _NOT_OF_THIS_KIND:
                # Only the message tells a group of another kind from none.
                if "is not a classic group" in (getattr(found, "error_message", None) or ""):
                    self._foreign.add(group.name)
                return False
            group.members_failure = None if reason == DENIED else reason
        elif found.group_state == "Dead":
            return False
        else:
            group.type, group.state = kind, state_named(found.group_state)
            group.epoch = getattr(found, "group_epoch", None)
            _, take_members = _KINDS[kind]
            take_members(group, found)
        return True
