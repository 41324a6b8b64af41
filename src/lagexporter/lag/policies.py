"""What the policies say of each group. For each key and each label, the first matching entry that sets it wins."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Labels
from lagexporter.model.policies import Entry, Matchers, captured

_MOST_CACHED = 10_000


class GroupPolicy:
    """Shared by the groups that match the same entries and get the same labels."""

    def __init__(self, defaults: Rules, places: Sequence[int], labels: Labels, topics: Matchers) -> None:
        self.labels, self.places = labels, places
        self._defaults, self._topics = defaults, topics
        by_topic = any(defaults.policies[at].topic for at in places)
        self._for_all = None if by_topic else _applied(defaults, places)
        self._by_topic: dict[str, Rules] = {}

    def rules(self, topic: str) -> Rules:
        if self._for_all is not None:
            return self._for_all
        if topic not in self._by_topic:
            if len(self._by_topic) > _MOST_CACHED:
                self._by_topic.clear()
            self._by_topic[topic] = _applied(self._defaults, self.places_on(topic))
        return self._by_topic[topic]

    def places_on(self, topic: str | None) -> list[int]:
        """The entries that count on a topic. For None, those that count on every topic."""
        return sorted(set(self.places).intersection(self._topics.matching(topic)))


def labels_from(entry: Entry, cluster: str, group: str) -> dict[str, str]:
    return captured(entry.cluster, cluster) | captured(entry.group, group) | dict(entry.labels)


def _applied(defaults: Rules, places: Sequence[int]) -> Rules:
    values = {key: value for at in reversed(places) for key, value in defaults.policies[at].values.items()}
    if defaults.for_waits:
        values.pop("tolerance", None)
    elif "tolerance" in values:
        values["tolerates_records"] = True
    return replace(defaults, **values)


class Policies:
    """One cluster's. A group is matched once, when it is first seen."""

    def __init__(self, defaults: Rules, cluster: str) -> None:
        self.defaults, self._cluster = defaults, cluster
        self._here = frozenset(Matchers(defaults.policies, "cluster").matching(cluster))
        self._groups = Matchers(defaults.policies, "group")
        self._topics = Matchers(defaults.policies, "topic")
        self._known: dict[str, GroupPolicy] = {}
        self._shared: WeakValueDictionary[object, GroupPolicy] = WeakValueDictionary()

    def of(self, groups: Iterable[str]) -> dict[str, GroupPolicy]:
        """All other groups are forgotten."""
        known = self._known
        self._known = {name: known.get(name) or self._match(name) for name in groups}
        return self._known

    def _match(self, group: str) -> GroupPolicy:
        places = tuple(at for at in self._groups.matching(group) if at in self._here)
        labels: dict[str, str] = {}
        for at in reversed(places):
            labels |= labels_from(self.defaults.policies[at], self._cluster, group)
        policy = GroupPolicy(self.defaults, places, tuple(sorted(labels.items())), self._topics)
        return self._shared.setdefault((places, policy.labels), policy)
