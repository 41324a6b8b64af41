"""Reads a cluster into a snapshot: asks the worker what the rules in `lag` want to know, and keeps their history."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from lagexporter.connect.diagnosis import diagnose, silent_kdc
from lagexporter.lag.age.search import Search
from lagexporter.lag.comparison import Comparison
from lagexporter.lag.history import History
from lagexporter.lag.judge import judge
from lagexporter.lag.measure import Measured, measure
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.connection import CredentialsError, DirectLinkError, RejectedConfigError
from lagexporter.model.questions import Read
from lagexporter.model.reading import DENIED, Problem, Reading
from lagexporter.model.selection import Shard
from lagexporter.service.cluster import Cluster
from lagexporter.service.inquiry import Inquiry
from lagexporter.service.topic_settings import TopicSettings
from lagexporter.settings import Settings
from lagexporter.views.sentences import failure_text
from lagexporter.worker.supervisor import Session, Worker, WorkerError

if TYPE_CHECKING:
    from lagexporter.service.mirrors import Mirrors

Detail = Literal["offsets", "transactions", "ages"]
"""How much a read finds out. Each includes the one before it."""
DetailChoice = Detail | Callable[[Measured], Detail]


def rules_of(settings: Settings, resolution: float, *, periodic: bool = False) -> Rules:
    lag = settings.lag
    policies = [policy.entry() for policy in settings.policies]
    policies += [
        mirror.entry() for mirror in settings.mirrors if settings.status.window < mirror.LEAST_WINDOW
    ]
    return Rules(
        lag.tolerance,
        settings.status.window,
        resolution,
        periodic,
        lag.tails,
        lag.tolerates_records,
        policies=policies,
    )


class Monitor:
    """Not thread-safe: each loop has its own."""

    def __init__(self, cluster: Cluster, worker: Worker, rules: Rules, search_budget: float) -> None:
        self.lookups = self.failed_lookups = 0
        """How many look-ups by timestamp were sent so far, and how many of those failed."""
        self.lock = threading.Lock()
        """Another thread may read the history while it holds this."""
        self._cluster, self._worker, self._search_budget = cluster, worker, search_budget
        self._history = History(rules, cluster.name or "")
        self._last_groups: Sequence[str] = ()
        self._mirrors: Mirrors | None = None
        self._topic_settings = TopicSettings([])

    def reconfigure(self, cluster: Cluster, rules: Rules, search_budget: float) -> None:
        """Between two reads. The history stays."""
        named = set(self._cluster.settings.group.name)  # One that is no longer named has to be listed.
        self._last_groups = [group for group in self._last_groups if group not in named]
        self._cluster, self._search_budget, self._history.rules = cluster, search_budget, rules

    @property
    def history(self) -> History:
        return self._history

    def begin_with(self, history: History) -> None:
        self._history = history
        # Only the direct link can ask for an id with a NUL, and this process may not use it.
        self._last_groups = [name for name in history.groups if "\0" not in name]

    def read_all(self, shard: Shard | None = None, *, detail: Detail = "ages") -> Snapshot:
        # A group that is missing from one listing may still exist, so the last ones are asked for by name.
        used = list(self._history.topics)
        question = self._cluster.question(
            list_groups=True, groups=self._last_groups, topics=used, shard=shard
        )
        snapshot = self._read(question, detail)
        if snapshot.up:
            self._last_groups = [group.name for group in snapshot.reading.groups if group.failure != DENIED]
        return snapshot

    def read_groups(
        self, groups: Sequence[str], topics: Sequence[str] = (), *, detail: DetailChoice = "ages"
    ) -> Snapshot:
        return self._read(
            self._cluster.question(list_groups=False, groups=groups, topics=topics, shard=None), detail
        )

    def _read(self, question: Read, detail: DetailChoice) -> Snapshot:
        ask = self._way_to_ask(question)
        try:
            with self._cluster.session(self._worker) as session:
                comparison = self._history.compare(measure(ask(session, question)))
                if comparison.is_doubtful():
                    again = ask(session, replace(question, afresh=True))
                    comparison = self._history.compare(measure(again))
                reading = comparison.measured.reading
                self._cluster.remember(reading)
                if reading.reached:
                    chosen = detail(comparison.measured) if callable(detail) else detail
                    return self._assess(session, comparison, chosen, question.selection.shard)
                explanation = self._explain(reading) or self._silence()
        except CredentialsError as error:
            reading, explanation = _failed("connect", "credentials"), str(error)
        except DirectLinkError as error:
            if self._cluster.connector.paths.fall_back(str(error)):
                return self._read(question, detail)
            reading, explanation = _failed("connect", "direct_link"), f"--kafka.group-calls=direct: {error}"
        except RejectedConfigError as error:
            reading = _failed("connect", "settings")
            explanation = str(self._cluster.connector.explain_rejection(str(error)))
        except WorkerError as error:
            reading, explanation = _failed("worker", "lost"), f"the worker process gave no answer: {error}"
        self._history.missed_poll()
        return Snapshot(reading, {}, time.time(), explanation)

    def _way_to_ask(self, question: Read) -> Callable[[Session, Read], Reading]:
        if self._cluster.mirrors and not self._mirrors:
            from lagexporter.service.mirrors import Mirrors

            self._mirrors = Mirrors(self._worker)
        if self._mirrors:
            return self._mirrors.prepare(self._cluster, question, self._history.rules)
        return lambda session, question: session.ask(question)

    def _assess(self, session: Session, comparison: Comparison, detail: Detail, shard: Shard) -> Snapshot:
        history = self._history
        inquiry = Inquiry(session, comparison, history.rules)
        findings = inquiry.find_out(ages=detail == "ages", transactions=detail != "offsets")
        with self.lock:
            facts = history.remember(comparison, findings)
        search = Search(history, facts)
        if detail == "ages":
            inquiry.narrow(search, self._search_budget)
        history.remember_search(search.finish())
        self.lookups += inquiry.lookups
        self.failed_lookups += inquiry.failed_lookups

        snapshot = judge(history, comparison.measured, facts)
        if (names := self._cluster.settings.topic.config) and history.rules.periodic:
            if names != self._topic_settings.names:
                self._topic_settings = TopicSettings(names)
            values = self._topic_settings.of(snapshot.reading, shard, inquiry.describe)
            snapshot = replace(snapshot, topic_settings=values)
        problems, setbacks = inquiry.failures()
        reading = replace(snapshot.reading, problems=[*snapshot.reading.problems, *problems])
        return replace(
            snapshot,
            reading=reading,
            explanation=self._explain(reading) if reading.problems else None,
            tail_denied=inquiry.tail_denied,
            unproven=inquiry.unproven,
            setbacks=setbacks,
        )

    def _silence(self) -> str:
        kdc = silent_kdc(self._cluster.connector.mechanism)
        return f"no broker of --kafka.server answered within --kafka.timeout{kdc}"

    def _explain(self, reading: Reading) -> str | None:
        cause = diagnose(reading, self._cluster.settings)
        if cause or not reading.reached:
            return cause
        return failure_text(reading.problems[0])


def _failed(stage: str, reason: str) -> Reading:
    return Reading(reached=False, problems=[Problem(stage, reason, 1, "the cluster")])
