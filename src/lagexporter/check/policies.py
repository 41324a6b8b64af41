"""Which entry decides what for each group, and which entries do not do what they seem to say."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lagexporter.lag.policies import Policies, labels_from
from lagexporter.lag.rules import Rules
from lagexporter.settings import Settings
from lagexporter.settings.errors import CURLY_QUOTES
from lagexporter.settings.policies import Policy
from lagexporter.text import exact_duration

_OWNER = "team"
_ANY_NAMES = ("a", "Zq-7.x_w")
"""A pattern that matches both was not written for a name."""


class Decision(NamedTuple):
    value: str
    place: int
    """Of the entry that sets it."""


Decisions = dict[str, Decision]


class Audit:
    """Give it each cluster's groups with `add`, and then ask for the warnings."""

    def __init__(self, settings: Settings) -> None:
        self._policies = settings.policies
        self._entries = [policy.entry() for policy in settings.policies]
        self._file = settings.config.file.name if settings.config.file else "settings"
        self._groups = 0
        self._matched = Counter[int]()
        self._deciding: set[int] = set()
        self._late_without_objective: set[int] = set()
        self._labels: dict[str, set[str]] = {}

    def add(self, cluster: str, groups: Mapping[str, Sequence[str]], prefix: str = "") -> list[str]:
        """Takes each group's topics. Gives a line for each group, with no padding that another's could change."""
        policies = Policies(Rules(0, 0, 0, policies=self._entries), cluster).of(sorted(groups))
        lines = []
        for group, policy in policies.items():
            labels: Decisions = {}
            for at in reversed(policy.places):
                given = labels_from(self._entries[at], cluster, group)
                labels |= {f"labels.{name}": Decision(value, at) for name, value in given.items()}
            usual = self._values(policy.places_on(None))
            by_topic = {topic: self._values(policy.places_on(topic)) for topic in sorted(groups[group])}
            self._count(policy.places, labels, list(by_topic.values()) or [usual])
            self._labels[prefix + group] = {name for name, _ in policy.labels}
            parts = [
                self._shown(key, each) for key, each in (*sorted(labels.items()), *sorted(usual.items()))
            ]
            for topic, values in by_topic.items():
                parts += [
                    self._shown(key, each, topic) for key, each in sorted(values.items() - usual.items())
                ]
            lines.append("  ".join([prefix + group, *(parts or ["(the defaults)"])]))
        return lines

    def warnings(self, *, saw_all: bool) -> Iterator[str]:
        """Unless it `saw_all` groups, it says only what holds whatever other groups there are."""
        including = 0
        for at, policy in enumerate(self._policies):
            including = including if policy.origin.file else at
            within = including if policy.origin.file else None
            faults = [*self._as_written(at, within), *(self._on_groups(at, within) if saw_all else ())]
            yield from (f"{self._where(at)} {fault}" for fault in dict.fromkeys(faults))

    def unowned(self) -> list[str]:
        """Where no entry sets `team`, any label stands for an owner."""
        in_use = {name for policy in self._policies for name in policy.label_names}
        owners = {_OWNER} & in_use or in_use
        return [group for group, labels in self._labels.items() if owners and not owners & labels]

    def _values(self, places: Sequence[int]) -> Decisions:
        return {
            key: Decision(exact_duration(value) if isinstance(value, float) else str(value), at)
            for at in reversed(places)
            for key, value in self._entries[at].values.items()
        }

    def _count(self, places: Sequence[int], labels: Decisions, on_topics: list[Decisions]) -> None:
        self._groups += 1
        self._matched.update(places)
        for values in labels, *on_topics:
            self._deciding.update(each.place for each in values.values())
            if (alerts := values.get("alerts")) and alerts.value == "late" and "objective" not in values:
                self._late_without_objective.add(alerts.place)

    def _as_written(self, at: int, within: int | None) -> Iterator[str]:
        policy = self._policies[at]
        texts = {key: getattr(policy, key) for key in (*policy.patterns, "include")} | policy.labels
        for key in (key for key, text in texts.items() if text and text[0] in CURLY_QUOTES):
            yield f"has `{key}` in curly quotes, which count as part of it; use straight ones"
        if policy.include and not any(each.origin.file for each in self._policies[at + 1 : at + 2]):
            yield f"gets no entry from {policy.include}"
        if within is not None and (fixed := _keys(policy) & _keys(self._policies[within])):
            yield f"cannot change {', '.join(sorted(fixed))}, which {self._where(within)} sets"
        if policy.alerts == "none" and all(map(_matches_any_name, policy.patterns.values())):
            yield _mutes(policy)
        unproven = (
            policy.alerts == "late" and at not in self._deciding and not self._has_objective(at, within)
        )
        if unproven or at in self._late_without_objective:
            yield "has `alerts: late` and no objective, so only lost records alert"

    def _has_objective(self, at: int, within: int | None) -> bool:
        """From itself, from the entry that includes it, or from one that matches whatever it does."""
        files = None, self._policies[at].origin.file
        return any(
            other.objective and (place in (at, within) or (not other.patterns and other.origin.file in files))
            for place, other in enumerate(self._policies)
        )

    def _on_groups(self, at: int, within: int | None) -> Iterator[str]:
        policy, matched = self._policies[at], self._matched[at]
        in_reach = self._groups if within is None else self._matched[within]
        if policy.alerts == "none" and not (policy.topic or policy.cluster) and matched == in_reach > 1:
            yield _mutes(policy)
        if not matched:
            yield f"decides nothing: it matches no group{_reach(policy)}"
        elif at not in self._deciding and _keys(policy):
            unread = ", or its groups read no such topic" if policy.topic else ""
            yield f"decides nothing: earlier entries set all that it sets{unread}"

    def _shown(self, key: str, decision: Decision, topic: str | None = None) -> str:
        on = f"[{topic}]" if topic else ""
        return f"{key}{on}={decision.value} ({self._where(decision.place, key)})"

    def _where(self, at: int, key: str = "") -> str:
        origin = self._policies[at].origin
        return f"{origin.file or self._file}:{origin.line_of(key)}"


def _mutes(policy: Policy) -> str:
    stray = "; look for a stray |" if any("|" in each.pattern for each in policy.patterns.values()) else ""
    return f"mutes every group{_reach(policy)}, unless an earlier entry sets its `alerts`{stray}"


def _reach(policy: Policy) -> str:
    return " that its file covers" if policy.origin.file else ""


def _keys(policy: Policy) -> set[str]:
    return {*policy.entry().values, *(f"labels.{name}" for name in policy.label_names)}


def _matches_any_name(pattern: Any) -> bool:
    return all(map(pattern.search, _ANY_NAMES))
