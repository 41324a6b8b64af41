"""What the policies say of each group. For each key and each label, the first matching entry that sets it wins."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Labels
from lagexporter.model.policies import Entry, Matcher, captured

_MOST_CACHED = 10_000


class GroupPolicy:
    """Shared by the groups that match the same entries and get the same labels."""

    def __init__(self, defaults: Rules, entries: Sequence[Entry], labels: Labels) -> None:
        self.labels = labels
        self._defaults, self._entries = defaults, entries
        self._topics = Matcher([e.topic for e in entries]) if any(e.topic for e in entries) else None
        self._for_all = _applied(defaults, entries)
        self._by_topic: dict[str, Rules] = {}

    def rules(self, topic: str) -> Rules:
        if self._topics is None:
            return self._for_all
        if topic not in self._by_topic:
            if len(self._by_topic) > _MOST_CACHED:
                self._by_topic.clear()
            matching = [self._entries[at] for at in self._topics.matching(topic)]
            self._by_topic[topic] = _applied(self._defaults, matching)
        return self._by_topic[topic]


def _applied(defaults: Rules, entries: Sequence[Entry]) -> Rules:
    values = {key: value for entry in reversed(entries) for key, value in entry.values.items()}
    if defaults.for_waits:
        values.pop("tolerance", None)
    elif "tolerance" in values:
        values["tolerates_records"] = True
    return replace(defaults, **values)


class Policies:
    """One cluster's. A group is matched once, when it is first seen."""

    def __init__(self, defaults: Rules, cluster: str) -> None:
        self.defaults, self._cluster = defaults, cluster
        here = Matcher([entry.cluster for entry in defaults.policies]).matching(cluster)
        self._entries = [defaults.policies[at] for at in here]
        self._groups = Matcher([entry.group for entry in self._entries])
        self._known: dict[str, GroupPolicy] = {}
        self._shared = lru_cache(_MOST_CACHED)(self._make)

    def of(self, groups: Iterable[str]) -> dict[str, GroupPolicy]:
        """All other groups are forgotten."""
        known = self._known
        self._known = {name: known.get(name) or self._match(name) for name in groups}
        return self._known

    def _match(self, group: str) -> GroupPolicy:
        places = self._groups.matching(group)
        labels: dict[str, str] = {}
        for entry in (self._entries[at] for at in reversed(places)):
            labels |= (
                captured(entry.cluster, self._cluster) | captured(entry.group, group) | dict(entry.labels)
            )
        return self._shared(tuple(places), tuple(sorted(labels.items())))

    def _make(self, places: tuple[int, ...], labels: Labels) -> GroupPolicy:
        return GroupPolicy(self.defaults, [self._entries[at] for at in places], labels)
