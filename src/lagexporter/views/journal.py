"""The journal's changes as JSON documents. Their fields are part of the contract."""

from collections.abc import Collection, Mapping
from http import HTTPStatus
from typing import NamedTuple

from lagexporter.lag.journal import Change, with_ends
from lagexporter.lag.snapshot import Labels
from lagexporter.views.answers import Answer
from lagexporter.views.documents import Document
from lagexporter.views.published import Published
from lagexporter.views.ranking import encode

_USUAL_LIMIT = 1000


class Wanted(NamedTuple):
    group: str | None
    topic: str | None
    labels: Mapping[str, Collection[str]]
    since: float


def changes_answer(poll: Document, published: Published, wanted: Wanted, page: slice) -> Answer:
    """Also while Kafka is down: what has happened stays true."""
    groups = published.snapshot.groups if published.snapshot else {}
    found: list[tuple[Change, float | None, Labels]] = []
    for name in (
        sorted(published.changes) if wanted.group is None else published.changes.keys() & {wanted.group}
    ):
        changes = published.changes[name]
        labels = groups[name].labels if name in groups else changes[-1].labels
        if all(dict(labels).get(label, "") in values for label, values in wanted.labels.items()):
            found += [
                (change, end, labels)
                for change, end in with_ends(changes)
                if change.time >= wanted.since and wanted.topic in (None, change.topic)
            ]
    found.sort(key=lambda each: -each[0].time)
    shown = found[page.start : page.start + _USUAL_LIMIT if page.stop is None else page.stop]
    items = [encode(_document(*each)) for each in shown]
    return Answer(HTTPStatus.OK, poll | {"matching": len(found)}, "changes", items)


def facts_of(change: Change) -> Document:
    return {
        "group": change.group,
        "topic": change.topic,
        "status": change.status and change.status.value,
        "cause": change.cause and change.cause.value,
        "late": change.late,
        "loss": change.loss,
        "lag": change.lag,
        "lag_seconds": None if change.age is None else round(change.age, 3),
    }


def _document(change: Change, end: float | None, labels: Labels) -> Document:
    times = {"timestamp": round(change.time, 3), "until": None if end is None else round(end, 3)}
    return times | facts_of(change) | {"trouble": change.trouble, "labels": dict(labels)}
