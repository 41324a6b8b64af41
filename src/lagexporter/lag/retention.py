"""Unread records that retention has deleted, or will."""

from collections.abc import Sequence
from itertools import repeat
from math import inf

from lagexporter.lag.facts import Facts
from lagexporter.lag.progress import NOT_STUCK, Progress, Step
from lagexporter.lag.rates import Flows, partition_rates, total
from lagexporter.lag.snapshot import Age

_FAR_FASTER = 2.5
"""Times a member's own pace. Commits of whole batches can make one poll's step twice the next one's."""


def note_losses(
    progress: Progress,
    step: Step,
    owned: Sequence[int],
    last_starts: Sequence[int],
    now: float,
    tolerance: int,
) -> None:
    """For one member's partitions, before the step is observed."""
    starts, ends, read, marks = step.row.log.starts, step.row.log.high_watermarks, step.read, progress.marks
    before = marks[-1].read if marks else read
    waited = [p for p in owned if progress.commits[p] >= 0 and progress.stalled_since[p] != NOT_STUCK]
    advanced = [p for p in owned if p < len(last_starts) and starts[p] > last_starts[p] >= 0]
    passed = any(starts[p] - tolerance > read[p] for p in set(advanced).intersection(waited))
    if passed:
        progress.deletes_what_it_read = False
    elif any(starts[p] in (before[p], read[p]) and starts[p] < ends[p] for p in advanced):
        progress.deletes_what_it_read = True
    followed = [
        p for p in waited if step.moved[p] and before[p] < starts[p] - tolerance and read[p] >= starts[p]
    ]
    jumped = bool(followed and marks) and _discount_jump(progress, step, owned, followed, now)
    if (passed or jumped) and progress.overtaken_at < now:
        progress.overtaken, progress.overtaken_at = progress.overtaken + 1, now


def _discount_jump(
    progress: Progress, step: Step, owned: Sequence[int], followed: Sequence[int], now: float
) -> bool:
    """Whether commits that the log start had passed have jumped after it. What they skipped is no progress."""
    *earlier, last = progress.marks
    committed_at, read = min(last.times[p] for p in owned), step.read
    if progress.deletes_what_it_read or min(progress.level_at[p] for p in owned) >= committed_at:
        return False
    before = next(
        (mark for mark in reversed(earlier) if min(mark.times[p] for p in owned) < committed_at), None
    )
    if before is None:
        return False
    pace = sum(last.read[p] - before.read[p] for p in owned) / (
        committed_at - min(before.times[p] for p in owned)
    )
    could_read = pace * (now - committed_at)
    advance = sum(read[p] - last.read[p] for p in owned if last.read[p] >= 0)
    if advance <= _FAR_FASTER * could_read:
        return False
    for p in followed:
        progress.skip(p, repeat(round((read[p] - last.read[p]) * (1 - could_read / advance))))
    return True


def time_to_loss(facts: Facts, flows: Flows, age: Age) -> float | None:
    """The sooner of what the log start's moves and the retention time say. None if neither says that it will come."""
    if (facts.offsets.lost or 0) > facts.rules.tolerance * len(facts.unread):
        return 0.0
    if facts.progress.first_stalled == NOT_STUCK:
        return None
    standing, times = facts.nearly_stuck(), []
    if facts.topic.start_moves and not facts.progress.deletes_what_it_read:
        times.append(_by_log_start(facts, flows, standing))
    if (left := _left_by_time(facts, age)) is not None and not _size_is_unknown(facts):
        # The oldest unread record grows older by the share of the input that is not read.
        ageing = [
            flow.growth / flow.input for _, flow in flows if flow and (flow.slope or 0) > 0 and flow.input
        ]
        if (speed := 1.0 if standing or facts.have_left() else max(ageing, default=0)) > 0:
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
    return min(left, _by_log_start(facts, flows, set(range(len(facts.unread)))))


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
        lead = log.high_watermarks[p] - facts.unread[p] - log.starts[p] - speed * (facts.now - moved_at)
        if (closing := speed if p in standing else speed - reading) > 0:
            soonest = min(soonest, max(lead, 0) / closing)
    return soonest
