"""What the policies say of each group. For each key and each label, the first matching entry that sets it wins."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Labels
from lagexporter.model.policies import Matcher, captured, matcher_for

_MOST_CACHED = 10_000


class GroupPolicy:
    """Shared by the groups that match the same entries and get the same labels."""

    def __init__(self, defaults: Rules, places: Sequence[int], labels: Labels, topics: Matcher) -> None:
        self.labels = labels
        self._defaults, self._places, self._topics = defaults, set(places), topics
        by_topic = any(defaults.policies[at].topic for at in places)
        self._for_all = None if by_topic else _applied(defaults, places)
        self._by_topic: dict[str, Rules] = {}

    def rules(self, topic: str) -> Rules:
        if self._for_all is not None:
            return self._for_all
        if topic not in self._by_topic:
            if len(self._by_topic) > _MOST_CACHED:
                self._by_topic.clear()
            matching = [at for at in self._topics.matching(topic) if at in self._places]
            self._by_topic[topic] = _applied(self._defaults, matching)
        return self._by_topic[topic]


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
        self._here = frozenset(matcher_for(tuple(e.cluster for e in defaults.policies)).matching(cluster))
        self._groups = matcher_for(tuple(entry.group for entry in defaults.policies))
        self._topics = matcher_for(tuple(entry.topic for entry in defaults.policies))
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
        for entry in (self.defaults.policies[at] for at in reversed(places)):
            labels |= (
                captured(entry.cluster, self._cluster) | captured(entry.group, group) | dict(entry.labels)
            )
        policy = GroupPolicy(self.defaults, places, tuple(sorted(labels.items())), self._topics)
        return self._shared.setdefault((places, policy.labels), policy)
