"""A snapshot in Prometheus's text format, rendered and compressed once per poll.

The text is written directly, since prometheus-client takes thirty times as long at this size.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import TypeVar

from lagexporter.lag.measure import assigned_part
from lagexporter.lag.offsets import sole_owners
from lagexporter.lag.snapshot import GroupLag, Labels, Snapshot, TopicLag, TopicOffsets
from lagexporter.model.reading import TopicReading
from lagexporter.model.selection import NameFilter, Shard
from lagexporter.views import families
from lagexporter.views.deflate import Segment, compress

_Subject = TypeVar("_Subject")
_Families = Iterator[tuple[str, Iterable[bytes]]]

_LINES_AT_ONCE = 500
_MOST_STUCK = 3
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_HEADERS = {
    name: compress([f"# HELP {name} {text}\n# TYPE {name} {families.kind_of(name)}\n".encode()])
    for name, text in families.HELP.items()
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
    """All else stays, even a NUL, which Prometheus takes: a stand-in could give two groups one series."""
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


@lru_cache(maxsize=4096)
def _label_text(labels: Labels) -> str:
    return "".join(f',{name}="{escape(value)}"' for name, value in labels)


class _Lines:
    """Label text is made once for each group and topic, and shared by all families."""

    def __init__(self, snapshot: Snapshot, options: Options) -> None:
        self._reading, self._options = snapshot.reading, options
        self._settings = snapshot.topic_settings
        self._labels = _label_text(tuple(sorted(options.labels.items())))
        self._groups = [
            (f'consumergroup="{escape(name)}"{_label_text(group.labels)}', group)
            for name, group in snapshot.groups.items()
            if not group.reading.failure
        ]
        self._topic_labels = {name: f'topic="{escape(name)}"{self._labels}' for name in self._reading.topics}
        self._formats: dict[str, list[bytes]] = {}
        self._chosen = NameFilter(options.detail_groups) if options.detail_groups else None
        policies = snapshot.rules.policies if snapshot.rules else ()
        self._some_detail = self._chosen or any(
            entry.values.get("detail") == "partition" for entry in policies
        )

    def _is_detailed(self, group: GroupLag, row: TopicLag) -> bool:
        if row.rules.detail:
            return row.rules.detail == "partition"
        return self._options.partitions or (self._chosen is not None and self._chosen.keeps(group.name))

    def by_family(self) -> _Families:
        if self._options.shard.index == 0:
            yield from self._brokers()
        yield from self._topics()
        yield from self._topic_settings()
        yield from self._whole_groups()
        yield from self._group_topics()
        yield families.STUCK_OFFSET, map(str.encode, self._stuck_offsets())
        if self._options.owners:
            yield families.OWNER, map(str.encode, self._owners())

    def _brokers(self) -> _Families:
        brokers, labels = self._reading.brokers, self._labels
        name = families.BROKERS
        yield name, [f"{name}{f'{{{labels[1:]}}}' if labels else ''} {len(brokers)}\n".encode()]
        name = families.BROKER_INFO
        lines = (f'{name}{{address="{escape(at)}",id="{id_}"{labels}}} 1\n' for id_, at in brokers.items())
        yield name, map(str.encode, lines)

    def _topics(self) -> _Families:
        logs = [log for name, log in self._reading.topics.items() if self._options.shard.owns(name)]
        name = families.TOPIC_PARTITIONS
        lines = (f"{name}{{{self._topic_labels[log.name]}}} {len(log.leaders)}\n" for log in logs)
        yield name, map(str.encode, lines)
        for name, _, values in families.PER_PARTITION:
            # The groups that keep their detail need the log ends beside it, and may be another shard's.
            if self._options.partitions or (self._some_detail and name == families.LOG_END):
                start = f"{name}{{".encode()
                yield name, (self._partitions(start, log, values(log)) for log in logs)

    def _topic_settings(self) -> _Families:
        labels, numbers, others = self._labels_beside("config", "value"), [], []
        for topic, settings in self._settings.items():
            for name, value in settings.items():
                start = f'{{config="{escape(name)}",topic="{escape(topic)}"{labels}'
                if _NUMBER.fullmatch(value):
                    numbers.append(f"{families.TOPIC_CONFIG}{start}}} {value}\n")
                else:
                    others.append(f'{families.TOPIC_CONFIG_INFO}{start},value="{escape(value)}"}} 1\n')
        yield families.TOPIC_CONFIG, map(str.encode, numbers)
        yield families.TOPIC_CONFIG_INFO, map(str.encode, others)

    def _whole_groups(self) -> _Families:
        name = families.INFO
        lines = (
            f'{name}{{{label},state="{group.reading.state}",type="{group.reading.type}"{self._labels}}} 1\n'
            for label, group in self._groups
        )
        yield name, map(str.encode, lines)
        labels = [f"{{{label}{self._labels}}} ".encode() for label, _ in self._groups]
        groups = [group for _, group in self._groups]
        yield from _one_line_each(families.PER_GROUP, labels, groups)

    def _group_topics(self) -> _Families:
        rows = [row for _, group in self._groups for row in group.topics]
        group_labels = [label for label, group in self._groups for _ in group.topics]
        topic_labels = [self._topic_labels[row.offsets.log.name] for row in rows]
        if self._options.show_all:
            shown = [row.offsets for row in rows]
        else:
            shown = [
                assigned_part(group.reading, row.offsets) for _, group in self._groups for row in group.topics
            ]
        detailed = [self._is_detailed(group, row) for _, group in self._groups for row in group.topics]
        yield from self._group_partitions(itertools.compress(zip(group_labels, shown, strict=True), detailed))

        labels = [
            f"{{{group},{topic}}} ".encode() for group, topic in zip(group_labels, topic_labels, strict=True)
        ]
        yield from _one_line_each(families.SUMS, labels, shown)
        yield from _one_line_each(families.PER_GROUP_TOPIC, labels, rows)

        name = families.STATUS
        each = zip(group_labels, rows, topic_labels, strict=True)
        lines = (f'{name}{{{group},status="{row.status!s}",{topic}}} 1\n' for group, row, topic in each)
        yield name, map(str.encode, lines)

        causes = [row.cause.name if row.cause else None for row in rows]
        yield families.CAUSE, self._with_label(families.CAUSE, "cause", causes, labels)
        limits = [None if row.rules.alerts == "all" else row.rules.alerts for row in rows]
        yield families.ALERTS, self._with_label(families.ALERTS, "alerts", limits, labels)

    def _labels_beside(self, *taken: str) -> str:
        """--kafka.labels may hold a label that a family has too. It then gives way as it would in Prometheus."""
        labels = sorted(self._options.labels.items())
        return _label_text(
            tuple((f"exported_{name}" if name in taken else name, text) for name, text in labels)
        )

    def _with_label(
        self, family: str, label: str, values: Sequence[str | None], labels: Sequence[bytes]
    ) -> Iterator[bytes]:
        ours, moved = self._labels.encode(), self._labels_beside(label).encode()
        for value, text in itertools.compress(zip(values, labels, strict=True), values):
            yield f'{family}{{{label}="{value}",'.encode() + text[1 : -len(ours) - 2] + moved + b"} 1\n"

    def _group_partitions(self, rows: Iterable[tuple[str, TopicOffsets]]) -> _Families:
        detailed = [(_literal(f"{{{label},"), row) for label, row in rows]
        for name, _, values in families.PER_GROUP_PARTITION:
            start = name.encode()
            yield name, (self._partitions(start + label, row.log, values(row)) for label, row in detailed)

    def _partitions(self, start: bytes, log: TopicReading, values: Sequence[int | None]) -> bytes:
        """One format for all of a topic's lines is several times as quick as one for each."""
        formats = self._formats.get(log.name) or self._make_formats(log)
        try:
            return start.join(formats) % tuple(values)
        except TypeError:  # Some are None. Looking for that first would slow down all the others.
            known = [value is not None for value in values]
            lines = start.join(itertools.compress(formats, [True, *known]))
            return lines % tuple(itertools.compress(values, known))

    def _make_formats(self, log: TopicReading) -> list[bytes]:
        """The ends of a topic's lines. An empty one comes first, so that `join` puts the start before each."""
        ending = _literal(self._topic_labels[log.name]) + b"} %d\n"
        formats = [
            b"",
            *[b'partition="%d",%b' % (partition, ending) for partition in range(len(log.leaders))],
        ]
        self._formats[log.name] = formats
        return formats

    def _stuck_offsets(self) -> Iterator[str]:
        """At any level of detail, since an alert's text quotes them."""
        for label, group in self._groups:
            for row in group.topics:
                if not (row.cause and "offsets" in (seen := row.cause.evidence)):
                    continue
                owners = sole_owners(group.reading, row.log.name)
                for partition, offset in zip(seen["partitions"][:_MOST_STUCK], seen["offsets"], strict=False):
                    owner = owners.get(partition)
                    client_id, host = (owner.client_id, owner.host) if owner else ("", "")
                    yield (
                        f'{families.STUCK_OFFSET}{{client_id="{escape(client_id)}",{label},host="{escape(host)}",'
                        f'partition="{partition}",{self._topic_labels[row.log.name]}}} {offset}\n'
                    )

    def _owners(self) -> Iterator[str]:
        for label, group in self._groups:
            for row in (row for row in group.topics if self._is_detailed(group, row)):
                # Members of a share group have partitions in common, and may have the same labels.
                owned = {
                    (partition, member.client_id, member.host)
                    for member in group.reading.members or ()
                    for partition in member.assignment.get(row.log.name, ())
                }
                for partition, client_id, host in sorted(owned):
                    yield (
                        f'{families.OWNER}{{client_id="{escape(client_id)}",{label},host="{escape(host)}",'
                        f'partition="{partition}",{self._topic_labels[row.log.name]}}} 1\n'
                    )


def _one_line_each(
    some: Iterable[families.Family[_Subject, float | None]],
    labels: Sequence[bytes],
    subjects: Sequence[_Subject],
) -> _Families:
    for name, _, value in some:
        yield name, _samples(name.encode(), labels, list(map(value, subjects)))


def _samples(name: bytes, labels: Sequence[bytes], values: Sequence[float | None]) -> Iterator[bytes]:
    """Most values are zero, or are shared by many groups, so each is written out only once."""
    texts = {value: _number(value) for value in set(values) if value is not None}
    for at in range(0, len(values) if texts else 0, _LINES_AT_ONCE):
        each = zip(labels[at : at + _LINES_AT_ONCE], values[at : at + _LINES_AT_ONCE], strict=True)
        yield name.join([b"", *[label + texts[value] for label, value in each if value is not None]])


def _number(value: float) -> bytes:
    """With the end of its line. Seconds are given to the millisecond."""
    return b"+Inf\n" if value == inf else b"%a\n" % round(value, 3)


def _literal(text: str) -> bytes:
    """As part of a format."""
    return text.replace("%", "%%").encode()
