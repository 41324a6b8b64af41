"""The log ends that a wait has seen: which are its goals, and which are too low to believe."""

from collections.abc import Iterable, Mapping

from lagexporter.model.reading import TopicReading

_Place = tuple[str, int]

_REALLY_SHRUNK = 10.0
"""Seconds for which an end must stay low. A deposed leader gives its old answers for much less."""

# Kafka Streams names the topics between its stages after the application, whose name is also its group's.
_BETWEEN_STAGES = ("-repartition", "-subscription-registration-topic", "-subscription-response-topic")


def stage_topics(group: str, topics: Iterable[str]) -> list[str]:
    """The topics that a Streams application writes for itself to read."""
    return [name for name in topics if name.startswith(f"{group}-") and name.endswith(_BETWEEN_STAGES)]


class Goals:
    def __init__(self) -> None:
        self._goals: dict[_Place, int] = {}
        self._highest: dict[_Place, int] = {}
        self._low_since: dict[_Place, float] = {}

    def see(self, logs: Mapping[str, TopicReading], read_began: float, read_ended: float) -> None:
        """A partition first seen later has a later end, which is stricter."""
        for name, log in logs.items():
            for partition, end in enumerate(log.high_watermarks):
                place = name, partition
                if end < 0:
                    continue
                if end < self._highest.get(place, 0):
                    if read_began - self._low_since.setdefault(place, read_ended) < _REALLY_SHRUNK:
                        continue
                    self._goals[place] = min(end, self._goals[place])
                self._low_since.pop(place, None)
                self._highest[place] = end
                self._goals.setdefault(place, end)

    def take_again(self, topics: Iterable[str]) -> None:
        names = set(topics)
        self._goals |= {place: end for place, end in self._highest.items() if place[0] in names}

    def goal(self, topic: str, partition: int) -> int:
        return self._goals[topic, partition]

    def in_doubt(self, topic: str, partition: int) -> bool:
        return (topic, partition) in self._low_since
