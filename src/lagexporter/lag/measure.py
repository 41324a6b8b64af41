"""The first step: what a reading says by itself. A sum is None while one of its terms is unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lagexporter.lag.offsets import beyond_end, lags, owners
from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.model.reading import (
    NO_COMMIT,
    UNREADABLE,
    GroupReading,
    Offsets,
    Reading,
    TopicReading,
    filled,
)


class GroupOffsets(NamedTuple):
    """The part of a `GroupLag` that needs no history."""

    reading: GroupReading
    topics: Sequence[TopicOffsets]
    unavailable_topics: Mapping[str, str]
    total_lag: int | None
    unknown_partitions: int
    idle_members: int | None


class Measured(NamedTuple):
    reading: Reading
    groups: Mapping[str, GroupOffsets]
    rows: Mapping[str, Mapping[str, TopicOffsets]]
    """The groups' topics again, by topic and then by group. A topic that no group uses is left out."""

    @property
    def time(self) -> float:
        return self.reading.ends_read[1]


def measure(reading: Reading) -> Measured:
    groups = {group.name: _measure_group(group, reading) for group in reading.groups}
    rows: dict[str, dict[str, TopicOffsets]] = {}
    for name, group in groups.items():
        for row in group.topics:
            rows.setdefault(row.log.name, {})[name] = row
    return Measured(reading, groups, rows)


def measure_topic(group: GroupReading, log: TopicReading, commits: Offsets | None = None) -> TopicOffsets:
    if commits is None:
        commits = group.commits.get(log.name) or filled(NO_COMMIT, len(log.ends))
    listed = commits.tolist()  # Each pass over an array would make its numbers anew.
    uncommitted = listed.count(NO_COMMIT)
    committed = len(commits) - uncommitted
    known_lags = [lag for lag in lags(listed, log.ends) if lag is not None]
    commits_read = UNREADABLE not in listed
    summable = commits_read and committed > 0
    lost = [start - c for c, start in zip(listed, log.starts, strict=True) if start > c >= 0]
    ahead = map(beyond_end, listed, log.high_watermarks)
    return TopicOffsets(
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


def assigned_part(group: GroupReading, row: TopicOffsets) -> TopicOffsets:
    """The row as kafka_exporter's --no-offset.show-all sees it: a group that has assignments shows only those."""
    if not any(member.assignment for member in group.members or ()):
        return row
    owned = owners(group, row.log.name)
    commits = filled(NO_COMMIT, len(row.commits))
    for partition in range(len(commits)):
        if partition in owned:
            commits[partition] = row.commits[partition]
    return measure_topic(group, row.log, commits)


def _measure_group(group: GroupReading, reading: Reading) -> GroupOffsets:
    names = () if group.failure else sorted(group.topic_names())
    rows = [measure_topic(group, reading.topics[name]) for name in names if name in reading.topics]
    unavailable = {
        name: reading.unavailable_topics[name] for name in names if name in reading.unavailable_topics
    }
    unknown = sum(row.unknown_partitions for row in rows) + sum(
        commit != NO_COMMIT for name in unavailable for commit in group.commits.get(name, ())
    )
    sums = [row.lag for row in rows if row.lag is not None]
    return GroupOffsets(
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
