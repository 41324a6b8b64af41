"""A new reading beside the history: whether to believe it, and what to ask before it is remembered."""

from collections.abc import Mapping
from operator import lt

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import total_beyond_end
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.reading import Offsets, TopicFacts

_RETENTION_LIFETIME = 60.0


class Comparison:
    """Changes nothing."""

    def __init__(
        self, measured: Measured, topics: Mapping[str, TopicHistory], cluster_id: str | None
    ) -> None:
        self.measured = measured
        self.same_cluster = cluster_id == measured.reading.cluster_id
        self._topics = topics
        self._shrunk = {
            name
            for name, log in measured.reading.topics.items()
            if name in topics and _has_shrunk(topics[name].high_watermarks, log.high_watermarks)
        }

    def is_doubtful(self) -> bool:
        """Whether a log has shrunk, or a commit has newly passed its end.

        Either is rare, and is also what a thawed broker shows in the moment before it learns that it was deposed.
        """
        return bool(self._shrunk) or any(map(self._newly_ahead, self.measured.rows))

    def _newly_ahead(self, name: str) -> bool:
        topic = self._known(name)
        for group, row in self.measured.rows[name].items():
            # `ahead` is None beside an unreadable partition, and then the others must be looked at.
            if row.ahead != 0 and total_beyond_end(row.commits, row.log.high_watermarks):
                last = topic.groups.get(group)
                if last is None or not total_beyond_end(last.commits, topic.high_watermarks):
                    return True
        return False

    def ids_due(self) -> list[str]:
        """An id tells a topic from its replacement. That matters only once a group stands in what earlier polls saw."""
        return [
            name
            for name in sorted(self.measured.rows)
            if self._known(name).id is None or self._looks_back(name)
        ]

    def _looks_back(self, name: str) -> bool:
        last_ends, groups = self._known(name).high_watermarks.tolist(), self.measured.groups
        return any(
            any(map(lt, row.commits.tolist(), last_ends)) and name in groups[group].reading.commits
            for group, row in self.measured.rows[name].items()
        )

    def retentions_due(self) -> list[str]:
        now = self.measured.time
        return [
            name
            for name in sorted(self.measured.rows)
            if now - self._known(name).retention_read > _RETENTION_LIFETIME
        ]

    def continued(self, facts: TopicFacts) -> dict[str, TopicHistory]:
        """The histories that still hold: neither their topic nor the cluster has been replaced."""
        if not self.same_cluster:
            return {}
        return {
            name: topic
            for name, topic in self._topics.items()
            if name not in self._shrunk and topic.id in (None, facts.ids.get(name, topic.id))
        }

    def _known(self, name: str) -> TopicHistory:
        return self._topics.get(name) or TopicHistory()


def _has_shrunk(last_ends: Offsets, ends: Offsets) -> bool:
    return len(ends) < len(last_ends) or total_beyond_end(last_ends, ends) > 0
