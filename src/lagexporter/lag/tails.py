"""What fetches have proved about the offsets past a commit, and which fetches are worth making."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lagexporter.lag.offsets import positions, readable
from lagexporter.lag.snapshot import TopicLag
from lagexporter.model.reading import Offsets, TailAnswer, TailQuery

_MOST_QUERIES = 500

_Place = tuple[str, int, int]


class _Proof(NamedTuple):
    clear_until: int
    found_record: bool
    end: int


class Tails:
    def __init__(self) -> None:
        self._proofs: dict[_Place, _Proof] = {}
        self._in_use: dict[_Place, _Proof] = {}
        self._wanted: dict[TailQuery, list[_Place]] = {}

    def consider(self, row: TopicLag, last_commits: Offsets | None, last_ends: Offsets | None) -> None:
        """Want a fetch for each partition that stands still short of its end, unless a proof covers it."""
        ends = row.log.high_watermarks
        for partition, first in enumerate(positions(row)):
            if not readable(row, partition) or first >= ends[partition]:
                continue
            place = row.log.name, partition, first
            proof = self._proofs.get(place)
            if proof:
                self._in_use[place] = proof
                if proof.found_record or proof.end == ends[partition] or proof.clear_until >= ends[partition]:
                    continue
            if _same(last_commits, row.commits, partition) and _same(last_ends, ends, partition):
                query = TailQuery(
                    row.log.name, partition, proof.clear_until if proof else first, ends[partition]
                )
                self._wanted.setdefault(query, []).append(place)

    def queries(self) -> list[TailQuery]:
        """The shortest tails first: they are the likeliest to hold nothing."""
        return sorted(self._wanted, key=lambda query: query.end - query.position)[:_MOST_QUERIES]

    def learn(self, answers: Iterable[TailAnswer]) -> None:
        """Ends a poll's round: proofs that no row used are dropped."""
        for query, clear_until, found_record in answers:
            proof = _Proof(clear_until, found_record, query.end)
            self._in_use.update(dict.fromkeys(self._wanted[query], proof))
        self._proofs, self._in_use, self._wanted = self._in_use, {}, {}

    def cleared(self, row: TopicLag) -> dict[int, int] | None:
        proofs = ((p, self._proofs.get((row.log.name, p, first))) for p, first in enumerate(positions(row)))
        return {partition: proof.clear_until for partition, proof in proofs if proof} or None

    def forget(self, topic: str) -> None:
        self._proofs = {place: proof for place, proof in self._proofs.items() if place[0] != topic}


def _same(last: Offsets | None, current: Offsets, partition: int) -> bool:
    """With nothing to compare, as in a single probe, the partition is taken to stand still."""
    return last is None or partition >= len(last) or last[partition] == current[partition]
