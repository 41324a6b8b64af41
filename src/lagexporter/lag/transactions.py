"""What lies between a commit and the log end, by the proofs: records, only markers, or an open transaction."""

from collections.abc import Sequence

from lagexporter.lag.offsets import positions
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Blocked, Cleared, TopicOffsets
from lagexporter.lag.topic_history import Proof, Proofs, TopicHistory
from lagexporter.model.reading import UNREADABLE

MARKER = 1
"""A consumer that has read all it can may stop this far short, at the marker of the transaction before."""
_NOT_BLOCKED: Blocked = {}


def cleared_until(proofs: Sequence[Proof], position: int) -> int:
    """The first offset from a position on that may hold a record."""
    return max((proof.clear_until for proof in proofs if proof.covers(position)), default=position)


def record_remains(proofs: Sequence[Proof], position: int) -> bool:
    """A record that was found is still to be read by every group at or below it."""
    return any(proof.found_record and position <= proof.clear_until for proof in proofs)


def cleared(row: TopicOffsets, proofs: Proofs) -> Cleared | None:
    if not proofs:
        return None
    firsts = positions(row)
    reached = {partition: cleared_until(each, firsts[partition]) for partition, each in proofs.items()}
    return {partition: offset for partition, offset in reached.items() if offset > firsts[partition]} or None


def weighed(row: TopicOffsets, backlogs: list[int], proofs: Proofs, rules: Rules) -> list[int]:
    """The backlogs as they are held against the tolerance: a record that a fetch has found exceeds it."""
    if rules.tolerates_records or not proofs or row.share_lags is not None:
        return backlogs
    if min(filter(None, backlogs), default=0) > rules.tolerance:
        return backlogs
    return [
        backlog + rules.tolerance if backlog and record_remains(proofs.get(p, ()), first) else backlog
        for p, (backlog, first) in enumerate(zip(backlogs, positions(row), strict=True))
    ]


def blocked(row: TopicOffsets, cleared: Cleared | None, topic: TopicHistory) -> Blocked | None:
    """A read_committed consumer cannot pass the last stable offset. None if that could not be read."""
    if not topic.open_at:
        return _NOT_BLOCKED
    firsts, found = positions(row, cleared), {}
    for partition, stable in topic.open_at.items():
        first, end = firsts[partition], row.log.high_watermarks[partition]
        if stable == UNREADABLE and first < end:
            return None
        slack = 0 if record_remains(topic.proofs.get(partition, ()), first) else MARKER
        if first <= stable <= first + slack:
            found[partition] = end - stable
    return found
