"""Fetches past a commit, by a librdkafka consumer on connections of its own. Its records are dropped unread.

A consumer tells only of records, errors and the end of a partition. It passes over aborted records in silence, and
repeats for ever a fetch that brought nothing. So its debug log is read too, for where each fetch begins.
"""

import logging
import math
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from lagexporter.model.questions import ReadTails
from lagexporter.model.reading import TIMED_OUT, TailAnswer, TailAnswers, TailQuery
from lagexporter.reader.admin.calls import reason_of
from lagexporter.reader.admin.consumer import FETCH_ONLY, KeptConsumer

_Place = tuple[str, int]

_MOST_AT_ONCE = 64
# On a tiered topic each may take one of the broker's few remote readers, and keeps its place in line when the
# broker gives up on it. That shows only once librdkafka has asked again, which makes 16, as for look-ups.
_MOST_REMOTE = 8
_GIVEN_UP_AFTER = 0.4  # A broker waits half a second for remote storage, and then answers with nothing.
_TICK = 0.01
_FETCH = re.compile(r"Fetch topic (\S+) \[(\d+)\] at offset (\d+) .*v(\d+)\)")
_REPLY = re.compile(r"Topic (\S+) \[(\d+)\] MessageSet size 0, .* LSO (\d+), Ver (\d+)")
_CONSUMER = {
    **FETCH_ONLY,
    "max.partition.fetch.bytes": 16384,
    # The default would not fit under a lowered receive.message.max.bytes.
    "fetch.max.bytes": 65536,
    "message.max.bytes": 65536,
    "queued.max.messages.kbytes": 1,
    "queued.min.messages": 100_000,  # Log lines count as messages.
    "fetch.wait.max.ms": 10,
    "socket.timeout.ms": 300_000,  # A byte quota can hold a connection for minutes. Silence is watched here.
    # Never more, and never passed on: poll() does not return while lines come faster than they are handled.
    "debug": "fetch,msg",
    "log_level": 7,
}


class TailReader(KeptConsumer):
    """One consumer for a cluster's sessions."""

    _fetcher: "_Fetcher | None" = None

    def read(
        self,
        config: Callable[[], dict[str, Any]],
        question: ReadTails,
        timeout: float,
        silent: Collection[int],
    ) -> TailAnswers:
        """Blocks. `config` gives any client's properties, and the `silent` brokers are not asked.

        A leader's budget runs from its first fetch, and it has `timeout` for its first answer.
        """
        if not self.turn.acquire(timeout=timeout):
            return TailAnswers([], {})
        try:
            # Never the bootstrap name, which may since have moved to another cluster.
            servers = sorted(address for broker, address in question.brokers.items() if broker not in silent)
            if self.made_for != servers:
                self.drop()
            kept = self._fetcher is not None
            fetcher = self._fetcher = self._fetcher or _Fetcher(config(), servers, question.group)
            self.consumer, self.made_for = fetcher.consumer, servers
            read = _Read(fetcher, question, timeout, silent)
            found = read.run()
            if kept and read.doubts_consumer:
                self.drop()
            return found
        except Exception:
            self.drop()
            raise
        finally:
            self.used = time.monotonic()
            self.turn.release()

    def drop(self) -> None:
        super().drop()
        self._fetcher = None


@dataclass(slots=True)
class _Fetches:
    """What the log has told of one query."""

    position: int
    version: int | None = None
    """librdkafka's number for this assignment of the partition. Lines of an earlier one may still come."""
    offset: int | None = None
    """Where the latest fetch began."""
    repeated_at: float = -math.inf
    """When a fetch last began where the one before it did."""
    blocked: bool = False
    """The position lies inside an open transaction, where no end-of-partition event comes."""


class _Fetcher:
    """The consumer, and the listener to its log."""

    def __init__(self, config: Mapping[str, Any], servers: list[str], group: str) -> None:
        self.assigned: dict[_Place, _Fetches] = {}
        self.throttled_until: dict[int, float] = {}
        self._versions: dict[_Place, int] = {}
        self._log: Callable[..., None] = config["logger"].log
        own = {
            "bootstrap.servers": ",".join(servers),
            "group.id": group,
            "logger": self,
            "throttle_cb": self._on_throttle,
        }
        self.consumer = Consumer({**config, **_CONSUMER, **own})

    def assign(self, queries: Sequence[TailQuery]) -> None:
        self.assigned |= {query[:2]: _Fetches(query.position) for query in queries}
        self.consumer.incremental_assign([TopicPartition(*query[:3]) for query in queries])

    def unassign(self, query: TailQuery) -> None:
        del self.assigned[query[:2]]
        self.consumer.incremental_unassign([TopicPartition(*query[:2])])

    def log(self, level: int, template: str, *arguments: str) -> None:
        """The one method of `logging.Logger` that librdkafka's binding calls."""
        if line := _FETCH.search(arguments[-1]):
            self._on_fetch((line[1], int(line[2])), int(line[3]), int(line[4]))
        elif line := _REPLY.search(arguments[-1]):
            fetches = self.assigned.get((line[1], int(line[2])))
            if fetches and fetches.version == int(line[4]):
                fetches.blocked = int(line[3]) < fetches.position
        if level > logging.DEBUG:
            self._log(level, template, *arguments)

    def _on_fetch(self, place: _Place, offset: int, version: int) -> None:
        is_first, self._versions[place] = self._versions.get(place) != version, version
        if fetches := self.assigned.get(place):
            if is_first and offset == fetches.position:
                fetches.version = version
            if fetches.version == version:
                if offset == fetches.offset:
                    fetches.repeated_at = time.monotonic()
                fetches.offset = offset

    def _on_throttle(self, event: Any) -> None:
        self.throttled_until[event.broker_id] = time.monotonic() + event.throttle_time


