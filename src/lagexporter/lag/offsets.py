"""Lag in offsets.

Lag is Kafka's own number, end minus commit. Backlog is what can still be read: it starts at the later of the
commit and the log start. A sum is None while one of its terms is unknown.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lagexporter.lag.snapshot import GroupLag, TopicLag
from lagexporter.model.reading import (
    NO_COMMIT,
    UNREADABLE,
    GroupReading,
    Member,
    Offsets,
    Reading,
    TopicReading,
    filled,
)


class PartitionLag(NamedTuple):
    partition: int
    commit: int | None
    commit_read: bool
    start: int | None
    end: int | None
    lag: int | None
    backlog: int | None
    owner: Member | None


def lags(commits: Sequence[int], ends: Offsets) -> list[int | None]:
    return [
        None if commit < 0 or end < 0 else end - commit if end > commit else 0
        for commit, end in zip(commits, ends, strict=True)
    ]


def positions(row: TopicLag) -> list[int]:
    """The first offset of each partition that is still to be read. Meaningful where `readable` holds."""
    firsts = [
        commit if commit > start else start for commit, start in zip(row.commits, row.log.starts, strict=True)
    ]
    if row.cleared:
        for partition, offset in row.cleared.items():
            firsts[partition] = offset
    return firsts


def backlogs(firsts: Sequence[int], ends: Offsets) -> list[int]:
    return [end - first if end > first else 0 for first, end in zip(firsts, ends, strict=True)]


def readable(row: TopicLag, partition: int) -> bool:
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
    each = zip(row.commits, lags(row.commits, log.ends), backlogs(positions(row), log.ends), strict=True)
    for partition, (commit, lag, backlog) in enumerate(each):
        yield PartitionLag(
            partition=partition,
            commit=_known(commit),
            commit_read=commit != UNREADABLE,
            start=_known(log.starts[partition]),
            end=_known(log.ends[partition]),
            lag=lag,
            backlog=backlog if readable(row, partition) else None,
            owner=owned.get(partition),
        )


def measure_topic(group: GroupReading, log: TopicReading, commits: Offsets | None = None) -> TopicLag:
    if commits is None:
        commits = group.commits.get(log.name) or filled(NO_COMMIT, len(log.ends))
    listed = commits.tolist()  # Each pass over an array would make its numbers anew.
    uncommitted = listed.count(NO_COMMIT)
    committed = len(commits) - uncommitted
    known_lags = [lag for lag in lags(listed, log.ends) if lag is not None]
    commits_read = UNREADABLE not in listed
    summable = commits_read and committed > 0
    # A commit may pass the last stable offset, so "ahead" goes by the high watermark.
    lost = [start - c for c, start in zip(listed, log.starts, strict=True) if start > c >= 0]
    ahead = [c - end for c, end in zip(listed, log.high_watermarks, strict=True) if c > end >= 0]
    return TopicLag(
        log=log,
        commits=commits,
        commit_sum=sum(listed) - NO_COMMIT * uncommitted if summable else None,
        lag=sum(known_lags) if summable and len(known_lags) == committed else None,
        unknown_partitions=committed - len(known_lags),
        uncommitted_partitions=uncommitted if commits_read else None,
        uncommitted_backlog=_uncommitted_backlog(log, listed) if commits_read else None,
        unassigned_partitions=_unassigned(group, log.name, commits, committed) if commits_read else None,
        lost=sum(lost) if summable and _read_where_committed(log.starts, commits) else None,
        ahead=sum(ahead) if summable and _read_where_committed(log.high_watermarks, commits) else None,
    )


def assigned_part(group: GroupReading, row: TopicLag) -> TopicLag:
    """The row as kafka_exporter's --no-offset.show-all sees it: a group that has assignments shows only those."""
    if not any(member.assignment for member in group.members or ()):
        return row
    owned = owners(group, row.log.name)
    commits = filled(NO_COMMIT, len(row.commits))
    for partition in range(len(commits)):
        if partition in owned:
            commits[partition] = row.commits[partition]
    return measure_topic(group, row.log, commits)


def measure_group(group: GroupReading, reading: Reading) -> GroupLag:
    names = () if group.failure else sorted(group.topic_names())
    rows = [measure_topic(group, reading.topics[name]) for name in names if name in reading.topics]
    unavailable = {
        name: reading.unavailable_topics[name] for name in names if name in reading.unavailable_topics
    }
    unknown = sum(row.unknown_partitions for row in rows) + sum(
        commit != NO_COMMIT for name in unavailable for commit in group.commits.get(name, ())
    )
    sums = [row.lag for row in rows if row.lag is not None]
    return GroupLag(
        reading=group,
        topics=rows,
        unavailable_topics=unavailable,
        total_lag=sum(sums) if sums and not (unknown or unavailable or group.hides_topics) else None,
        unknown_partitions=unknown,
        idle_members=_idle_members(group),
    )


def _idle_members(group: GroupReading) -> int | None:
    if group.members is None or not group.consumes:
        return None
    return sum(not member.assignment for member in group.members)


def _known(offset: int) -> int | None:
    return offset if offset >= 0 else None


def _read_where_committed(offsets: Offsets, commits: Offsets) -> bool:
    return UNREADABLE not in offsets or all(o >= 0 for o, c in zip(offsets, commits, strict=True) if c >= 0)


def _uncommitted_backlog(log: TopicReading, commits: Sequence[int]) -> int | None:
    if NO_COMMIT not in commits:
        return 0
    spans = [(s, e) for c, s, e in zip(commits, log.starts, log.ends, strict=True) if c == NO_COMMIT]
    if any(start < 0 or end < 0 for start, end in spans):
        return None
    return sum([end - start for start, end in spans if end > start])


def _unassigned(group: GroupReading, topic: str, commits: Offsets, committed: int) -> int | None:
    if group.members is None:
        return None
    return committed - sum(0 <= p < len(commits) and commits[p] >= 0 for p in owners(group, topic))
