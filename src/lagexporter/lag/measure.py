"""The first step: what a reading says by itself. A sum is None while one of its terms is unknown."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import gt, le
from typing import NamedTuple

from lagexporter.lag.offsets import beyond_end, lag_of_each, lost_of_each, owners, total_beyond_end
from lagexporter.lag.snapshot import GroupLag, TopicLag, TopicOffsets
from lagexporter.model.reading import (
    NO_COMMIT,
    UNREADABLE,
    GroupReading,
    Offsets,
    Problem,
    Reading,
    TopicReading,
    filled,
)


class Measured(NamedTuple):
    reading: Reading
    groups: Mapping[str, GroupLag]
    rows: Mapping[str, Mapping[str, TopicOffsets]]
    """The groups' topics again, by topic and then by group. A topic that no group uses is left out."""

    @property
    def time(self) -> float:
        """In steady seconds."""
        return self.reading.ends_read[1]


def measure(reading: Reading) -> Measured:
    reading = _without_contradictions(reading)
    logs = {name: _Log(log) for name, log in reading.topics.items()}
    groups = {group.name: _measure_group(group, reading, logs) for group in reading.groups}
    rows: dict[str, dict[str, TopicOffsets]] = {}
    for name, group in groups.items():
        for row in group.topics:
            rows.setdefault(row.log.name, {})[name] = row.offsets
    return Measured(reading, groups, rows)


def measure_topic(group: GroupReading, log: TopicReading, commits: Offsets | None = None) -> TopicOffsets:
    return _Log(log).measure(group, commits)


class _Log:
    """A topic's offsets, prepared once for all of its groups. Each pass over an array would make its numbers anew."""

    def __init__(self, log: TopicReading) -> None:
        self._log = log
        self._starts, self._ends = log.starts.tolist(), log.ends.tolist()
        self._high_watermarks = log.high_watermarks.tolist()
        self._wholly_read = UNREADABLE not in self._starts + self._ends + self._high_watermarks
        self._end_sum = sum(self._ends)

    def measure(self, group: GroupReading, commits: Offsets | None = None) -> TopicOffsets:
        log = self._log
        if commits is None:
            commits = group.commits.get(log.name) or filled(NO_COMMIT, len(log.ends))
        listed = commits.tolist()
        plain = self._wholly_read and group.share_lags is None
        if not (plain and all(map(le, self._starts, listed)) and all(map(le, listed, self._ends))):
            return self._measure_each(group, commits, listed)
        commit_sum, unassigned = sum(listed), _unassigned(group, log.name, listed, len(listed))
        return TopicOffsets(log, commits, commit_sum, self._end_sum - commit_sum, unassigned)

    def _measure_each(self, group: GroupReading, commits: Offsets, listed: list[int]) -> TopicOffsets:
        """The rule for any row, partition by partition."""
        log, starts, high_watermarks = self._log, self._starts, self._high_watermarks
        uncommitted = listed.count(NO_COMMIT)
        committed = len(listed) - uncommitted
        share_lags = _share_lags(group, log)
        known_lags = [lag for lag in lag_of_each(listed, self._ends, share_lags) if lag is not None]
        lags_read = len(known_lags) == committed
        commits_read = UNREADABLE not in listed
        summable = commits_read and committed > 0
        ends_read = _read_where_committed(high_watermarks, listed)
        shares_read = share_lags is None or (lags_read and ends_read)
        loss_known = shares_read and _read_where_committed(starts, listed)
        return TopicOffsets(
            log=log,
            commits=commits,
            wholly_read=self._wholly_read and commits_read and lags_read,
            within_log=False,
            commit_sum=sum(listed) - NO_COMMIT * uncommitted if summable else None,
            lag=sum(known_lags) if summable and lags_read else None,
            unknown_partitions=committed - len(known_lags),
            uncommitted_partitions=uncommitted if commits_read else None,
            uncommitted_backlog=self._uncommitted_backlog(listed) if commits_read else None,
            unassigned_partitions=_unassigned(group, log.name, listed, committed) if commits_read else None,
            lost=sum(lost_of_each(listed, log, share_lags)) if summable and loss_known else None,
            ahead=total_beyond_end(listed, high_watermarks) if summable and ends_read else None,
            share_lags=share_lags,
        )

    def _uncommitted_backlog(self, commits: Sequence[int]) -> int | None:
        if NO_COMMIT not in commits:
            return 0
        spans = [(s, e) for c, s, e in zip(commits, self._starts, self._ends, strict=True) if c == NO_COMMIT]
        if any(start < 0 or end < 0 for start, end in spans):
            return None
        return sum([end - start for start, end in spans if end > start])