@dataclass(slots=True)
class _Leader:
    id: int
    waiting: deque[TailQuery]
    asked: dict[TailQuery, int] = field(default_factory=dict)
    """With how far each is known to be clear."""
    deadline: float = math.inf
    quiet_since: float = math.inf
    """The round's first fetch, or the last that brought something."""
    answered: bool = False

    def hear(self) -> None:
        self.quiet_since, self.answered = time.monotonic(), True


class _Read:
    """Asks all leaders side by side, each in rounds."""

    def __init__(
        self, fetcher: _Fetcher, question: ReadTails, timeout: float, silent: Collection[int]
    ) -> None:
        self.doubts_consumer = False
        """Its connections or its metadata may be at fault."""
        self._fetcher, self._question = fetcher, question
        self._give_up_at = time.monotonic() + timeout
        self._found = TailAnswers([], {})
        self._leaders = [_Leader(leader, deque(queries)) for leader, queries in question.by_leader.items()]
        self._asked_of: dict[object, tuple[_Leader, TailQuery]] = {}
        for leader in self._leaders:
            if leader.id in silent:
                self._stop(leader, TIMED_OUT)

    def run(self) -> TailAnswers:
        self._fetcher.consumer.poll(0)  # What is left of the last read.
        while leaders := [leader for leader in self._leaders if leader.asked or leader.waiting]:
            # Log lines overtake records. A fetch shows that none lay before it only once the queue is emptied.
            logged = {place: replace(fetches) for place, fetches in self._fetcher.assigned.items()}
            self._take_messages()
            for leader in leaders:
                self._follow(leader, logged)
                self._stop_if_due(leader)
                if leader.waiting and not leader.asked:
                    self._begin_round(leader)
        return self._found

    def _begin_round(self, leader: _Leader) -> None:
        """No round holds a partition twice."""
        put_off, maybe_remote = [], 0
        while leader.waiting and len(leader.asked) < _MOST_AT_ONCE and maybe_remote < _MOST_REMOTE:
            query = leader.waiting.popleft()
            if query[:2] in self._asked_of:
                put_off.append(query)
            else:
                self._asked_of[query[:2]], leader.asked[query] = (leader, query), query.position
                maybe_remote += query.topic not in self._question.untiered
        leader.waiting.extendleft(reversed(put_off))
        leader.quiet_since = math.inf
        self._fetcher.assign(list(leader.asked))

    def _take_messages(self) -> None:
        wait = _TICK if self._asked_of else 0
        while (message := self._fetcher.consumer.poll(wait)) is not None:
            if asked := self._asked_of.get((message.topic(), message.partition())):
                self._take(*asked, message)
            wait = 0

    def _take(self, leader: _Leader, query: TailQuery, message: Message) -> None:
        error, offset = message.error(), message.offset()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            self._answer(leader, query, max(offset or 0, query.position), found_record=error is None)
        elif error.code() != KafkaError.MSG_SIZE_TOO_LARGE:  # Its guess at a batch that compaction emptied.
            self._found.failures[query] = reason_of(error)
            self.doubts_consumer |= error.code() == KafkaError._UNKNOWN_PARTITION
            self._release(leader, query)
        leader.hear()

    def _follow(self, leader: _Leader, logged: Mapping[_Place, _Fetches]) -> None:
        repeated_at = -math.inf
        for query, clear_until in list(leader.asked.items()):
            fetches = logged[query[:2]]
            if fetches.offset is None:
                continue
            leader.quiet_since = min(leader.quiet_since, time.monotonic())
            repeated_at = max(repeated_at, fetches.repeated_at)
            if fetches.offset > clear_until:
                leader.asked[query] = fetches.offset
                leader.hear()
            if fetches.offset >= query.end or fetches.blocked:
                self._answer(leader, query, fetches.offset)
                leader.hear()
        leader.deadline = min(leader.deadline, leader.quiet_since + self._question.budget)
        quiet_since = max(leader.quiet_since, self._fetcher.throttled_until.get(leader.id, 0))
        if repeated_at > quiet_since + _GIVEN_UP_AFTER:
            leader.hear()
            self._stop(leader, TIMED_OUT, goes_on_with=self._question.untiered)

    def _stop_if_due(self, leader: _Leader) -> None:
        now, throttled_until = time.monotonic(), self._fetcher.throttled_until.get(leader.id, 0)
        if throttled_until > min(leader.deadline, now + self._question.budget):
            self._stop(leader, "throttled")
        elif leader.answered and now > leader.deadline:
            self._stop(leader)
        elif not leader.answered and now > self._give_up_at:
            self.doubts_consumer = True
            self._stop(leader, TIMED_OUT)

    def _stop(self, leader: _Leader, reason: str | None = None, goes_on_with: Collection[str] = ()) -> None:
        """A query that got anywhere is answered with how far. The others fail, if there is a reason."""
        left = [query for query in leader.waiting if query.topic not in goes_on_with]
        leader.waiting = deque(query for query in leader.waiting if query.topic in goes_on_with)
        for query, clear_until in list(leader.asked.items()):
            if clear_until > query.position:
                self._answer(leader, query, clear_until)
            else:
                left.append(query)
                self._release(leader, query)
        if reason:
            self._found.failures.update(dict.fromkeys(left, reason))

    def _answer(self, leader: _Leader, query: TailQuery, offset: int, *, found_record: bool = False) -> None:
        self._found.answers.append(TailAnswer(query, offset, found_record))
        self._release(leader, query)

    def _release(self, leader: _Leader, query: TailQuery) -> None:
        del leader.asked[query], self._asked_of[query[:2]]
        self._fetcher.unassign(query)
