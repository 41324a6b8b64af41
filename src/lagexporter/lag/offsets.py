"""The rules for one partition's offsets.

Lag is Kafka's own number, end minus commit. Backlog is what can still be read: it starts at the later of the
commit and the log start.
"""

from collections.abc import Iterator, Sequence
from operator import sub
from typing import NamedTuple

from lagexporter.lag.snapshot import Cleared, TopicLag, TopicOffsets
from lagexporter.model.reading import UNREADABLE, GroupReading, Member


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


def position(commit: int, start: int) -> int:
    """The first offset that is still to be read."""
    return commit if commit > start else start


def positions(row: TopicOffsets, cleared: Cleared | None = None) -> Sequence[int]:
    """Meaningful where `readable` holds."""
    if row.within_log and not cleared:
        return row.commits.tolist()
    firsts = list(map(position, row.commits, row.log.starts))
    if cleared:
        for partition, offset in cleared.items():
            firsts[partition] = offset
    return firsts


def lags(commits: Sequence[int], ends: Sequence[int]) -> list[int | None]:
    return [
        None if commit < 0 or end < 0 else end - commit if end > commit else 0
        for commit, end in zip(commits, ends, strict=True)
    ]


def lags_within_log(row: TopicOffsets) -> list[int]:
    """What both `lags` and `backlogs` come to for such a row. Lists are twice as quick to go through as arrays."""
    return list(map(sub, row.log.ends.tolist(), row.commits.tolist()))


def backlogs(row: TopicOffsets, cleared: Cleared | None) -> list[int]:
    if row.within_log and not cleared:
        return lags_within_log(row)
    each = zip(positions(row, cleared), row.log.ends.tolist(), strict=True)
    return [end - first if end > first else 0 for first, end in each]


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
    each = zip(row.commits, lags(row.commits, log.ends), backlogs(row.offsets, row.cleared), strict=True)
    for partition, (commit, lag, backlog) in enumerate(each):
        yield PartitionLag(
            partition=partition,
            commit=_known(commit),
            commit_read=commit != UNREADABLE,
            start=_known(log.starts[partition]),
            end=_known(log.ends[partition]),
            lag=lag,
            backlog=backlog if readable(row.offsets, partition) else None,
            owner=owned.get(partition),
        )


def _known(offset: int) -> int | None:
    return offset if offset >= 0 else None
