"""One mirror's positions, kept here so that the worker reads only what is new, and needs to remember nothing."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

from lagexporter.connect.diagnosis import find_cause
from lagexporter.model.connection import CredentialsError, RejectedConfigError
from lagexporter.model.mirrors import Bookmark, Copied, News
from lagexporter.model.questions import ReadPositions
from lagexporter.model.reading import NO_COMMIT
from lagexporter.service.cluster import Cluster
from lagexporter.settings.model import Mirror
from lagexporter.worker.supervisor import Worker, WorkerError

_BOOKMARK_LIFE = 3600.0  # Compaction drops a tombstone in the end, by default after a day.
_LEAST_LEAD = 1.0
_REMEDIES = {
    "offsets_topic_missing": "there is no topic {topic}; check the mirror's alias or offsets-topic",
    "offsets_topic_denied": "Read on the topic {topic} is needed",
    "offsets_topic_open_transaction": "an open transaction hides the end of {topic}",
    "target_unreachable": "no broker answered within --kafka.timeout",
    "target_too_slow": "{topic} had not been read to its end when the poll began",
}


class Found(NamedTuple):
    """By source topic. It is empty after a failure, and never changes."""

    copied: Mapping[str, Copied]
    failure: str | None = None
    cause: str = ""


class Positions:
    def __init__(self, mirror: Mirror, target: Cluster, worker: Worker) -> None:
        self.mirror, self.target, self._worker = mirror, target, worker
        self._bookmark: Bookmark | None = None
        self._bookmarked = 0.0
        self._copied: dict[tuple[str, str], Copied] = {}
        self._last, self._took = Found({}), 0.0
        self._turn = threading.Lock()
        self._planned: tuple[float, threading.Timer, Future[Found]] | None = None

    def read(self) -> Found:
        """Blocks until the offsets topic has been read to its end, or has failed."""
        began = time.monotonic()
        try:
            news = self._ask(self._bookmark if began - self._bookmarked < _BOOKMARK_LIFE else None)
        except (CredentialsError, RejectedConfigError, WorkerError) as error:
            self._last = self._failed("target_unreachable", str(error))
        else:
            if news.failure:
                finding = find_cause(news.client_errors, self.target.settings)
                self._last = self._failed(news.failure, finding.message if finding else "")
            else:
                self._last, self._bookmarked = self._learn(news), began
        self._took = time.monotonic() - began
        return self._last

    def begin_unless_planned(self, interval: float) -> Future[Found] | None:
        """For a poll that comes first, early or very late. Returns the read if it is worth a moment's patience."""
        if self._planned and 0 <= time.monotonic() - self._planned[0] < interval + self._lead():
            return None
        outcome = self._plan(0)
        return None if self._last.failure else outcome

    def for_poll(self, interval: float) -> Found:
        """What was read just before this poll was due. It never waits, and plans the same for the next poll."""
        assert self._planned
        outcome = self._planned[2]
        is_done = outcome.done()
        self._plan(max(interval - self._lead(), 0))
        if is_done:
            return outcome.result()
        return self._last if self._last.failure else self._failed("target_too_slow")

    def cancel(self) -> None:
        if self._planned:
            self._planned[1].cancel()
            self._planned[2].cancel()

    def _lead(self) -> float:
        return _LEAST_LEAD + min(2 * self._took, self.target.settings.kafka.timeout)

    def _plan(self, delay: float) -> Future[Found]:
        self.cancel()
        outcome: Future[Found] = Future()
        timer = threading.Timer(delay, self._read_into, [outcome])
        timer.daemon = True
        timer.start()
        self._planned = time.monotonic() + delay, timer, outcome
        return outcome

    def _read_into(self, outcome: Future[Found]) -> None:
        with self._turn:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(self.read())
                except Exception as error:  # A bug of ours, which the poll reports.
                    outcome.set_exception(error)

    def _ask(self, bookmark: Bookmark | None) -> News:
        mirror, target = self.mirror, self.target
        question = ReadPositions(
            mirror.name, mirror.offsets_topic, mirror.alias, mirror.connector, bookmark, *target.last_seen
        )
        connection, timeout = target.connector.connection(), target.settings.kafka.timeout
        with self._worker.session(connection, timeout, overheard=False) as session:
            return session.ask(question)

    def _failed(self, reason: str, cause: str = "") -> Found:
        cause = cause or _REMEDIES.get(reason, "{topic} was not read").format(topic=self.mirror.offsets_topic)
        return Found({}, reason, f"on cluster {self.mirror.target}, {cause}")

    def _learn(self, news: News) -> Found:
        known = {} if news.from_the_start else self._copied
        for key, new in news.copied.items():
            known[key] = _updated(known[key], new) if key in known else new
            if max(known[key].positions) == NO_COMMIT:
                del known[key]
        self._bookmark, self._copied = news.bookmark, known
        by_topic: dict[str, Copied] = {}
        for (_, topic), copied in known.items():
            by_topic[topic] = _lowest(by_topic[topic], copied) if topic in by_topic else copied
        return Found(by_topic)


def _updated(old: Copied, new: Copied) -> Copied:
    copied = Copied(old.positions[:], old.flushed[:])
    for partition, (position, flushed) in enumerate(zip(*new, strict=True)):
        if flushed:
            copied.put(partition, position, flushed)
    return copied


def _lowest(one: Copied, other: Copied) -> Copied:
    """Where two connectors copy a partition, a wait has to hold for both."""
    copied = Copied(one.positions[:], one.flushed[:])
    for partition, (position, flushed) in enumerate(zip(*other, strict=True)):
        rival = copied.positions[partition] if partition < len(copied.positions) else NO_COMMIT
        if rival == NO_COMMIT or 0 <= position < rival:
            copied.put(partition, position, flushed)
    return copied
