"""The poll loop of one cluster. It runs on a thread, so that no scrape waits for it."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import structlog

from lagexporter import lean
from lagexporter.lag.history import History
from lagexporter.lag.journal import Journal
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Snapshot
from lagexporter.logs import Repeats, Seldom
from lagexporter.model.reading import Problem, Reading
from lagexporter.service.cluster import Cluster
from lagexporter.service.filters import empty_filters
from lagexporter.service.freshness import Freshness
from lagexporter.service.journal_log import JournalLog
from lagexporter.service.monitor import Monitor, rules_of
from lagexporter.service.waits import Waits
from lagexporter.settings import Settings
from lagexporter.views.deflate import Segment
from lagexporter.views.exposition import Options, render
from lagexporter.views.published import OVERDUE, Published, process_metrics
from lagexporter.views.sentences import TAIL_DENIED, failure_text
from lagexporter.worker.supervisor import Listener, Worker

_STOOD_STILL = "the exporter stood still during this poll, so what it read may be old"


class Workers:
    """What all clusters' pollers share. Probes have their own, so that a poll neither delays nor crashes them."""

    def __init__(self) -> None:
        self.polls, self.probes = Worker(), Worker()
        self.stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.polls, self.probes:
            try:
                yield
            finally:
                self.stopping.set()


