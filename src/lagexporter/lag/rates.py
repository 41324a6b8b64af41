"""Input, output, the trend of the backlog and the members needed. All are measured from commit to commit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from math import ceil, inf, sqrt
from statistics import mean

from lagexporter.lag.facts import Facts, Flow
from lagexporter.lag.members import NOBODY, workers
from lagexporter.lag.progress import NEVER, Mark
from lagexporter.lag.rhythm import commits_often

# Shares of the window: for how long a member must be behind to be busy, to have a trend, and to show its capacity.
_BUSY, _TREND, _CAPACITY = 0.2, 0.45, 0.6
_CLEARLY = 0.08
"""Input and output differ clearly if they do by this share of the input, and by more than one poll brings."""
_KEPT_UP = 0.8
"""Of the input. Over a few polls, their timing explains the rest."""
_LATE = 1.5
"""Times the longest gap between a member's recent commits."""


def joined(flows: Iterable[Flow]) -> Flow:
    members, began, seconds, inputs, outputs, noises, busy, *_ = zip(*flows, strict=True)
    return Flow(members[0], min(began), min(seconds), sum(inputs), sum(outputs), sum(noises), any(busy))


def by_member(rows: Iterable[Facts]) -> list[Flow]:
    """Each member's flow on all these topics together."""
    each: dict[str, list[Flow]] = {}
    for facts in rows:
        for flow in facts.flows:
            if flow.member.id or flow.input or flow.busy:  # Quiet partitions without an owner are no member.
                each.setdefault(flow.member.id, []).append(flow)
    return [joined(flows) for flows in each.values()]


def find_flows(rows: Mapping[str, Facts]) -> None:
    """For one group's topics. Where all members keep up, or a commit is overdue, it is no matter who does what."""
    if all(False not in facts.step.level or facts.overdue for facts in rows.values()):
        for facts in rows.values():
            marks = facts.progress.marks
            while len(marks) > 2 and marks[1].taken <= marks[-1].taken - facts.rules.window:
                marks = marks[1:]
            flow = _between(facts, range(len(facts.step.level)), marks)
            is_steady = flow.growth <= flow.noise and flow.seconds >= _TREND * facts.rules.window
            facts.flows = [flow._replace(slope=0.0) if is_steady else flow]
        return
    group = next(iter(rows.values())).group
    for member in workers(group, {name: len(facts.step.level) for name, facts in rows.items()}):
        spans = {name: spans_of(rows[name], owned) for name, owned in member.assignment.items()}
        busy = [name for name, (_, recent) in spans.items() if recent.busy]
        for name, owned in member.assignment.items():
            facts, together = rows[name], busy if name in busy else [name]
            whole, recent = spans[name]
            if len(together) > 1:
                whole, recent = (joined(spans[each][which] for each in together) for which in (0, 1))
            by_recent, slope = _trend(facts, whole, recent)
            backlog = sum(_sum(rows[each].step.unread, member.assignment[each]) for each in together)
            flow = spans[name][by_recent]
            flow = flow._replace(member=member, busy=name in busy, slope=slope, backlog=backlog)
            facts.flows = [*facts.flows, _unless_silent(facts, flow, owned)]


def spans_of(facts: Facts, owned: Sequence[int]) -> tuple[Flow, Flow]:
    """Up to the member's last commit: over about a window, and over the later half or since it was last level."""
    progress, half = facts.progress, _TREND * facts.span
    points = {_least(mark.times, owned): mark for mark in progress.marks}
    if len(points) == 1:  # It has not been seen to commit.
        return (unknown := Flow(NOBODY, began=min(points))), unknown
    if len(points) > 2:  # The first poll came at some point of the saw-tooth.
        points.pop(progress.first_seen, None)
    times, last = list(points), progress.marks[-1]
    middle = max((time for time in times if time <= times[-1] - half), default=times[0])
    first = max((time for time in times if time <= middle - half), default=times[0])
    level_at = NEVER if progress.overtaken_at >= middle else _least(progress.level_at, owned)
    middle = next((time for time in times[:-1] if time >= middle and time > level_at), first)
    whole = _between(facts, owned, [points[first], last], level_at)
    return whole, _between(facts, owned, [points[middle], last], level_at)


def _between(facts: Facts, owned: Sequence[int], marks: Sequence[Mark], level_at: float = inf) -> Flow:
    start, end = marks[0], marks[-1]
    began = _least(start.times, owned)
    if not (seconds := _least(end.times, owned) - began):
        return Flow(NOBODY, began)
    arrived = max(_sum(end.ends, owned) - _sum(start.ends, owned), 0)
    read = max(_sum(end.read, owned) - _sum(start.read, owned), 0)
    in_one_poll = arrived / seconds * facts.interval
    noise = max(_CLEARLY * arrived, in_one_poll) + sqrt(in_one_poll) + facts.rules.tolerance
    busy = began > level_at and seconds >= _BUSY * facts.rules.window
    return Flow(NOBODY, began, seconds, arrived / seconds, read / seconds, noise / seconds, busy)