def assigned_part(group: GroupReading, row: TopicOffsets) -> TopicOffsets:
    """The row as kafka_exporter's --no-offset.show-all sees it: a group that has assignments shows only those."""
    if not (group.owners_known and any(member.assignment for member in group.members or ())):
        return row
    owned = owners(group, row.log.name)
    commits = array("q", [commit if p in owned else NO_COMMIT for p, commit in enumerate(row.commits)])
    return measure_topic(group, row.log, commits)


def _measure_group(group: GroupReading, reading: Reading, logs: Mapping[str, _Log]) -> GroupLag:
    rows, unavailable, known_lags, unknown = [], {}, [], 0
    for name in () if group.failure else sorted(group.topic_names()):
        if name in logs:
            rows.append(TopicLag(row := logs[name].measure(group)))
            unknown += row.unknown_partitions
            if row.lag is not None:
                known_lags.append(row.lag)
        elif name in reading.unavailable_topics:
            unavailable[name] = reading.unavailable_topics[name]
            unknown += sum(commit != NO_COMMIT for commit in group.commits.get(name, ()))
    total_lag = sum(known_lags) if known_lags and not (unknown or unavailable or group.hides_topics) else None
    return GroupLag(group, rows, unavailable, total_lag, unknown, _idle_members(group))


def _idle_members(group: GroupReading) -> int | None:
    if not (group.owners_known and group.consumes):
        return None
    return len([member for member in group.members or () if not member.assignment])


def _share_lags(group: GroupReading, log: TopicReading) -> Offsets | None:
    if group.share_lags is None:
        return None
    return group.share_lags.get(log.name) or filled(UNREADABLE, len(log.ends))


def _read_where_committed(offsets: Sequence[int], commits: Sequence[int]) -> bool:
    return UNREADABLE not in offsets or all(o >= 0 for o, c in zip(offsets, commits, strict=True) if c >= 0)


def _unassigned(group: GroupReading, topic: str, commits: Sequence[int], committed: int) -> int | None:
    if not group.owners_known:
        return None
    if not group.members:
        return committed
    count = len(commits)
    return committed - len([p for p in owners(group, topic) if 0 <= p < count and commits[p] >= 0])


def _without_contradictions(reading: Reading) -> Reading:
    """Offsets that cannot all be true, as a leader or a topic changed during the read, count as unreadable."""
    found = {name: wrong for name, log in reading.topics.items() if (wrong := _contradictory(log))}
    if not found:
        return reading
    mended = {name: _blanked(reading.topics[name], partitions) for name, partitions in found.items()}
    name = min(found)
    times, example = sum(map(len, found.values())), f"partition {name}:{found[name][0]}"
    problems = [*reading.problems, Problem("ends", "contradictory_offsets", times, example)]
    return replace(reading, topics={**reading.topics, **mended}, problems=problems)


def _contradictory(log: TopicReading) -> list[int]:
    """The high watermark is read last, and never falls."""
    ends = log.high_watermarks
    if not any(map(gt, log.starts, ends)) and (log.ends is ends or not any(map(gt, log.ends, ends))):
        return []
    earlier = map(max, log.starts, log.ends)
    return [p for p, (offset, end) in enumerate(zip(earlier, ends, strict=True)) if beyond_end(offset, end)]


def _blanked(log: TopicReading, partitions: list[int]) -> TopicReading:
    starts, high_watermarks, ends = log.starts[:], log.high_watermarks[:], log.ends[:]
    for partition in partitions:
        starts[partition] = high_watermarks[partition] = ends[partition] = UNREADABLE
    return replace(log, starts=starts, high_watermarks=high_watermarks, ends=ends)
