"""The rules for one partition's offsets.

Lag is Kafka's own number, end minus commit. Backlog is what can still be read: it starts at the later of the
commit and the log start.

A share group acknowledges records in any order, and its stored start offset trails. So its lag is the broker's own
count, and its backlog is no more than that.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import gt, sub

from lagexporter.lag.snapshot import Cleared, TopicOffsets
from lagexporter.model.reading import UNREADABLE, GroupReading, Member, Offsets, TopicReading

# Kafka Streams names the topics between its stages after the application, whose name is also its group's.
_BETWEEN_STAGES = ("-repartition", "-subscription-registration-topic", "-subscription-response-topic")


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


def lag_of_each(commits: Sequence[int], ends: Sequence[int], share_lags: Offsets | None) -> list[int | None]:
    if share_lags is not None:
        return [lag if min(start, lag) >= 0 else None for start, lag in zip(commits, share_lags, strict=True)]
    return [
        None if commit < 0 or end < 0 else end - commit if end > commit else 0
        for commit, end in zip(commits, ends, strict=True)
    ]


def lags(row: TopicOffsets) -> Sequence[int | None]:
    if row.within_log:
        return _differences(row.log.ends, row.commits)
    return lag_of_each(row.commits.tolist(), row.log.ends.tolist(), row.share_lags)


def left_before(row: TopicOffsets, partition: int, first: int, goal: int) -> int:
    """How many offsets from the position `first` up to the goal are still to be read."""
    left = max(goal - first, 0)
    if row.share_lags is not None and row.share_lags[partition] >= 0:
        return min(left, row.share_lags[partition])
    return left


def lost_of_each(commits: Sequence[int], log: TopicReading, share_lags: Offsets | None) -> list[int]:
    """Offsets that were deleted unread. For a share group, as many as its lag proves."""
    each = zip(commits, log.starts, strict=True)
    passed = [start - commit if start > commit >= 0 else 0 for commit, start in each]
    if share_lags is None:
        return passed
    kept = map(sub, log.high_watermarks, log.starts)
    return [min(most, max(lag - room, 0)) for most, lag, room in zip(passed, share_lags, kept, strict=True)]


def backlogs(row: TopicOffsets, cleared: Cleared | None) -> list[int]:
    return _left_of_each(row, cleared, row.log.ends)


def unread_of_each(row: TopicOffsets, cleared: Cleared | None) -> list[int]:
    """The backlog, and what an open transaction holds back under read_committed. Status and age go by this."""
    return _left_of_each(row, cleared, row.log.high_watermarks)


def _left_of_each(row: TopicOffsets, cleared: Cleared | None, ends: Offsets) -> list[int]:
    if row.within_log and not cleared:
        return _differences(ends, row.commits)
    each = zip(positions(row, cleared), ends.tolist(), strict=True)
    return [left_before(row, partition, first, end) for partition, (first, end) in enumerate(each)]


def _differences(ends: Offsets, commits: Offsets) -> list[int]:
    """Making lists of the arrays first is quicker than going through them."""
    return list(map(sub, ends.tolist(), commits.tolist()))


def readable(row: TopicOffsets, partition: int) -> bool:
    log = row.log
    if row.share_lags is not None and row.share_lags[partition] < 0 <= row.commits[partition]:
        return False
    offsets = row.commits, log.starts, log.ends, log.high_watermarks
    return UNREADABLE not in [each[partition] for each in offsets]


def owners(group: GroupReading, topic: str) -> dict[int, Member]:
    """Where several members of a share group have a partition, one of them."""
    return {p: member for member in group.members or () for p in member.assignment.get(topic, ())}


def sole_owners(group: GroupReading, topic: str) -> dict[int, Member]:
    """None in a share group, where no one member is to blame for a partition."""
    return {} if group.type == "share" else owners(group, topic)


def is_stage_topic(group: str, topic: str) -> bool:
    """Whether a Streams application writes this topic for itself to read. It deletes what it has read there."""
    return topic.endswith(_BETWEEN_STAGES) and topic.startswith(f"{group}-")
