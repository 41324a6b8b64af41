"""The values behind --topic.config. Like retention, each topic's are read once a minute."""

from collections.abc import Callable, Mapping

from lagexporter.model.questions import DescribeTopics
from lagexporter.model.reading import Reading, TopicFacts
from lagexporter.model.selection import Shard

_LIFETIME = 60.0
_BATCH = 250  # An answer holds every setting of its topics.


class TopicSettings:
    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._cluster_id: str | None = None
        self._known: dict[str, tuple[float, Mapping[str, str]]] = {}

    def of(
        self, reading: Reading, shard: Shard, ask: Callable[[DescribeTopics], TopicFacts]
    ) -> dict[str, Mapping[str, str]]:
        """By topic. One whose settings are denied has none, and one that got no answer is left out."""
        now, ours = reading.ends_read[1], list(filter(shard.owns, reading.topics))
        known = self._known if reading.cluster_id == self._cluster_id else {}
        known = {name: known[name] for name in ours if name in known and known[name][0] > now - _LIFETIME}
        due = [name for name in ours if name not in known]
        for at in range(0, len(due), _BATCH):
            facts = ask(DescribeTopics((), due[at : at + _BATCH], self.names))
            known |= {name: (now, facts.settings.get(name, {})) for name in facts.retention}
            if not facts.retention:  # Timeouts must not add up.
                break
        self._cluster_id, self._known = reading.cluster_id, known
        return {name: values for name, (_, values) in known.items()}
