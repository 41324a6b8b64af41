"""Open transactions that hold a group up. A read_committed consumer cannot pass the last stable offset."""

from collections.abc import Mapping

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import positions, readable
from lagexporter.lag.snapshot import Blocked, Cleared, TopicOffsets
from lagexporter.lag.topic_history import TopicHistory
from lagexporter.lag.transactions.proofs import Proofs, cleared_until, record_remains
from lagexporter.lag.transactions.standing import Standing
from lagexporter.model.reading import UNREADABLE, Offsets

_MARKER = 1
"""A consumer that has read all it can may stop this far short, at the marker of the transaction before."""


def stable_offsets_due(
    measured: Measured, standing: Standing, topics: Mapping[str, TopicHistory], proofs: Mapping[str, Proofs]
) -> dict[str, list[int]]:
    """By topic, the partitions to ask for. A last stable offset never falls, so one above the groups stays so."""
    due: dict[str, list[int]] = {}
    for name, by_partition in standing.items():
        log = measured.reading.topics[name]
        known = topics[name].stable_for(log) if name in topics else {}
        for partition, firsts in by_partition.items():
            stable, end = known.get(partition, UNREADABLE), log.high_watermarks[partition]
            each = proofs.get(name, {}).get(partition, ())
            highest = next((at for first in firsts if (at := cleared_until(each, first)) < end), None)
            if highest is not None and stable < end and stable <= highest + _MARKER:
                due.setdefault(name, []).append(partition)
    return due


def held_back(stable: Mapping[int, int], high_watermarks: Offsets) -> dict[int, int]:
    """Those of the last stable offsets that show an open transaction, or could not be read."""
    return {partition: offset for partition, offset in stable.items() if offset < high_watermarks[partition]}


def blocked(
    row: TopicOffsets, cleared: Cleared | None, open_at: Mapping[int, int], proofs: Proofs
) -> Blocked | None:
    """`open_at` is from `held_back`. None if the answer depends on what could not be read."""
    firsts, found = positions(row, cleared), {}
    for partition, stable in open_at.items():
        first, end = firsts[partition], row.log.high_watermarks[partition]
        if not readable(row, partition) or (stable == UNREADABLE and first < end):
            return None
        slack = 0 if record_remains(proofs.get(partition, ()), first) else _MARKER
        if first <= stable <= first + slack:
            found[partition] = end - stable
    return found
