"""The third step: the ages that the timelines give, and the look-ups that would narrow them."""

from collections.abc import Iterable, Mapping

from lagexporter.lag.age.narrowing import Narrowing
from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.age.unread import (
    CAUGHT_UP,
    Ages,
    NewestBrackets,
    OldestRecord,
    Unread,
    ages_of,
    unread_of,
)
from lagexporter.lag.facts import Facts
from lagexporter.lag.history import History
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.model.reading import TimeAnswer, TimeQuery

_MOST_QUERIES_A_ROUND = 5000


class Search:
    """Rounds of `queries` and `learn`, for as long as the caller has time. The history is left as it is."""

    def __init__(self, history: History, facts: Mapping[str, Mapping[str, Facts]]) -> None:
        self.facts = facts
        """By group and topic."""
        self.narrowed: dict[tuple[str, int], Timeline] = {}
        """By topic and partition, a copy of the timeline with what look-ups taught."""
        self._now, self._resolution = history.now, history.resolution
        self._topics = history.topics
        self._shift = history.epoch_shift
        self._timelines = {name: list(topic.timelines) for name, topic in self._topics.items()}
        self._loose: list[OldestRecord] = []
        self._asked: dict[TimeQuery, int] = {}
        """The position that each query of this round is about."""
        self._unanswered: set[tuple[str, int]] = set()
        self._newest: dict[str, NewestBrackets] = {}
        self._found = {
            (group, topic): self._keeping_up(row) or self._unread(row)
            for group, rows in facts.items()
            for topic, row in rows.items()
        }

    def queries(self) -> list[TimeQuery]:
        """At most one for each bracket, and those of the oldest backlogs first."""
        if self._shift is None:
            return []
        self._loose.sort(key=lambda record: record.earliest)
        self._asked = {}
        seen: set[tuple[Timeline, int]] = set()
        for record in self._loose:
            if len(self._asked) >= _MOST_QUERIES_A_ROUND:
                break
            retention = self._topics[record.topic].retention_seconds
            each = zip(self._timelines[record.topic], record.firsts, strict=True)
            for partition, (timeline, first) in enumerate(each):
                if first < 0 or (timeline, bracket := timeline.bracket_of(first)) in seen:
                    continue
                # A partition that cannot be much older than the oldest one known does not change the answer.
                if not is_loose(
                    timeline.after[bracket - 1], record.latest, self._now, self._resolution, retention
                ):
                    continue
                narrowing = self._narrowing(record.topic, partition)
                millis = narrowing.time_to_ask(bracket, record.latest, self._now, self._resolution)
                if millis is not None and (record.topic, partition) not in self._unanswered:
                    seen.add((timeline, bracket))
                    self._asked.setdefault(TimeQuery(record.topic, partition, millis), first)
        return list(self._asked)

    def learn(self, answers: Iterable[TimeAnswer]) -> None:
        topics = {query.topic for query in self._asked}
        for answer in answers:
            topic, partition, _ = answer.query
            position = self._asked.pop(answer.query)
            self._take_copy(topic, partition)
            self._narrowing(topic, partition).learn(position, answer)
        for query in self._asked:
            self._unanswered.add((query.topic, query.partition))
            self._take_copy(query.topic, query.partition)
            self._narrowing(query.topic, query.partition).learn_nothing(query)
        loose, self._loose = self._loose, []
        for record in loose:
            if record.topic in topics:
                self._locate(record)
            else:
                self._loose.append(record)

    def ages(self, facts: Facts) -> Ages:
        found = self._found[facts.group.name, facts.name]
        return found if isinstance(found, Ages) else ages_of(found, self._now)

    def _keeping_up(self, facts: Facts) -> Ages | None:
        if facts.progress.first_stalled == NOT_STUCK:
            return CAUGHT_UP
        if not facts.offsets.within_log:
            return None
        if (name := facts.name) not in self._newest:
            self._newest[name] = NewestBrackets(self._timelines[name], self._now, self._resolution)
        return self._newest[name].ages(facts)

    def _unread(self, facts: Facts) -> Unread:
        unread = unread_of(facts)
        for record in filter(None, unread):
            self._locate(record)
        return unread

    def _locate(self, record: OldestRecord) -> None:
        record.locate(self._timelines[record.topic])
        if record.is_loose(self._now, self._resolution, self._topics[record.topic].retention_seconds):
            self._loose.append(record)
        else:
            record.firsts = ()  # Settled: 100,000 of these would otherwise wait for the search.

    def _narrowing(self, name: str, partition: int) -> Narrowing:
        topic, shift = self._topics[name], round((self._shift or 0) * 1000)
        return Narrowing(self._timelines[name][partition], topic.starts[partition], topic.compacted, shift)

    def _take_copy(self, topic: str, partition: int) -> None:
        timelines = self._timelines[topic]
        if (topic, partition) not in self.narrowed:
            self.narrowed[topic, partition] = timelines[partition] = timelines[partition].copy()
