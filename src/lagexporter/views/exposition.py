"""A snapshot in Prometheus's text format, rendered and compressed once per poll.

The text is written directly, since prometheus-client takes thirty times as long at this size.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import TypeVar

from lagexporter.lag.measure import assigned_part
from lagexporter.lag.offsets import owners
from lagexporter.lag.snapshot import Snapshot, TopicLag, TopicOffsets
from lagexporter.model.reading import TopicReading
from lagexporter.model.selection import NameFilter, Shard
from lagexporter.views import families
from lagexporter.views.deflate import Segment, compress

_Row = TypeVar("_Row", TopicLag, TopicOffsets)

_START = "\0"
"""Stands for the start of a line in a format. `escape` keeps it out of labels."""
_HEADERS = {
    name: compress([f"# HELP {name} {text}\n# TYPE {name} gauge\n"]) for name, text in families.HELP.items()
}


@dataclass(frozen=True, slots=True)
class Options:
    labels: Mapping[str, str] = field(default_factory=dict)
    shard: Shard = field(default_factory=Shard)
    show_all: bool = True
    partitions: bool = True
    detail_groups: str | None = None
    owners: bool = False


def render(snapshot: Snapshot, options: Options) -> dict[str, Segment]:
    """The samples of each family that has any."""
    if not snapshot.up:
        return {}
    segments = {name: compress(lines) for name, lines in _Lines(snapshot, options).by_family()}
    return {name: segment for name, segment in segments.items() if segment.length}


def join(clusters: Sequence[Mapping[str, Segment]]) -> list[Segment]:
    """Each family once, with the samples of all clusters under one header."""
    joined = []
    for name, header in _HEADERS.items():
        if samples := [cluster[name] for cluster in clusters if name in cluster]:
            joined += [header, *samples]
    return joined


def escape(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n").replace(_START, "\ufffd")


class _Lines:
    def __init__(self, snapshot: Snapshot, options: Options) -> None:
        self._reading, self._options = snapshot.reading, options
        self._labels = "".join(f',{name}="{escape(value)}"' for name, value in sorted(options.labels.items()))
        self._groups = [
            (f'consumergroup="{escape(group.name)}"', group)
            for group in snapshot.groups.values()
            if not group.reading.failure
        ]
        self._topic_labels = {name: f'topic="{escape(name)}"{self._labels}' for name in self._reading.topics}
        self._formats: dict[str, tuple[str, list[str]]] = {}
        chosen = NameFilter(options.detail_groups) if options.detail_groups else None
        self._detailed = {
            label
            for label, group in self._groups
            if options.partitions or (chosen and chosen.keeps(group.name))
        }

    def by_family(self) -> Iterator[tuple[str, Iterable[str]]]:
        if self._options.shard.index == 0:
            yield from self._brokers()
        yield from self._topics()
        yield from self._whole_groups()
        yield from self._group_topics()
        if self._options.owners:
            yield families.OWNER, self._owners()

    def _brokers(self) -> Iterator[tuple[str, Iterable[str]]]:
        brokers, labels = self._reading.brokers, self._labels
        yield (
            families.BROKERS,
            [f"{families.BROKERS}{f'{{{labels[1:]}}}' if labels else ''} {len(brokers)}\n"],
        )
        name = families.BROKER_INFO
        yield (
            name,
            (f'{name}{{address="{escape(at)}",id="{id_}"{labels}}} 1\n' for id_, at in brokers.items()),
        )

    def _topics(self) -> Iterator[tuple[str, Iterable[str]]]:
        logs = [log for name, log in self._reading.topics.items() if self._options.shard.owns(name)]
        name = families.TOPIC_PARTITIONS
        yield name, (f"{name}{{{self._topic_labels[log.name]}}} {len(log.leaders)}\n" for log in logs)
        for name, _, values in families.PER_PARTITION:
            # The groups that keep their detail need the log ends beside it, and may be another shard's.
            if self._options.partitions or (self._options.detail_groups and name == families.LOG_END):
                yield name, (self._partitions(f"{name}{{", log, values(log)) for log in logs)

    def _whole_groups(self) -> Iterator[tuple[str, Iterable[str]]]:
        name, labels = families.INFO, self._labels
        yield (
            name,
            (
                f'{name}{{{label},state="{group.reading.state}",type="{group.reading.type}"{labels}}} 1\n'
                for label, group in self._groups
            ),
        )
        for name, _, value in families.PER_GROUP:
            yield (
                name,
                (
                    f"{name}{{{label}{labels}}} {number}\n"
                    for label, group in self._groups
                    if (number := value(group)) is not None
                ),
            )

    def _group_topics(self) -> Iterator[tuple[str, Iterable[str]]]:
        rows = [(label, row) for label, group in self._groups for row in group.topics]
        shown = [(label, row.offsets) for label, row in rows]
        if not self._options.show_all:
            shown = [
                (label, assigned_part(g.reading, row.offsets))
                for label, g in self._groups
                for row in g.topics
            ]
        for name, _, values in families.PER_GROUP_PARTITION:
            yield (
                name,
                (
                    self._partitions(f"{name}{{{label},", row.log, values(row))
                    for label, row in shown
                    if label in self._detailed
                ),
            )
        yield from ((family.name, self._per_topic(family, shown)) for family in families.SUMS)
        yield from ((family.name, self._per_topic(family, rows)) for family in families.PER_GROUP_TOPIC)
        name, topics = families.STATUS, self._topic_labels
        yield (
            name,
            (f'{name}{{{label},status="{row.status}",{topics[row.log.name]}}} 1\n' for label, row in rows),
        )

    def _per_topic(
        self, family: families.Family[_Row, float | None], rows: Iterable[tuple[str, _Row]]
    ) -> Iterator[str]:
        name, _, value = family
        for label, row in rows:
            if (number := value(row)) is not None:
                yield f"{name}{{{label},{self._topic_labels[row.log.name]}}} {'+Inf' if number == inf else number}\n"

    def _partitions(self, start: str, log: TopicReading, values: Sequence[int | None]) -> str:
        """One format for all of a topic's lines is three times as quick as one for each."""
        if (formats := self._formats.get(log.name)) is None:
            topic = self._topic_labels[log.name].replace("%", "%%")
            lines = [f'{_START}partition="{p}",{topic}}} %d\n' for p in range(len(log.leaders))]
            formats = self._formats[log.name] = "".join(lines), lines
        whole, lines = formats
        if None in values:
            whole = "".join([line for line, value in zip(lines, values, strict=True) if value is not None])
            values = [value for value in values if value is not None]
        return (whole % tuple(values)).replace(_START, start)

    def _owners(self) -> Iterator[str]:
        for label, group in self._groups:
            for row in group.topics if label in self._detailed else ():
                for partition, member in sorted(owners(group.reading, row.log.name).items()):
                    yield (
                        f'{families.OWNER}{{client_id="{escape(member.client_id)}",{label},host="{escape(member.host)}",'
                        f'partition="{partition}",{self._topic_labels[row.log.name]}}} 1\n'
                    )
