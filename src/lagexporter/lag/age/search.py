"""The third step: the ages that the timelines give, and the look-ups that would narrow them."""

from array import array
from collections.abc import Iterable, Mapping

from lagexporter.lag.age.narrowing import Narrowing
from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.age.unread import NewestBrackets, OldestRecord, Unread, note_ages, unread_of
from lagexporter.lag.facts import Facts
from lagexporter.lag.history import History
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.model.reading import TimeAnswer, TimeQuery

_MOST_QUERIES_A_ROUND = 5000


class Search:
    """Rounds of `queries` and `learn`, for as long as the caller has time. The history is left as it is."""

    def __init__(self, history: History, facts: Mapping[str, Mapping[str, Facts]]) -> None:
        self._narrowed: dict[tuple[str, int], Timeline] = {}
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
        self._unread: list[tuple[Facts, Unread]] = []
        for rows in facts.values():
            for row in rows.values():
                if row.progress.first_stalled != NOT_STUCK and not self._keeps_up(row):
                    self._unread.append((row, unread := unread_of(row)))
                    for record in filter(None, unread):
                        self._locate(record)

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
            each = zip(self._timelines[record.topic], record.firsts, strict=True)
            for partition, (timeline, first) in enumerate(each):
                if first < 0 or (timeline, bracket := timeline.bracket_of(first)) in seen:
                    continue
                # A partition that cannot be much older than the oldest one known does not change the answer.
                if not self._is_loose(record, timeline.after[bracket - 1]):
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

    def finish(self) -> Mapping[tuple[str, int], Timeline]:
        """Adds the ages to the facts, and returns what the history should keep."""
        for facts, unread in self._unread:
            note_ages(facts, unread)
        return self._narrowed

    def _keeps_up(self, facts: Facts) -> bool:
        if (name := facts.name) not in self._newest:
            self._newest[name] = NewestBrackets(self._timelines[name], self._now, self._resolution)
        if age := facts.row.offsets.within_log and self._newest[name].age(facts):
            facts.age = age
        return bool(age)

    def _locate(self, record: OldestRecord) -> None:
        record.locate(self._timelines[record.topic])
        if self._now - record.latest < record.enough and self._is_loose(record, record.earliest):
            record.firsts = array("q", record.firsts)  # A fifth of the size of a list.
            self._loose.append(record)
        else:
            record.firsts = ()  # Settled: 100,000 of these would otherwise wait for the search.

    def _is_loose(self, record: OldestRecord, earliest: float) -> bool:
        retention = self._topics[record.topic].retention_seconds
        return is_loose(earliest, record.latest, self._now, self._resolution, retention)

    def _narrowing(self, name: str, partition: int) -> Narrowing:
        topic, shift = self._topics[name], round((self._shift or 0) * 1000)
        return Narrowing(self._timelines[name][partition], topic.starts[partition], topic.compacted, shift)

    def _take_copy(self, topic: str, partition: int) -> None:
        timelines = self._timelines[topic]
        if (topic, partition) not in self._narrowed:
            self._narrowed[topic, partition] = timelines[partition] = timelines[partition].copy()
