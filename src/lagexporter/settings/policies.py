"""The `policies:` list of the settings file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import re2
from pydantic import Field, PrivateAttr, ValidationError, model_validator

from lagexporter.model.policies import Entry, Matcher, matcher_for
from lagexporter.settings.cluster import OWN_LABELS
from lagexporter.settings.errors import SettingsError, curly_hint, key_only, quoted, reason_of, suggestion
from lagexporter.settings.fields import AnyCase, Pattern, Period, Section, Text, compiled
from lagexporter.settings.line_ends import without_line_end

_MATCHED = ("group", "topic", "cluster")
_MOST_INSTRUCTIONS, _MOST_INCLUDED_INSTRUCTIONS = 600_000, 100_000
_TAKEN_LABELS = OWN_LABELS | {"alerts", "cause", "kafka_cluster"}
_ALERTS_LABELS = {
    "alertname",
    "alertstate",
    "instance",
    "job",
    "namespace",
    "node",
    "pod",
    "severity",
    "shard",
}


@dataclass(slots=True)
class Origin:
    """Where an entry was written. An entry that has only moved within its file has not changed."""

    file: str | None = None
    """None for the settings file itself."""
    where: str = field(default="", compare=False)
    lines: Mapping[str, int] = field(default_factory=dict, compare=False)
    matchers: Sequence[Matcher] = field(default=(), compare=False)
    """Those of its whole file, which stay compiled for as long as something holds them."""

    def line_of(self, key: str) -> int:
        """A label that has no line of its own comes from a pattern. No key gives the entry's first line."""
        pattern = self.lines.get("group") or self.lines.get("cluster") if key else None
        return self.lines.get(key) or pattern or next(iter(self.lines.values()), 0)


class Policy(Section):
    group: Pattern | None = None
    topic: Pattern | None = None
    cluster: Pattern | None = None
    labels: dict[Text, Text] = Field(default_factory=dict)
    objective: Period | None = None
    window: Period | None = None
    tolerance: int | None = Field(None, ge=0, lt=2**63)
    detail: Annotated[Literal["partition", "topic"] | None, AnyCase] = None
    alerts: Annotated[Literal["all", "late", "none"] | None, AnyCase] = None
    include: Text | None = None
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def patterns(self) -> dict[str, Any]:
        return {key: compiled(pattern) for key in _MATCHED if (pattern := getattr(self, key))}

    @property
    def label_names(self) -> list[str]:
        return [*self.labels, *(name for pattern in self.patterns.values() for name in pattern.groupindex)]

    @model_validator(mode="after")
    def _labels(self) -> Self:
        names = self.label_names
        if names and self.topic is not None:
            raise ValueError("labels belong to a whole group, so an entry with `topic` can set none")
        for name in names:
            if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{quoted(name)} is not a Prometheus label name")
            if name in _TAKEN_LABELS:
                raise ValueError(f"the label {quoted(name)} clashes with one of the exporter's own")
            if name in _ALERTS_LABELS:
                raise ValueError(f"the label {quoted(name)} clashes with one that the alerts depend on")
            if names.count(name) > 1:
                raise ValueError(f"the label {quoted(name)} is set twice")
        if empty := [name for name, value in self.labels.items() if not value]:
            raise ValueError(f"the label {quoted(empty[0])} is empty, and Prometheus drops an empty label")
        if not (names or self.include or self.entry().values):
            raise ValueError("sets nothing; give it labels, objective, window, tolerance, detail or alerts")
        if self.include == "" or "**" in (self.include or ""):
            raise ValueError("`include` must be a path or a glob, with one * for each level of folders")
        return self

    def entry(self) -> Entry:
        values = self.model_dump(exclude={*_MATCHED, "labels", "include"}, exclude_none=True)
        return Entry(self.group, self.topic, self.cluster, self.labels, values, self.origin.file)