def _trend(facts: Facts, whole: Flow, recent: Flow) -> tuple[bool, float | None]:
    """Whether the recent span tells the present better than the whole one, and the slope."""
    long_enough = _TREND * facts.rules.window
    if abs(whole.growth) <= whole.noise:
        return False, 0.0 if whole.seconds >= long_enough else None
    if not recent.busy:  # It has caught up, or has only just begun to fall behind.
        return False, 0.0 if whole.growth < 0 and whole.seconds >= long_enough else None
    if whole.growth > 0 and recent.growth < -recent.noise:  # It is past the peak.
        return True, recent.growth
    has_changed = not whole.busy or whole.began < facts.members.settled_since
    by_recent = has_changed and abs(recent.growth) > recent.noise and recent.growth * whole.growth > 0
    if whole.growth > 0 and recent.seconds < long_enough:
        return by_recent, None
    return by_recent, (recent if by_recent else whole).growth


def _unless_silent(facts: Facts, flow: Flow, owned: Sequence[int]) -> Flow:
    """What a member did up to its last commit no longer tells the present, once the next is clearly late."""
    marks, last_commit = facts.progress.marks, flow.began + flow.seconds
    seconds, least = facts.now - last_commit, _BUSY * facts.rules.window
    if seconds <= (_LATE * least if flow.seconds else 0) or (flow.slope or 0) > 0:
        return flow
    if any(seconds <= _LATE * (b - a) for a, b in pairwise(_least(mark.times, owned) for mark in marks)):
        return flow
    rate = max(_sum(facts.row.log.high_watermarks, owned) - _sum(marks[-1].ends, owned), 0) / seconds
    is_a_trend = rate and commits_often(facts.progress) and not set(owned).isdisjoint(facts.nearly_stuck)
    return Flow(flow.member, last_commit, seconds, rate, slope=rate if is_a_trend else None)


def slope_of(facts: Facts) -> float | None:
    """The sum of the members' clear trends, so that one slow member shows among many that keep up."""
    slopes = [flow.slope for flow in facts.flows]
    clear = sum(filter(None, slopes))
    return clear if clear or None not in slopes else None


def usual_input(facts: Facts) -> float | None:
    """The input while the group keeps up. The last half window is left out, as a surge takes that long to show."""
    progress, window, everything = facts.progress, facts.rules.window, range(len(facts.step.level))
    marks, usual = progress.marks, progress.usual_input
    older = [mark for mark in marks if mark.taken <= facts.now - _TREND * window]
    early = _between(facts, everything, older if len(older) > 2 else marks)
    if early.seconds < _TREND * window or early.output <= _KEPT_UP * early.input:
        return usual
    if min(progress.level_at) < min(marks[-1].times):  # It has a backlog, but may keep pace all the same.
        whole = _between(facts, everything, marks)
        if whole.began == progress.first_seen or whole.growth > whole.noise / 2:
            return usual
    rate = min(early.input, early.output)
    if usual is None or marks[0].taken == progress.first_seen:
        return rate
    return usual + (rate - usual) * min((facts.now - marks[-3:][0].taken) / window, 1)


def members_needed(rows: Collection[Facts]) -> int | None:
    """For one group. None unless some member has been busy for about a window, and so has shown its capacity."""
    flows = [(facts, flow) for facts in rows for flow in facts.flows]
    shown = {flow.member.id for f, flow in flows if flow.busy and flow.seconds >= _CAPACITY * f.rules.window}
    if not shown or any(facts.nearly_stuck for facts in rows):
        return None
    if any(flow.busy and flow.began < facts.members.settled_since for facts, flow in flows):
        return None
    group, members = flows[0][0].group, by_member(rows)
    # One that keeps up shows that at least its own rate can be had.
    keeping_up = [flow.output for flow in members if not flow.busy]
    capacity = max([mean(flow.output for flow in members if flow.member.id in shown), *keeping_up])
    if capacity <= 0:
        return None
    needed = sum(flow.input for flow in members) / capacity
    if group.type == "share":  # Its members are taken to do equal parts of the work.
        return ceil(needed * sum(bool(member.assignment) for member in group.members or ())) or None
    if any(not flow.member.id and (flow.input or flow.backlog) for _, flow in flows):
        return None
    # The range assignor, which is Java's default, leaves members beyond the widest topic idle.
    widest = max(len(facts.step.level) for facts, flow in flows if flow.member.id)
    return min(max(ceil(needed), 1), max(sum(bool(flow.member.id) for flow in members), widest))


def _sum(values: Sequence[int], owned: Sequence[int]) -> int:
    return sum(values if len(owned) == len(values) else map(values.__getitem__, owned))


def _least(times: Sequence[float], owned: Sequence[int]) -> float:
    return min(times if len(owned) == len(times) else map(times.__getitem__, owned))
