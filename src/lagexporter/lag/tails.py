"""Which fetches past a commit are worth making, and what they prove."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import positions, readable
from lagexporter.lag.snapshot import Cleared, TopicOffsets
from lagexporter.lag.topic_history import Proof, Proofs, TopicHistory
from lagexporter.model.reading import Offsets, TailAnswer, TailQuery

_MOST_QUERIES = 500


class Tails:
    """Wants a fetch for each partition that stands still short of its end, unless a proof covers it."""

    def __init__(self, measured: Measured, topics: Mapping[str, TopicHistory]) -> None:
        self._in_use: defaultdict[str, Proofs] = defaultdict(dict)
        self._wanted: dict[TailQuery, list[int]] = {}
        """The positions that each fetch is for."""
        for name, rows in measured.rows.items():
            topic = topics.get(name) or TopicHistory()
            for group, row in rows.items():
                self._consider(topic, group, row)

    def _consider(self, topic: TopicHistory, group: str, row: TopicOffsets) -> None:
        name, ends = row.log.name, row.log.high_watermarks
        last_commits = topic.groups[group].commits if group in topic.groups else None
        for partition, (first, end) in enumerate(zip(positions(row), ends, strict=True)):
            if not readable(row, partition) or first >= end:
                continue
            if proof := topic.proofs.get((partition, first)):
                self._in_use[name][partition, first] = proof
                if proof.found_record or proof.end == end or proof.clear_until >= end:
                    continue
            if _same(last_commits, row.commits, partition) and _same(topic.high_watermarks, ends, partition):
                query = TailQuery(name, partition, proof.clear_until if proof else first, end)
                self._wanted.setdefault(query, []).append(first)

    def queries(self) -> list[TailQuery]:
        """The shortest tails first: they are the likeliest to hold nothing."""
        return sorted(self._wanted, key=lambda query: query.end - query.position)[:_MOST_QUERIES]

    def proofs(self, answers: Iterable[TailAnswer]) -> dict[str, Proofs]:
        """By topic, the new proofs, and the old ones at which a group still stands."""
        proofs = {name: dict(in_use) for name, in_use in self._in_use.items()}
        for query, clear_until, found_record in answers:
            for first in self._wanted[query]:
                proofs.setdefault(query.topic, {})[query.partition, first] = Proof(
                    clear_until, found_record, query.end
                )
        return proofs


def cleared(row: TopicOffsets, proofs: Proofs) -> Cleared | None:
    found = ((partition, proofs.get((partition, first))) for partition, first in enumerate(positions(row)))
    return {partition: proof.clear_until for partition, proof in found if proof} or None


def _same(last: Offsets | None, current: Offsets, partition: int) -> bool:
    """With nothing to compare, as in a single probe, the partition is taken to stand still."""
    return last is None or partition >= len(last) or last[partition] == current[partition]
