"""The oldest of several unread records, and between which times it was written."""

from bisect import bisect_right
from collections.abc import Sequence
from math import inf

from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.snapshot import Age

LEFT_OUT = -1


def age_between(earliest: float, latest: float, now: float) -> Age:
    least = max(now - latest, 0.0)
    return Age(least, max(now - earliest, least))


class OldestRecord:
    __slots__ = ("earliest", "enough", "firsts", "latest", "topic")

    def __init__(self, topic: str, firsts: Sequence[int], enough: float = inf) -> None:
        self.topic = topic
        self.firsts = firsts
        """The first unread offset of each partition, or LEFT_OUT."""
        self.enough = enough
        """An age that is known to exceed this is not narrowed."""
        self.earliest, self.latest = -inf, inf

    def locate(self, timelines: Sequence[Timeline]) -> None:
        earliest = latest = inf
        for timeline, first in zip(timelines, self.firsts, strict=True):
            if first >= 0:
                above = bisect_right(timeline.offsets, first)
                if (time := timeline.before[above]) < latest:
                    latest = time
                if (time := timeline.after[above - 1]) < earliest:
                    earliest = time
        self.earliest, self.latest = earliest, latest

    def age(self, now: float) -> Age:
        return age_between(self.earliest, self.latest, now)

    def is_loose(self, now: float, resolution: float) -> bool:
        return now - self.latest < self.enough and is_loose(self.earliest, self.latest, now, resolution)
