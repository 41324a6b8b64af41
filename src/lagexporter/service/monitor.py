"""Reads a cluster into a snapshot: asks the worker what the rules in `lag` want to know, and keeps their history."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from lagexporter.connect.diagnosis import diagnose
from lagexporter.lag.age.search import Search
from lagexporter.lag.comparison import Comparison
from lagexporter.lag.history import History
from lagexporter.lag.judge import judge
from lagexporter.lag.measure import measure
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Snapshot
from lagexporter.lag.tails import Tails
from lagexporter.lag.topic_history import Proofs
from lagexporter.model.connection import CredentialsError, DirectLinkError, RejectedConfigError
from lagexporter.model.questions import DescribeTopics, LookUpTimes, Read, ReadTails
from lagexporter.model.reading import (
    DENIED,
    Problem,
    Reading,
    TimeQuery,
    TopicFacts,
)
from lagexporter.model.selection import Shard
from lagexporter.service.cluster import Cluster
from lagexporter.settings import Settings
from lagexporter.worker.supervisor import Session, Worker, WorkerError

_NO_FACTS = TopicFacts({}, {})
_TAIL_BUDGET = 2.0


def rules_of(settings: Settings, resolution: float, *, periodic: bool = False) -> Rules:
    return Rules(settings.lag.tolerance, settings.status.window, resolution, periodic, settings.lag.read_tail)


class Monitor:
    """Not thread-safe: each loop has its own."""

    def __init__(self, cluster: Cluster, worker: Worker, rules: Rules, search_budget: float) -> None:
        self.lookups = self.failed_lookups = 0
        """How many look-ups by timestamp were sent so far, and how many of those failed."""
        self._cluster, self._worker, self._search_budget = cluster, worker, search_budget
        self._history = History(rules)
        self._last_groups: Sequence[str] = ()

    def read_all(self, shard: Shard | None = None, *, ages: bool = True) -> Snapshot:
        # A group that is missing from one listing may still exist, so the last ones are asked for by name.
        used = list(self._history.topics)
        question = self._cluster.question(
            list_groups=True, groups=self._last_groups, topics=used, shard=shard
        )
        snapshot = self._read(question, ages)
        if snapshot.up:
            self._last_groups = [group.name for group in snapshot.reading.groups if group.failure != DENIED]
        return snapshot

    def read_groups(
        self, groups: Sequence[str], topics: Sequence[str] = (), *, ages: bool = True
    ) -> Snapshot:
        return self._read(
            self._cluster.question(list_groups=False, groups=groups, topics=topics, shard=None), ages
        )

    def _read(self, question: Read, ages: bool) -> Snapshot:
        try:
            with self._cluster.session(self._worker) as session:
                comparison = self._history.compare(measure(session.ask(question)))
                if comparison.is_doubtful():
                    again = session.ask(replace(question, afresh=True))
                    comparison = self._history.compare(measure(again))
                reading = comparison.measured.reading
                self._cluster.remember(reading)
                if reading.reached:
                    return self._assess(session, comparison, ages)
                explanation = (
                    self._explain(reading) or "no broker of --kafka.server answered within --kafka.timeout"
                )
        except CredentialsError as error:
            reading, explanation = _failed("connect", "credentials"), str(error)
        except DirectLinkError as error:
            if self._cluster.connector.paths.fall_back(str(error)):
                return self._read(question, ages)
            reading, explanation = _failed("connect", "direct_link"), f"--kafka.group-calls=direct: {error}"
        except RejectedConfigError as error:
            reading = _failed("connect", "settings")
            explanation = str(self._cluster.connector.explain_rejection(str(error)))
        except WorkerError as error:
            reading, explanation = _failed("worker", "lost"), f"the worker process gave no answer: {error}"
        self._history.missed_poll()
        return Snapshot(reading, {}, time.time(), explanation)

    def _assess(self, session: Session, comparison: Comparison, ages: bool) -> Snapshot:
        """Whatever goes wrong with the further questions, the lag in offsets stands."""
        history, measured = self._history, comparison.measured
        reading, read_tail = measured.reading, history.rules.read_tail

        facts = self._facts(session, comparison) if ages or read_tail else _NO_FACTS
        proofs, refusals = self._tails(session, comparison, facts) if read_tail else ({}, set())
        remembered = history.remember(comparison, facts, proofs)

        search = Search(remembered)
        if ages:
            with suppress(WorkerError):
                self._search(session, search, reading)
        history.remember_search(search.narrowed, measured.time)

        snapshot = judge(remembered, search.ages())
        explanation = self._explain(reading) if reading.problems else None
        return replace(snapshot, explanation=explanation, tail_denied=DENIED in refusals)

    def _facts(self, session: Session, comparison: Comparison) -> TopicFacts:
        ids_of, retention_of = comparison.ids_due(), comparison.retentions_due()
        # These calls go to any broker, and might wait for the silent one.
        if (ids_of or retention_of) and not comparison.measured.reading.silent_brokers:
            with suppress(WorkerError):
                return session.ask(DescribeTopics(ids_of, retention_of), tries=1)
        return _NO_FACTS

    def _tails(
        self, session: Session, comparison: Comparison, facts: TopicFacts
    ) -> tuple[dict[str, Proofs], set[str]]:
        """The proofs by topic, and why any fetches were refused."""
        tails = Tails(comparison.measured, comparison.continued(facts))
        if queries := tails.queries():
            with suppress(WorkerError):
                answers, refusals = session.ask(ReadTails(queries, _TAIL_BUDGET), tries=1)
                return tails.proofs(answers), refusals
        return tails.proofs([]), set()

    def _search(self, session: Session, search: Search, reading: Reading) -> None:
        deadline = time.monotonic() + self._search_budget
        untiered = {name for name, topic in self._history.topics.items() if topic.known_untiered}
        while (left := deadline - time.monotonic()) > 0 and (queries := search.queries()):
            by_leader: defaultdict[int, list[TimeQuery]] = defaultdict(list)
            for query in queries:
                by_leader[reading.topics[query.topic].leaders[query.partition]].append(query)
            answers, asked, failed = session.ask(LookUpTimes(by_leader, left, untiered), tries=1)
            self.lookups += asked
            self.failed_lookups += failed
            search.learn(answers)

    def _explain(self, reading: Reading) -> str | None:
        cause = diagnose(reading.client_errors, self._cluster.settings)
        if cause or not reading.reached:
            return cause
        stage, reason, times, example = reading.problems[0]
        others = f", and {times - 1} more" if times > 1 else ""
        return f"reading {stage.replace('_', ' ')} failed with {reason} for {example}{others}"


def _failed(stage: str, reason: str) -> Reading:
    return Reading(reached=False, problems=[Problem(stage, reason, 1, "the cluster")])
