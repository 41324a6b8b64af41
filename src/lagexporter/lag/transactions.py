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


def cleared(row: TopicOffsets, proofs: Proofs) -> Cleared | None:
    if not proofs:
        return None
    firsts = positions(row)
    reached = {partition: cleared_until(each, firsts[partition]) for partition, each in proofs.items()}
    return {partition: offset for partition, offset in reached.items() if offset > firsts[partition]} or None


def weighed(row: TopicOffsets, backlogs: list[int], topic: TopicHistory, rules: Rules) -> list[int]:
    """The backlogs as they are held against the tolerance: a record that a fetch has found exceeds it."""
    if rules.tolerates_records or not topic.proofs or row.share_lags is not None:
        return backlogs
    if min(filter(None, backlogs), default=0) > rules.tolerance:
        return backlogs
    each = zip(backlogs, positions(row), topic.last_records, strict=True)
    return [
        backlog + rules.tolerance if backlog and first <= record else backlog
        for backlog, first, record in each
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
        slack = 0 if first <= topic.last_records[partition] else MARKER
        if first <= stable <= first + slack:
            found[partition] = end - stable
    return found
