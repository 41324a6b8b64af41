"""What fetches have shown of a topic's tails."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lagexporter.lag.offsets import positions
from lagexporter.lag.snapshot import Cleared, TopicOffsets


class Proof(NamedTuple):
    """Only markers and aborted records lie from `first` to `clear_until`. The log then ended at `end`."""

    first: int
    clear_until: int
    found_record: bool
    """At `clear_until`."""
    end: int

    def covers(self, position: int) -> bool:
        return self.first <= position <= self.clear_until


Proofs = Mapping[int, Sequence[Proof]]
"""By partition."""


def cleared_until(proofs: Sequence[Proof], position: int) -> int:
    """The first offset from a position on that may hold a record."""
    return max((proof.clear_until for proof in proofs if proof.covers(position)), default=position)


def record_remains(proofs: Sequence[Proof], position: int) -> bool:
    """A record that was found is still to be read by every group at or below it."""
    return any(proof.found_record and position <= proof.clear_until for proof in proofs)


def clearing(proofs: Proofs) -> Proofs:
    """The partitions on which some offsets were cleared. On most, a fetch finds a record at once."""
    return {p: each for p, each in proofs.items() if any(proof.first < proof.clear_until for proof in each)}


def cleared(row: TopicOffsets, proofs: Proofs) -> Cleared | None:
    firsts = positions(row)
    reached = {partition: cleared_until(each, firsts[partition]) for partition, each in proofs.items()}
    return {partition: offset for partition, offset in reached.items() if offset > firsts[partition]} or None