class Poller:
    def __init__(self, cluster: Cluster, settings: Settings, workers: Workers) -> None:
        self.cluster = cluster
        self.published = Published(cluster.name, group_calls=cluster.connector.paths.path)
        """Replaced whole after each poll. Routes take it from `current`."""
        self.worker_restarts = 0
        self.state_restored = False
        self.idle = threading.Event()
        """Set between two polls."""
        self.idle.set()
        self._settings = settings
        self._log = structlog.get_logger(**({"kafka_cluster": cluster.name} if cluster.name else {}))
        self.journal, self._journal_log = Journal(), JournalLog(self._log)
        self._repeats = Repeats()
        self._complaining = False
        self._fallback_told: str | None = None
        self._cluster_id: str | None = None
        self._workers, self._stopping = workers, workers.stopping
        self._removed = False
        self._wake = threading.Event()
        self._wanted = self._in_use = cluster, settings
        """What a reload asks for, and what the poll thread has taken over."""
        self._freshness = Freshness(settings.poll.interval, cluster.settings.kafka.timeout)
        self._overdue_warning = Seldom()
        listener = Listener(self._worker_lost, self._client_said)
        self._listeners = {
            workers.probes: listener,
            workers.polls: listener._replace(on_progress=self._freshness.progress),
        }
        for worker, listener in self._listeners.items():
            worker.listeners[cluster.name or ""] = listener
        self.waits = Waits(cluster, workers.probes, settings)
        self.monitor = Monitor(cluster, workers.polls, _rules(settings), settings.lag.search_budget)
        self._options = _options(cluster, settings)

    def current(self) -> Published:
        """What may be served now. Decided here and not by the poll thread, which may be the one that is stuck."""
        if not self._freshness.expired:
            return self.published
        if self._overdue_warning.due():
            self._log.error("serving no numbers", cause=OVERDUE)
        return self.published.expired

    def start_worker(self) -> None:
        self._workers.polls.start_for(self.cluster.connector.offline_connection())

    def validate(self) -> None:
        self.cluster.validate(self._workers.polls)

    def begin_with(self, history: History, journal: Journal) -> None:
        self.monitor.begin_with(history)
        self.journal, self.state_restored = journal, True
        self.published = replace(self.published, changes=journal.changes)

    def start(self) -> None:
        threading.Thread(target=self._run, name="lagexporter-poll", daemon=True).start()

    def reconfigure(self, cluster: Cluster, settings: Settings) -> None:
        """The next poll goes by these, and begins at once. Until it ends, the last one is served."""
        self.cluster, self._wanted = cluster, (cluster, settings)
        self.waits.reconfigure(cluster, settings)
        self._wake.set()

    def stop(self) -> None:
        """For a cluster that was removed. A poll under way and the open waits run to their end."""
        self._removed = True
        self.waits.close()
        self._wake.set()

    def _run(self) -> None:
        while not (self._removed or self._stopping.is_set()):
            self.idle.clear()
            self._poll(time.monotonic())
            self.idle.set()
            self.waits.expire_idle()
            self._wake.wait(self._freshness.until_due())
            self._wake.clear()
        self._let_go()

    def _let_go(self) -> None:
        name = self.cluster.name or ""
        self._workers.polls.release(name)
        for worker, listener in self._listeners.items():
            if worker.listeners.get(name) is listener:  # A later reload may have added the name again.
                del worker.listeners[name]

    def _take_over_settings(self) -> None:
        if (wanted := self._wanted) is self._in_use:
            return
        (former, _), (cluster, settings) = self._in_use, wanted
        if cluster.connector is not former.connector:
            self._workers.polls.release(cluster.name or "")
        self.monitor.reconfigure(cluster, _rules(settings), settings.lag.search_budget)
        self._freshness.retime(settings.poll.interval, cluster.settings.kafka.timeout)
        self._in_use, self._settings, self._options = wanted, settings, _options(cluster, settings)

    @lean.garbage_left_for_later()
    def _poll(self, began: float) -> None:
        self._take_over_settings()
        self._freshness.poll_began()
        try:
            snapshot = self._read()
            self._freshness.progress()
            if not self._freshness.stood_still:
                self._journal_log.tell(self.journal.note(snapshot))
            segments = render(snapshot, self._options)
        except Exception as error:  # A bug of ours must show as a failed poll, not as old numbers.
            if self._repeats.count(type(error).__name__):
                self._log.exception("internal error")
            snapshot, segments = _failed("error", "an internal error; see the log"), {}
        self._freshness.progress()
        if self._freshness.stood_still:
            snapshot, segments = _failed("timed_out", _STOOD_STILL), {}
        if self._removed or self._stopping.is_set():
            return
        first = self.published.snapshot is None
        self._publish(snapshot, segments, began)
        self._freshness.poll_ended()
        self._report(snapshot, first=first)
        self._report_move(snapshot.reading.cluster_id)
        lean.release_heap()

    def _publish(self, snapshot: Snapshot, segments: Mapping[str, Segment], began: float) -> None:
        last = self.published
        failures = Counter(
            (problem.stage, problem.reason) for problem in (*snapshot.reading.problems, *snapshot.setbacks)
        )
        self.published = replace(
            last,
            snapshot=snapshot,
            segments=segments,
            changes=self.journal.changes,
            polls=last.polls + 1,
            duration=time.monotonic() - began,
            last_success=time.time() if snapshot.up else last.last_success,
            errors=last.errors + failures,
            lookups=self.monitor.lookups,
            failed_lookups=self.monitor.failed_lookups,
            group_calls=self.cluster.connector.paths.path,
            process=process_metrics(),
        )

    def _read(self) -> Snapshot:
        """The first reading decides whether restored state holds."""
        history, shard = self.monitor.history, self._options.shard
        if not history.is_restored:
            return self.monitor.read_all(shard)
        stored_id = history.cluster_id
        try:
            snapshot = self.monitor.read_all(shard)
        except Exception:  # Damage that no check found would otherwise fail every poll, and be saved again.
            self.monitor.begin_with(History(history.rules, self.cluster.name or ""))
            self._drop_state("the first poll failed on it")
            raise
        if history.cluster_id != stored_id:
            self._drop_state("it is of another Kafka cluster")
        return snapshot

    def _drop_state(self, cause: str) -> None:
        self._log.warning("cannot use the state", cause=cause)
        self.journal, self.state_restored = Journal(), False

    def _report(self, snapshot: Snapshot, *, first: bool) -> None:
        reading = snapshot.reading
        counts = {
            "groups": len(reading.groups),
            "topics": len(reading.topics),
            "brokers": len(reading.brokers),
        }
        self._log.debug("poll ended", seconds=round(self.published.duration, 3), **counts)
        self._repeats.next_round()
        fallback = self.cluster.connector.paths.fallback_note()
        if fallback and fallback != self._fallback_told:
            self._log.warning(fallback)
        self._fallback_told = fallback
        if not snapshot.complete:
            # Which group or partition comes first varies from poll to poll, and makes no new fault.
            fault = {p.stage + p.reason for p in reading.problems} if snapshot.up else {snapshot.explanation}
            if times := self._repeats.count(frozenset(fault)):
                self._complaining = True
                say = self._log.warning if snapshot.up else self._log.error
                say(
                    "poll incomplete" if snapshot.up else "cannot read Kafka",
                    cause=snapshot.explanation,
                    polls=times,
                )
        elif first or self._complaining:
            self._complaining = False
            self._log.info("poll complete" if first else "recovered", **counts)
        if snapshot.complete and not (reading.groups or reading.topics or reading.filtered_groups):
            self._warn("no groups or topics are visible; if the cluster has some, grant Describe on them")
        for warning in empty_filters(snapshot, self._in_use[0].settings, self._settings):
            self._warn(warning)
        if snapshot.tail_denied:
            self._warn(TAIL_DENIED)
        for setback in snapshot.setbacks:
            if times := self._repeats.count((setback.stage, setback.reason)):
                self._log.warning(
                    "ages or statuses may be less exact", cause=failure_text(setback), polls=times
                )

    def _report_move(self, cluster_id: str | None) -> None:
        if cluster_id and self._cluster_id not in (None, cluster_id):
            event = "--kafka.server now leads to another cluster, which is read from here on"
            self._log.warning(event, was=self._cluster_id, now=cluster_id)
        self._cluster_id = cluster_id or self._cluster_id

    def _warn(self, event: str, **fields: object) -> None:
        if times := self._repeats.count(event):
            self._log.warning(event, times=times, **fields)

    def _worker_lost(self, cause: str) -> None:
        self.worker_restarts += 1
        self._warn("lost a worker process, and starting another", cause=cause)

    def _client_said(self, line: str) -> None:
        if self._settings.log.enable_sarama:
            self._log.info("librdkafka", line=line)


def _rules(settings: Settings) -> Rules:
    return rules_of(settings, settings.poll.interval, periodic=True)


def _options(cluster: Cluster, settings: Settings) -> Options:
    kafka, metrics = cluster.settings.kafka, settings.metrics
    return Options(
        labels=kafka.labels | ({"kafka_cluster": kafka.name} if kafka.name else {}),
        shard=settings.shard.own,
        show_all=settings.offset.show_all,
        partitions=metrics.detail == "partition",
        detail_groups=metrics.detail_groups,
        owners=metrics.owners,
    )


def _failed(reason: str, explanation: str) -> Snapshot:
    reading = Reading(reached=False, problems=[Problem("internal", reason, 1, "the cluster")])
    return Snapshot(reading, {}, time.time(), explanation)
