"""Unread records that retention has deleted, or will."""

from collections.abc import Sequence, Set
from itertools import repeat
from math import inf
from operator import le

from lagexporter.lag.facts import Facts
from lagexporter.lag.offsets import is_stage_topic
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.rates import spans_of
from lagexporter.lag.rhythm import have_left
from lagexporter.lag.snapshot import Age

_FAR_FASTER = 2.5
"""Times a member's own pace. Commits of whole batches can make one poll's step twice the next one's."""


def may_have_lost(facts: Facts) -> bool:
    """Whether the log start has reached a commit of the last poll."""
    return bool(facts.topic.start_moves) and any(map(le, facts.progress.commits, facts.row.log.starts))


def note_losses(facts: Facts, owned: Sequence[int]) -> None:
    """For one member's partitions, before the step is observed."""
    progress, log, read, tolerance = facts.progress, facts.row.log, facts.step.read, facts.rules.tolerance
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
    could_read = max(pace, 0) * (facts.now - last)
    advance = sum(read[p] - read_last[p] for p in owned if read_last[p] >= 0)
    if advance <= _FAR_FASTER * could_read:
        return False
    for p in followed:
        progress.skip(p, repeat(round((read[p] - read_last[p]) * (1 - could_read / advance))))
    return True


def time_to_loss(facts: Facts, age: Age) -> float | None:
    """The sooner of what the log start's moves and the retention time say. None if neither says that it will come."""
    if (facts.row.offsets.lost or 0) > facts.rules.tolerance * len(facts.step.level):
        return 0.0
    if False not in facts.step.level and not facts.nearly_stuck:
        return None
    soonest = _by_log_start(facts, standing=set(facts.nearly_stuck))
    if (left := retention_left(facts, age, by_start=False)) is not None:
        # The oldest unread record grows older by the share of the input that is not read.
        ageing = [flow.growth / flow.input for flow in facts.flows if (flow.slope or 0) > 0 < flow.input]
        if (speed := 1.0 if facts.nearly_stuck or have_left(facts) else max(ageing, default=0)) > 0:
            soonest = min(soonest, max(left, 0) / speed)
    return soonest if soonest < (facts.row.catch_up_seconds or inf) else None


def retention_left(facts: Facts, age: Age, *, by_start: bool = True) -> float | None:
    """How long the oldest unread record is sure to be kept."""
    topic = facts.topic
    if topic.retention is None or topic.retention.seconds is None or age.most == inf:
        return None
    left = topic.retention.seconds - age.most
    if not topic.retention.by_size or facts.progress.first_stalled == NOT_STUCK:
        return left
    # Offsets do not tell bytes. So under retention.bytes, only a log start that moves says when records go.
    if not any(topic.deletion(p, facts.now) for p in topic.start_moves):
        return None
    return min(left, _by_log_start(facts, standing=topic.start_moves.keys())) if by_start else left


def _by_log_start(facts: Facts, standing: Set[int]) -> float:
    """Segments are deleted whole. So the start is taken to be where it would be if it moved evenly."""
    topic, log, soonest = facts.topic, facts.row.log, inf
    for p in () if facts.progress.deletes_what_it_read else topic.start_moves:
        if facts.progress.stalled_since[p] == NOT_STUCK or not (deletion := topic.deletion(p, facts.now)):
            continue
        (moved_at, speed), (_, flow) = deletion, spans_of(facts, [p])
        if topic.retention and topic.retention.by_size:
            speed = max(speed, flow.input)
        lead = log.high_watermarks[p] - facts.step.unread[p] - log.starts[p] - speed * (facts.now - moved_at)
        closing = speed if p in standing else speed - flow.output if flow.busy else 0
        if closing > 0:
            soonest = min(soonest, max(lead, 0) / closing)
    return soonest
