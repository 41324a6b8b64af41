"""Which fetches past a commit are worth making, and which proofs are worth keeping."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import positions
from lagexporter.lag.rules import Rules
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.lag.transactions.proofs import Proof, Proofs, cleared_until, record_remains
from lagexporter.lag.transactions.standing import Standing
from lagexporter.model.reading import TailAnswer, TailQuery, TopicFacts, TopicReading

_MOST_QUERIES = 500
_LONGEST_TAIL = 1000
"""Unless --lag.read-tail asks for all."""


class Tails:
    """Wants a fetch where a commit and the log end both stand still, unless a proof already serves."""

    def __init__(
        self, measured: Measured, topics: Mapping[str, TopicHistory], facts: TopicFacts, rules: Rules
    ) -> None:
        self._measured, self._topics, self._facts, self._rules = measured, topics, facts, rules
        self._known = {name: topics[name].proofs_for(log) for name, log in self._logs() if name in topics}
        self._firsts: dict[TailQuery, int] = {}
        """The position that each fetch is for. It may resume an earlier one."""

    def queries(self, standing: Standing) -> list[TailQuery]:
        """The shortest tails first: they are the likeliest to hold nothing."""
        for name in filter(self._may_fetch, standing):
            for partition, firsts in standing[name].items():
                if self._end_stands(name, partition):
                    self._firsts.update(self._wanted(name, partition, firsts))
        return sorted(self._firsts, key=lambda query: query.end - query.position)[:_MOST_QUERIES]

    def proofs(self, answers: Iterable[TailAnswer]) -> dict[str, Proofs]:
        """By topic, the new proofs, and the old ones that still serve."""
        every = {name: dict(known) for name, known in self._known.items() if known}
        for query, clear_until, found_record in answers:
            proofs = every.setdefault(query.topic, {})
            proof = Proof(self._firsts[query], clear_until, found_record, query.end)
            others = [old for old in proofs.get(query.partition, ()) if old.first != proof.first]
            proofs[query.partition] = [*others, proof]
        return {name: self._serving(name, proofs) for name, proofs in every.items()}

    def _logs(self) -> Iterator[tuple[str, TopicReading]]:
        return ((name, self._measured.reading.topics[name]) for name in self._measured.rows)

    def _may_fetch(self, name: str) -> bool:
        if self._rules.tails == "permitted":
            return self._facts.may_read.get(name, name in self._topics and self._topics[name].may_read)
        return self._rules.tails == "always"

    def _end_stands(self, name: str, partition: int) -> bool:
        last_ends = self._topics[name].high_watermarks if name in self._topics else ()
        if partition < len(last_ends):
            return last_ends[partition] == self._measured.reading.topics[name].high_watermarks[partition]
        # A daemon's next poll will tell. A single read has no next one.
        return self._rules.tails == "always" or not self._rules.periodic

    def _wanted(self, name: str, partition: int, firsts: Sequence[int]) -> Iterator[tuple[TailQuery, int]]:
        end = self._measured.reading.topics[name].high_watermarks[partition]
        proofs, thrifty = self._known.get(name, {}).get(partition, ()), self._rules.tails != "always"
        for first in firsts:
            if thrifty and record_remains(proofs, first):
                return
            position = cleared_until(proofs, first)
            if position >= end or any(p.covers(first) and (p.found_record or p.end == end) for p in proofs):
                continue
            if not thrifty or end - position <= _LONGEST_TAIL:
                yield TailQuery(name, partition, position, end), first
            if thrifty:  # Should it find a record, that serves the lower positions too.
                return

    def _serving(self, name: str, proofs: Proofs) -> Proofs:
        """The last record that was found, and the proofs in which a group stands."""
        rows: list[Sequence[int]] = []
        serving = {}
        for partition, each in proofs.items():
            last_record = max((proof for proof in each if proof.found_record), default=None)
            if len(each) > 1 or last_record is None:
                rows = rows or [positions(row) for row in self._measured.rows[name].values()]
            if kept := [p for p in each if p is last_record or any(p.covers(row[partition]) for row in rows)]:
                serving[partition] = kept
        return serving
