"""What the JSON routes answer. Their fields are part of the contract; null means unknown."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from http import HTTPStatus
from math import inf
from typing import NamedTuple

from lagexporter.lag.parts import on_topic
from lagexporter.lag.snapshot import GroupLag, Snapshot
from lagexporter.model.selection import Selection, Shard
from lagexporter.views.documents import Document, group_document, poll_document
from lagexporter.views.published import Published
from lagexporter.views.ranking import Ranking, Search, context_of, encode

_ITEMS_PER_SLICE = 200


class Answer(NamedTuple):
    """A JSON object whose last field may be a long list. Its items are encoded one by one, and may be shared."""

    status: HTTPStatus
    fields: Document
    last_field: str | None = None
    items: Sequence[bytes] = ()

    def slices(self) -> Iterator[bytes]:
        if self.last_field is None:
            yield encode(self.fields) + b"\n"
            return
        yield encode(self.fields | {self.last_field: []}).removesuffix(b"]}")
        for first in range(0, len(self.items), _ITEMS_PER_SLICE):
            yield (b"," if first else b"") + b",".join(self.items[first : first + _ITEMS_PER_SLICE])
        yield b"]}\n"


class Part(NamedTuple):
    """Which of a group's partitions to answer with."""

    page: slice
    by_attention: bool


class Answers:
    """Not thread-safe, and too slow for the event loop."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._rankings: dict[int, Ranking] = {}

    def groups(self, published: Published, search: Search, page: slice) -> Answer:
        poll, snapshot = self.poll(published), published.snapshot
        if snapshot is None or not snapshot.up:
            return _cannot_tell(poll)  # An empty list would say that nothing lags.
        ranking = self._ranking(published, snapshot)
        found = ranking.find(search)
        fields = {
            "group_count": len(snapshot.groups),
            "statuses": ranking.statuses,
            "label_values": ranking.label_values,
            "topic_names": ranking.topic_names,
            "matching": len(found.entries),
            "matching_late": sum(entry.late for entry in found.entries),
            "matching_unused": sum(entry.unused for entry in found.entries),
            "matching_statuses": found.statuses,
        }
        return Answer(HTTPStatus.OK, poll | fields, "groups", [entry.json() for entry in found.entries[page]])

    def group(
        self, published: Published, selection: Selection, name: str, topic: str | None, part: Part
    ) -> Answer:
        poll, snapshot = self.poll(published), published.snapshot
        if snapshot is None or name not in snapshot.groups:
            absence = self._left_out(selection, name)
            if absence is None and not (snapshot and snapshot.complete):
                return _cannot_tell(poll)
            absence = absence or "there is no such group, or the exporter may not describe it"
            return Answer(HTTPStatus.NOT_FOUND, poll | {"error": absence})
        group = snapshot.groups[name]
        if topic is None:
            return _about(poll, group, part)
        if narrowed := on_topic(group, topic):
            return _about(poll, narrowed, part)
        return _without_topic(poll, selection, group, topic)

    def poll(self, published: Published) -> Document:
        return poll_document(published.cluster, published.snapshot) | {"shard": asdict(self._shard)}

    def _ranking(self, published: Published, snapshot: Snapshot) -> Ranking:
        key = id(published)
        if key not in self._rankings:
            self._rankings[key] = Ranking(snapshot.groups.values(), snapshot.time)
            # It goes with its poll, or one visit would keep that poll in memory until the next visit.
            weakref.finalize(published, self._rankings.pop, key)
        return self._rankings[key]

    def _left_out(self, selection: Selection, name: str) -> str | None:
        if not selection.groups.keeps(name):
            return "this group is left out by --group.filter or --group.exclude"
        if self._shard.owns(name):
            return None
        owner = next(i for i in range(self._shard.count) if Shard(i, self._shard.count).owns(name))
        return f"this group belongs to shard {owner}, and this is shard {self._shard.index}"


def _about(poll: Document, group: GroupLag, part: Part) -> Answer:
    document, page = group_document(group), part.page
    partitions = document.pop("partitions")
    if part.by_attention:
        _sort_by_attention(partitions, document["topics"])
    document |= context_of(group) | {
        "member_lags": _furthest_behind(document["member_lags"], page),
        "unavailable_topics": dict(group.unavailable_topics),
        "partition_count": None if group.reading.failure else len(partitions),
    }
    return Answer(HTTPStatus.OK, poll | document, "partitions", [encode(row) for row in partitions[page]])


def _sort_by_attention(partitions: list[Document], topics: list[Document]) -> None:
    """First those that a cause names, that are ahead or that could not be read. Then the largest backlog."""
    blamed = {topic["topic"]: (topic["evidence"] or {}).get("partitions", ()) for topic in topics}

    def is_suspect(row: Document) -> bool:
        if row["backlog"] is None or row["partition"] in blamed[row["topic"]]:
            return True
        return row["log_end_offset"] is not None and (row["current_offset"] or 0) > row["log_end_offset"]

    partitions.sort(key=lambda row: (not is_suspect(row), -(row["backlog"] or 0)))


def _furthest_behind(members: list[Document] | None, page: slice) -> list[Document] | None:
    """As many as a page holds: an autoscaler that asks for no partitions does not want thousands of members."""
    if members is None:
        return None
    ordered = sorted(
        members, key=lambda member: inf if member["lag"] is None else member["lag"], reverse=True
    )
    return ordered if page.stop is None else ordered[: page.stop - page.start]


def _without_topic(poll: Document, selection: Selection, group: GroupLag, topic: str) -> Answer:
    """Never a 200, which an autoscaler could take for no lag."""
    if not selection.topics.keeps(topic):
        absence = "this topic is left out by --topic.filter or --topic.exclude"
    elif group.reading.assignment_failure or group.reading.hides_topics:
        doubt = "cannot tell: the group has no commit on this topic, and its assignments are unknown"
        return Answer(HTTPStatus.SERVICE_UNAVAILABLE, poll | {"error": doubt})
    elif not poll["complete"]:
        return _cannot_tell(poll)
    else:
        absence = (
            "the group has no commit and no assignment on this topic, or the exporter may not describe it"
        )
    return Answer(HTTPStatus.NOT_FOUND, poll | {"error": absence})


def _cannot_tell(poll: Document) -> Answer:
    return Answer(HTTPStatus.SERVICE_UNAVAILABLE, poll | {"error": f"cannot tell: {poll['problem']}"})
