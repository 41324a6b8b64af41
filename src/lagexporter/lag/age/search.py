"""The age of a backlog, and the look-ups that would narrow it."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from math import inf

from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.snapshot import Age
from lagexporter.model.reading import TimeAnswer, TimeQuery

_MOST_QUERIES_A_ROUND = 5000


class Backlog:
    """The first unread offsets of some partitions of a topic, and between which times the oldest was written."""

    __slots__ = ("enough", "firsts", "oldest", "timelines", "topic", "youngest")

    def __init__(
        self, topic: str, timelines: Sequence[Timeline], firsts: Sequence[int], enough: float = inf
    ) -> None:
        """A negative entry of `firsts` leaves a partition out. An age known to exceed `enough` is not narrowed."""
        self.topic, self.timelines, self.firsts, self.enough = topic, timelines, firsts, enough
        self.oldest = self.youngest = inf
        self.measure()

    def measure(self) -> None:
        oldest = youngest = inf
        for timeline, first in zip(self.timelines, self.firsts, strict=True):
            if first >= 0:
                above = bisect_right(timeline.offsets, first)
                if (time := timeline.before[above]) < youngest:
                    youngest = time
                if (time := timeline.after[above - 1]) < oldest:
                    oldest = time
        self.oldest, self.youngest = oldest, youngest

    def age(self, now: float) -> Age:
        least = max(now - self.youngest, 0.0)
        return Age(least, max(now - self.oldest, least))

    def is_loose(self, now: float, resolution: float) -> bool:
        return now - self.youngest < self.enough and is_loose(self.oldest, self.youngest, now, resolution)


class Search:
    """Rounds of look-ups, for as long as the caller has time. What they teach stays in the timelines."""

    def __init__(self, now: float, resolution: float, compacted: Collection[str]) -> None:
        self._now, self._resolution, self._compacted = now, resolution, compacted
        self._loose: list[Backlog] = []
        self._asked: dict[TimeQuery, tuple[Timeline, int]] = {}
        self._unanswered: set[tuple[str, int]] = set()

    def add(self, backlog: Backlog) -> Backlog:
        if backlog.is_loose(self._now, self._resolution):
            self._loose.append(backlog)
        else:
            backlog.firsts = ()  # Settled: 100,000 of these would otherwise wait for the search.
        return backlog

    def queries(self) -> list[TimeQuery]:
        """At most one for each bracket, and those of the oldest backlogs first."""
        self._loose.sort(key=lambda backlog: backlog.oldest)
        self._asked = {}
        seen: set[tuple[Timeline, int]] = set()
        for backlog in self._loose:
            if len(self._asked) >= _MOST_QUERIES_A_ROUND:
                break
            for partition, (timeline, first) in enumerate(
                zip(backlog.timelines, backlog.firsts, strict=True)
            ):
                if first < 0 or (timeline, bracket := timeline.bracket_of(first)) in seen:
                    continue
                # A partition that cannot be much older than the oldest one known does not change the answer.
                if not is_loose(timeline.after[bracket - 1], backlog.youngest, self._now, self._resolution):
                    continue
                millis = timeline.time_to_ask(bracket, backlog.youngest, self._now, self._resolution)
                if millis is not None and (backlog.topic, partition) not in self._unanswered:
                    seen.add((timeline, bracket))
                    self._asked[TimeQuery(backlog.topic, partition, millis)] = timeline, first
        return list(self._asked)

    def learn(self, answers: Iterable[TimeAnswer]) -> None:
        topics = {query.topic for query in self._asked}
        for query, offset, millis in answers:
            timeline, first = self._asked.pop(query)
            timeline.learn(first, query.millis, offset, millis, compacted=query.topic in self._compacted)
        self._unanswered.update((query.topic, query.partition) for query in self._asked)
        for backlog in self._loose:
            if backlog.topic in topics:
                backlog.measure()
        self._loose = [backlog for backlog in self._loose if backlog.is_loose(self._now, self._resolution)]
