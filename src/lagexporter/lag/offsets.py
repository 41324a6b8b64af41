"""The rules for one partition's offsets.

Lag is Kafka's own number, end minus commit. Backlog is what can still be read: it starts at the later of the
commit and the log start.
"""

from collections.abc import Iterator, Sequence
from operator import gt, sub
from typing import NamedTuple

from lagexporter.lag.snapshot import Cleared, TopicLag, TopicOffsets
from lagexporter.model.reading import UNREADABLE, GroupReading, Member, Offsets


class PartitionLag(NamedTuple):
    partition: int
    commit: int | None
    commit_read: bool
    start: int | None
    end: int | None
    lag: int | None
    backlog: int | None
    owner: Member | None


def beyond_end(offset: int, high_watermark: int) -> int:
    """By how much an offset lies beyond the log. A commit may pass the last stable offset, so that is no limit."""
    return offset - high_watermark if offset > high_watermark >= 0 else 0


def total_beyond_end(offsets: Sequence[int], high_watermarks: Sequence[int]) -> int:
    if not any(map(gt, offsets, high_watermarks)):  # Several times as quick, and nearly always so.
        return 0
    return sum(map(beyond_end, offsets, high_watermarks))


def position_of_each(commits: Sequence[int], starts: Sequence[int]) -> list[int]:
    """The first offset that is still to be read."""
    return [commit if commit > start else start for commit, start in zip(commits, starts, strict=True)]


def positions(row: TopicOffsets, cleared: Cleared | None = None) -> Sequence[int]:
    """Meaningful where `readable` holds."""
    firsts = row.commits.tolist()
    if not row.within_log:
        firsts = position_of_each(firsts, row.log.starts.tolist())
    if cleared:
        for partition, offset in cleared.items():
            firsts[partition] = offset
    return firsts


def known(offsets: Offsets) -> Sequence[int | None]:
    return [offset if offset >= 0 else None for offset in offsets.tolist()]


def lag_of_each(commits: Sequence[int], ends: Sequence[int]) -> list[int | None]:
    return [
        None if commit < 0 or end < 0 else end - commit if end > commit else 0
        for commit, end in zip(commits, ends, strict=True)
    ]


def lags(row: TopicOffsets) -> Sequence[int | None]:
    return _differences(row) if row.within_log else lag_of_each(row.commits.tolist(), row.log.ends.tolist())


def backlogs(row: TopicOffsets, cleared: Cleared | None) -> list[int]:
    if row.within_log and not cleared:
        return _differences(row)
    each = zip(positions(row, cleared), row.log.ends.tolist(), strict=True)
    return [end - first if end > first else 0 for first, end in each]


def _differences(row: TopicOffsets) -> list[int]:
    """Making lists of the arrays first is quicker than going through them."""
    return list(map(sub, row.log.ends.tolist(), row.commits.tolist()))


def readable(row: TopicOffsets, partition: int) -> bool:
    log = row.log
    return UNREADABLE not in (
        row.commits[partition],
        log.starts[partition],
        log.ends[partition],
        log.high_watermarks[partition],
    )


def owners(group: GroupReading, topic: str) -> dict[int, Member]:
    return {p: member for member in group.members or () for p in member.assignment.get(topic, ())}


def partitions(group: GroupReading, row: TopicLag) -> Iterator[PartitionLag]:
    log, owned = row.log, owners(group, row.log.name)
    commits, starts, ends = known(row.commits), known(log.starts), known(log.ends)
    each = zip(lags(row.offsets), backlogs(row.offsets, row.cleared), strict=True)
    for partition, (lag, backlog) in enumerate(each):
        yield PartitionLag(
            partition=partition,
            commit=commits[partition],
            commit_read=row.commits[partition] != UNREADABLE,
            start=starts[partition],
            end=ends[partition],
            lag=lag,
            backlog=backlog if readable(row.offsets, partition) else None,
            owner=owned.get(partition),
        )
