"""A new reading beside the history: whether to believe it, and what to ask before it is remembered."""

from operator import lt

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import total_beyond_end
from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model.reading import TopicFacts

_RETENTION_LIFETIME = 60.0


class Comparison:
    """Changes nothing."""

    def __init__(self, measured: Measured, topics: dict[str, TopicHistory], cluster_id: str | None) -> None:
        self.measured = measured
        self.same_cluster = cluster_id == measured.reading.cluster_id
        self._topics = topics
        logs = {name: log for name, log in measured.reading.topics.items() if name in topics}
        self._narrower = {name for name, log in logs.items() if len(log.ends) < len(topics[name].starts)}
        self._shrunk = self._narrower | {name for name, log in logs.items() if topics[name].shrunk(log)}
        self.ahead = {name: {g for g in rows if _is_ahead(rows[g])} for name, rows in measured.rows.items()}
        """By topic, the groups that have a commit beyond an end."""

    def is_doubtful(self) -> bool:
        """Whether a log has shrunk, or a commit has newly passed its end.

        Either is rare, and is also what a thawed broker shows in the moment before it learns that it was deposed.
        """
        newly_ahead = (groups - self._known(name).ahead for name, groups in self.ahead.items() if groups)
        return bool(self._shrunk) or any(newly_ahead)

    def ids_due(self) -> list[str]:
        """An id tells a topic from its replacement. That matters only once a group stands in what earlier polls saw."""
        names = sorted(self.measured.rows)
        return [n for n in names if self._known(n).id is None or n in self._shrunk or self._looks_back(n)]

    def _looks_back(self, name: str) -> bool:
        last_ends, groups = self._known(name).high_watermarks.tolist(), self.measured.groups
        return any(
            any(map(lt, row.commits.tolist(), last_ends)) and name in groups[group].reading.commits
            for group, row in self.measured.rows[name].items()
        )

    def retentions_due(self) -> list[str]:
        expired = self.measured.time - _RETENTION_LIFETIME
        return [name for name in sorted(self.measured.rows) if self._known(name).retention_read < expired]

    def relies_on_proofs(self) -> bool:
        """Offsets that were cleared on a topic may hold records on its replacement."""
        return any(self._known(name).clearing for name in self.measured.rows)

    def continued(self, facts: TopicFacts) -> dict[str, TopicHistory]:
        """The histories that still hold: neither their topic nor the cluster has been replaced."""
        if not self.same_cluster:
            return {}
        return {name: topic for name, topic in self._topics.items() if not self._replaced(name, facts)}

    def _replaced(self, name: str, facts: TopicFacts) -> bool:
        """Without an id, a log that has shrunk is the only sign."""
        known_id = self._topics[name].id
        if name in self._narrower or known_id is None:
            return name in self._shrunk
        return facts.ids.get(name, known_id) != known_id

    def _known(self, name: str) -> TopicHistory:
        return self._topics.get(name) or TopicHistory()


def _is_ahead(row: TopicOffsets) -> bool:
    """`ahead` is None beside an unreadable partition, and then the others must be looked at."""
    return row.ahead != 0 and total_beyond_end(row.commits, row.log.high_watermarks) > 0
