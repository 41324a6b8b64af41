"""The third step: the ages that the timelines give, and the look-ups that would narrow them."""

from collections.abc import Iterable

from lagexporter.lag.age.oldest import OldestRecord
from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.age.unread import Ages, Unread, unread_of
from lagexporter.lag.history import Remembered
from lagexporter.model.reading import TimeAnswer, TimeQuery

_MOST_QUERIES_A_ROUND = 5000


class Search:
    """Rounds of `queries` and `learn`, for as long as the caller has time. The history is left as it is."""

    def __init__(self, remembered: Remembered) -> None:
        self.narrowed: dict[tuple[str, int], Timeline] = {}
        """By topic and partition, a copy of the timeline with what look-ups taught."""
        self._now, self._resolution = remembered.measured.time, remembered.resolution
        self._topics = remembered.topics
        self._timelines = {name: list(topic.timelines) for name, topic in self._topics.items()}
        self._unread: dict[tuple[str, str], Unread] = {}
        self._loose: list[OldestRecord] = []
        self._asked: dict[TimeQuery, int] = {}
        """The position that each query of this round is about."""
        self._unanswered: set[tuple[str, int]] = set()
        for name, group in remembered.measured.groups.items():
            for row in group.topics:
                topic = row.log.name
                if unread := unread_of(remembered.tracks[topic][name], remembered.rules, self._now):
                    self._unread[name, topic] = unread
                    for record in filter(None, unread):
                        self._locate(record)

    def queries(self) -> list[TimeQuery]:
        """At most one for each bracket, and those of the oldest backlogs first."""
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
                if not is_loose(timeline.after[bracket - 1], record.latest, self._now, self._resolution):
                    continue
                millis = timeline.time_to_ask(bracket, record.latest, self._now, self._resolution)
                if millis is not None and (record.topic, partition) not in self._unanswered:
                    seen.add((timeline, bracket))
                    self._asked[TimeQuery(record.topic, partition, millis)] = first
        return list(self._asked)

    def learn(self, answers: Iterable[TimeAnswer]) -> None:
        topics = {query.topic for query in self._asked}
        for answer in answers:
            topic, partition, _ = answer.query
            position = self._asked.pop(answer.query)
            self._own_timeline(topic, partition).learn(
                position, answer, compacted=self._topics[topic].compacted
            )
        self._unanswered.update((query.topic, query.partition) for query in self._asked)
        loose, self._loose = self._loose, []
        for record in loose:
            if record.topic in topics:
                self._locate(record)
            else:
                self._loose.append(record)

    def ages(self) -> dict[tuple[str, str], Ages]:
        """By group and topic, where they can be told."""
        return {key: unread.ages(self._now) for key, unread in self._unread.items()}

    def _locate(self, record: OldestRecord) -> None:
        record.locate(self._timelines[record.topic])
        if record.is_loose(self._now, self._resolution):
            self._loose.append(record)
        else:
            record.firsts = ()  # Settled: 100,000 of these would otherwise wait for the search.

    def _own_timeline(self, topic: str, partition: int) -> Timeline:
        timelines = self._timelines[topic]
        if (topic, partition) not in self.narrowed:
            self.narrowed[topic, partition] = timelines[partition] = timelines[partition].copy()
        return timelines[partition]
