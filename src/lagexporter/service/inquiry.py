"""The questions that follow one reading. Whatever goes wrong with them, the lag in offsets stands."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from lagexporter.lag.age.search import Search
from lagexporter.lag.comparison import Comparison
from lagexporter.lag.history import Findings
from lagexporter.lag.rules import Rules
from lagexporter.lag.tails import Tails
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.model import questions
from lagexporter.model.questions import Answer, Question
from lagexporter.model.reading import DENIED, UNREADABLE, Problem, TailAnswers, TailQuery, TopicFacts
from lagexporter.worker.supervisor import Session, WorkerError

_NO_FACTS = TopicFacts({}, {})
_TAIL_BUDGET = 2.0
_COST_PRECISION = ("topic_facts", "tails", "look_ups")
"""The stages whose failure leaves a poll complete."""

_Place = TypeVar("_Place", bound=tuple[str, int, *tuple[int, ...]])


class Inquiry:
    def __init__(self, session: Session, comparison: Comparison, rules: Rules) -> None:
        self.lookups = self.failed_lookups = 0
        self.tail_denied = False
        self.unproven: dict[tuple[str, int], str] = {}
        self._session, self._comparison, self._rules = session, comparison, rules
        self._measured, self._reading = comparison.measured, comparison.measured.reading
        self._untiered: set[str] = set()
        self._asked = False
        self._unanswered: list[Problem] = []

    def find_out(self, *, ages: bool, transactions: bool) -> Findings:
        comparison = self._comparison
        known = comparison.continued(_NO_FACTS)
        tails = Tails(self._measured, known, self._rules) if transactions else None
        may_fetch = tails and tails.standing and self._rules.tails != "never"
        wants_facts = ages or comparison.relies_on_proofs() or (may_fetch and comparison.retentions_due())
        facts = self._facts() if wants_facts else _NO_FACTS
        topics = comparison.continued(facts)
        self._untiered = _untiered(topics, facts)
        if tails is None:
            return Findings(facts)
        if topics.keys() != known.keys():  # An id has shown that a topic was replaced.
            tails = Tails(self._measured, topics, self._rules)
        tails.learn(self._fetch(tails.queries(facts.may_read)))
        stable = self._stable_offsets(list(tails.stable_offsets_due()))
        return Findings(facts, tails.proofs, stable, tails.proving)

    def narrow(self, search: Search, budget: float) -> None:
        deadline = time.monotonic() + budget
        while (left := deadline - time.monotonic()) > 0 and (queries := search.queries()):
            question = questions.LookUpTimes(self._by_leader(queries), left, self._untiered)
            if (look_ups := self._ask("look_ups", question)) is None:
                return
            self.lookups += look_ups.asked
            self.failed_lookups += look_ups.failed
            search.learn(look_ups.answers)

    def failures(self) -> tuple[list[Problem], list[Problem]]:
        """Those that make the poll incomplete, and those that do not."""
        noted = self._ask("trouble", questions.TellTrouble()) if self._asked else None
        problems = [problem for problem in noted or () if problem.stage == "stable_offsets"]
        setbacks = [problem for problem in noted or () if problem.stage in _COST_PRECISION]
        return problems + self._unanswered, setbacks

    def _facts(self) -> TopicFacts:
        ids_of, retention_of = self._comparison.ids_due(), self._comparison.retentions_due()
        return (
            self.describe(questions.DescribeTopics(ids_of, retention_of))
            if ids_of or retention_of
            else _NO_FACTS
        )

    def describe(self, question: questions.DescribeTopics) -> TopicFacts:
        # These calls go to any broker, and might wait for the silent one.
        return _NO_FACTS if self._reading.silent_brokers else self._ask("topic_facts", question) or _NO_FACTS

    def _fetch(self, queries: list[TailQuery]) -> TailAnswers:
        if not queries:
            return TailAnswers([], {})
        group = next(iter(self._measured.rows[queries[0].topic]))
        question = questions.ReadTails(
            self._by_leader(queries), self._reading.brokers, _TAIL_BUDGET, self._untiered, group
        )
        fetched = self._ask("tails", question) or TailAnswers([], dict.fromkeys(queries, "worker_failed"))
        self.tail_denied = DENIED in fetched.failures.values()
        self.unproven = {query[:2]: reason for query, reason in fetched.failures.items() if reason != DENIED}
        return fetched

    def _stable_offsets(self, due: list[tuple[str, int]]) -> dict[str, dict[int, int]]:
        found = (
            self._ask("stable_offsets", questions.ReadStableOffsets(self._by_leader(due))) if due else None
        )
        stable: dict[str, dict[int, int]] = {}
        for name, partition in due:
            stable.setdefault(name, {})[partition] = (found or {}).get(name, {}).get(partition, UNREADABLE)
        return stable

    def _ask(self, stage: str, question: Question[Answer]) -> Answer | None:
        self._asked = True
        try:
            return self._session.ask(question, tries=1)
        except WorkerError as error:
            self._unanswered.append(Problem(stage, "worker_failed", 1, f"the cluster ({error})"))
            return None

    def _by_leader(self, places: Iterable[_Place]) -> dict[int, list[_Place]]:
        by_leader = defaultdict(list)
        for place in places:
            by_leader[self._reading.topics[place[0]].leaders[place[1]]].append(place)
        return by_leader


def _untiered(topics: Mapping[str, TopicHistory], facts: TopicFacts) -> set[str]:
    retentions = {name: topic.retention for name, topic in topics.items()} | dict(facts.retention)
    return {name for name, retention in retentions.items() if retention and not retention.tiered}