def read_policies(listed: object, where: str, file: str | None = None) -> list[Policy]:
    """`file` names an included file, which has a smaller limit of its own."""
    if not isinstance(listed, list | None):
        raise SettingsError(f"{where}policies: must be a list whose entries look like `- group: REGEX`")
    limit = _MOST_INCLUDED_INSTRUCTIONS if file else _MOST_INSTRUCTIONS
    policies, sizes = [], Counter[str]()
    matchers: list[Matcher] = []
    for at, entry in enumerate(listed or ()):
        lines = _lines(entry)
        line = f"line {next(iter(lines.values()))}, " if file and lines else ""
        origin = Origin(file, f"{where}{line}policies[{at}]", lines, matchers)
        policies.append(policy := _read_entry(entry, origin))
        # Counted as they are read, since compiling all of them could take minutes.
        for key, pattern in policy.patterns.items():
            # RE2 leaves a leading literal out of its count, and aliases can repeat a long one.
            sizes[key] += max(pattern.programsize, len(pattern.pattern) if file else 0)
            if sizes[key] > limit:
                raise SettingsError(
                    f"{origin.where}.{key}: the patterns up to here pass the limit of "
                    f"{limit:,} RE2 instructions; write + in place of a count such as {{1,64}}"
                )
    for key in _MATCHED:
        try:
            matchers.append(matcher_for(tuple(getattr(policy, key) for policy in policies)))
        except re2.error:
            raise SettingsError(f"{where}policies: the `{key}` patterns are too large together") from None
    return policies


def refuse_clashes(policies: Sequence[Policy], cluster_labels: Collection[str]) -> None:
    for policy in policies if cluster_labels else ():
        for name in policy.label_names:
            if name in cluster_labels:
                raise SettingsError(
                    f"{policy.origin.where}: the label {quoted(name)} clashes with --kafka.labels"
                )


def _read_entry(entry: object, origin: Origin) -> Policy:
    if not isinstance(entry, Mapping):
        raise SettingsError(f"{origin.where}: must have keys, as in `- group: REGEX`")
    fields = _tidied(entry.items(), origin.where)
    try:
        policy = Policy.model_validate(fields)
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        key = f".{error['loc'][0]}" if error["loc"] else ""
        hint = curly_hint(fields.get(key[1:], fields))
        raise SettingsError(f"{origin.where}{key}: {reason_of(error['msg'])}{hint}") from None
    policy._origin = origin
    return policy


def _lines(entry: object) -> dict[str, int]:
    """By key, with `labels.NAME` for each label. Only what was read from YAML has any."""
    lines: dict[str, int] = {}
    for key, line in getattr(entry, "lines", {}).items():
        name = str(key).strip().lower()
        labels = getattr(entry.get(key), "lines", {}) if isinstance(entry, Mapping) else {}
        lines |= {name: line} | {f"{name}.{label}": below for label, below in labels.items()}
    return lines


def known_items(
    items: Iterable[tuple[Any, Any]], known: Collection[str], where: str
) -> Iterator[tuple[str, Any]]:
    """Keys may be in any letter case, and a value may be a YAML block, which ends with a line break."""
    seen = set()
    for written, value in items:
        key = str(written).strip().lower()
        if key not in known:
            hint = curly_hint(key) or suggestion(key, known)
            raise SettingsError(f"{where}.{key_only(key)}: no such key{hint}")
        if key in seen:
            raise SettingsError(f"{where}.{key}: given twice")
        seen.add(key)
        yield key, _one_line(value)


def _tidied(items: Iterable[tuple[Any, Any]], where: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in known_items(items, Policy.model_fields, where):
        if key in _MATCHED and not value:
            raise SettingsError(f"{where}.{key}: is empty; leave it out to match every {key}")
        if key == "labels" and isinstance(value, Mapping | None):
            fields[key] = {name: _one_line(text) or "" for name, text in (value or {}).items()}
        else:
            fields[key] = value
    return fields


def _one_line(value: object) -> object:
    return without_line_end(value) if isinstance(value, str) else value
