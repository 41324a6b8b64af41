"""Unread records that retention has deleted, or will."""

from collections.abc import Sequence
from itertools import repeat
from math import inf
from operator import le

from lagexporter.lag.facts import Facts
from lagexporter.lag.offsets import is_stage_topic
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.rates import Flows, partition_rates, total
from lagexporter.lag.rhythm import have_left
from lagexporter.lag.snapshot import Age

_FAR_FASTER = 2.5
"""Times a member's own pace. Commits of whole batches can make one poll's step twice the next one's."""


def may_have_lost(facts: Facts) -> bool:
    """Whether the log start has reached a commit of the last poll."""
    return bool(facts.topic.start_moves) and any(map(le, facts.progress.commits, facts.offsets.log.starts))


def note_losses(facts: Facts, owned: Sequence[int]) -> None:
    """For one member's partitions, before the step is observed."""
    progress, log, read, tolerance = facts.progress, facts.offsets.log, facts.step.read, facts.rules.tolerance
    if not progress.marks:
        return
    before, last_starts = progress.marks[-1].read, facts.topic.last_starts
    advanced = [p for p in owned if p < len(last_starts) and log.starts[p] > last_starts[p] >= 0]
    waited = {p for p in owned if progress.commits[p] >= 0 and progress.stalled_since[p] != NOT_STUCK}
    passed = any(log.starts[p] - tolerance > read[p] for p in waited.intersection(advanced))
    if passed:
        progress.deletes_what_it_read = False
    elif is_stage_topic(facts.group.name, facts.name) or any(
        log.starts[p] in (before[p], read[p]) and log.starts[p] < log.high_watermarks[p] for p in advanced
    ):
        progress.deletes_what_it_read = True
    followed = [p for p in waited if before[p] < log.starts[p] - tolerance and read[p] >= log.starts[p]]
    jumped = bool(followed) and not progress.deletes_what_it_read and _discount_jump(facts, owned, followed)
    if (passed or jumped) and progress.overtaken_at < facts.now:
        progress.overtaken, progress.overtaken_at = progress.overtaken + 1, facts.now


def _discount_jump(facts: Facts, owned: Sequence[int], followed: Sequence[int]) -> bool:
    """Whether commits that the log start had passed have jumped after it. What they skipped is no progress."""
    progress, read = facts.progress, facts.step.read
    points = {min(mark.times[p] for p in owned): mark.read for mark in progress.marks}
    if len(points) < 2:
        return False
    *_, (earlier, read_earlier), (last, read_last) = points.items()
    if min(progress.level_at[p] for p in owned) >= last:  # It was keeping up, so it may well read faster.
        return False
    pace = sum(read_last[p] - read_earlier[p] for p in owned) / (last - earlier)
    could_read = pace * (facts.now - last)
    advance = sum(read[p] - read_last[p] for p in owned if read_last[p] >= 0)
    if advance <= _FAR_FASTER * could_read:
        return False
    for p in followed:
        progress.skip(p, repeat(round((read[p] - read_last[p]) * (1 - could_read / advance))))
    return True


def time_to_loss(facts: Facts, flows: Flows, age: Age) -> float | None:
    """The sooner of what the log start's moves and the retention time say. None if neither says that it will come."""
    if (facts.offsets.lost or 0) > facts.rules.tolerance * len(facts.step.unread):
        return 0.0
    if facts.progress.first_stalled == NOT_STUCK:
        return None
    standing, times = set(facts.nearly_stuck), []
    if facts.topic.start_moves and not facts.progress.deletes_what_it_read:
        times.append(_by_log_start(facts, flows, standing))
    if (left := _left_by_time(facts, age)) is not None and not _size_is_unknown(facts):
        # The oldest unread record grows older by the share of the input that is not read.
        ageing = [
            flow.growth / flow.input for _, flow in flows if flow and (flow.slope or 0) > 0 and flow.input
        ]
        if (speed := 1.0 if standing or have_left(facts) else max(ageing, default=0)) > 0:
            times.append(max(left, 0) / speed)
    return soonest if (soonest := min(times, default=inf)) < inf else None


def retention_left(facts: Facts, flows: Flows, age: Age) -> float | None:
    """How long the oldest unread record is sure to be kept."""
    left = _left_by_time(facts, age)
    if left is None or facts.progress.first_stalled == NOT_STUCK:
        return left
    if _size_is_unknown(facts):
        return None
    if not facts.topic.start_moves or facts.progress.deletes_what_it_read:
        return left
    return min(left, _by_log_start(facts, flows, set(range(len(facts.step.unread)))))


def _left_by_time(facts: Facts, age: Age) -> float | None:
    seconds = facts.topic.retention_seconds
    return None if seconds is None or age.most == inf else seconds - age.most


def _size_is_unknown(facts: Facts) -> bool:
    """Offsets do not tell bytes. So under retention.bytes, only a log start that moves says when records go."""
    if not (facts.topic.retention and facts.topic.retention.by_size):
        return False
    return not any(facts.topic.deletion(p, facts.now) for p in facts.topic.start_moves)


def _by_log_start(facts: Facts, flows: Flows, standing: set[int]) -> float:
    """Segments are deleted whole. So the start is taken to be where it would be if it moved evenly."""
    behind = standing.union(*(worker.assignment[facts.name] for worker, flow in flows if flow and flow.busy))
    flow, soonest = total(flows), inf
    rates = partition_rates(facts, flow.began if flow else facts.now)
    for p in behind.intersection(facts.topic.start_moves):
        if facts.progress.stalled_since[p] == NOT_STUCK or not (
            deletion := facts.topic.deletion(p, facts.now)
        ):
            continue
        (moved_at, speed), (arriving, reading) = deletion, rates[p]
        if facts.topic.retention and facts.topic.retention.by_size:
            speed = max(speed, arriving)
        log = facts.offsets.log
        lead = log.high_watermarks[p] - facts.step.unread[p] - log.starts[p] - speed * (facts.now - moved_at)
        if (closing := speed if p in standing else speed - reading) > 0:
            soonest = min(soonest, max(lead, 0) / closing)
    return soonest
