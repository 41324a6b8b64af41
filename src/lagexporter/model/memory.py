"""What a read needs to know of earlier ones. It goes to the worker with the question, and back with the answer."""

from dataclasses import dataclass, field

_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 600.0
_BROKERS_PATIENCE = 30.0  # Kafka's default for remote.list.offsets.request.timeout.ms

Started = frozenset[tuple[str, int]]
"""The topic ids and partitions on which a share group was seen to have a start offset."""


@dataclass(slots=True)
class GroupMemory:
    answered_by: dict[str, int] = field(default_factory=dict)
    """Each group's coordinator when it was last read. A new one may give the commit before the last."""
    share_starts: dict[str, Started] = field(default_factory=dict)
    """A start offset that goes missing is the only sign of a failed share coordinator."""


@dataclass(slots=True)
class Pauses:
    """What look-ups by time leave alone for now. Times are monotonic, which is the same in every process."""

    topics: dict[str, tuple[float, float]] = field(default_factory=dict)
    """When each pause ends, and how long it is."""
    brokers: dict[int, float] = field(default_factory=dict)

    def holds(self, topic: str, now: float) -> bool:
        return now < self.topics.get(topic, (now, 0))[0]

    def failed(self, topic: str, now: float) -> None:
        """The topic is left alone, for twice as long each time."""
        if not self.holds(topic, now):
            until, length = self.topics.get(topic, (0.0, 0.0))
            length = (
                min(2 * length, _LONGEST_PAUSE) if length and now < until + _LONGEST_PAUSE else _FIRST_PAUSE
            )
            self.topics[topic] = now + length, length

    def spares(self, broker: int, now: float) -> bool:
        return now < self.brokers.get(broker, now)

    def lost(self, broker: int, sent: float) -> None:
        """It gets no look-up that may be remote, until it too will have given up those that went unanswered."""
        self.brokers[broker] = sent + _BROKERS_PATIENCE

    def joined(self, other: "Pauses", now: float) -> "Pauses":
        """The later end of each pause, without the topics that have long been quiet."""
        topics = sorted([*self.topics.items(), *other.topics.items()])
        return Pauses(
            {topic: pause for topic, pause in topics if now < pause[0] + _LONGEST_PAUSE},
            dict(sorted([*self.brokers.items(), *other.brokers.items()])),
        )
