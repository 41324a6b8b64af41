"""Input, output, the trend of the backlog and the members needed. All are measured from commit to commit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import ceil, inf, sqrt
from statistics import mean
from typing import NamedTuple

from lagexporter.lag.facts import Facts
from lagexporter.lag.members import workers
from lagexporter.lag.progress import NEVER, Mark, Progress
from lagexporter.lag.rhythm import commits_often
from lagexporter.model.reading import Member

_HALF = 0.45
"""Nearly half of the window: a trend must have lasted this long."""
_BUSY_FOR = 0.2
"""Of the window."""
_SHOWS_CAPACITY = 0.6
"""Of the window."""
_CLEARLY = 0.08
"""Input and output differ clearly if they do by this share of the input, and by more than one poll brings."""
_KEEPS_PACE = 0.97
_LATE = 1.5
"""Times the longest gap between a member's recent commits."""


class Flow(NamedTuple):
    """One member on one topic, or several together, since `began`. Rates are in offsets a second."""

    input: float
    output: float
    began: float
    seconds: float
    noise: float
    """The growth that the timing of the polls could explain."""
    busy: bool
    """It was behind throughout, even just after its commits. So its output is all that it can do."""
    slope: float | None = None
    """The clear growth of the backlog on all topics on which the member is busy. None if it is too early to tell."""
    backlog: int = 0
    """On those topics."""

    @property
    def growth(self) -> float:
        return self.input - self.output


Flows = list[tuple[Member, Flow | None]]
"""Of one topic. None for a member that has not been seen for long enough."""


def joined(flows: Iterable[Flow]) -> Flow:
    inputs, outputs, began, seconds, noises, busy, *_ = zip(*flows, strict=True)
    return Flow(sum(inputs), sum(outputs), min(began), min(seconds), sum(noises), any(busy))


def total(flows: Flows) -> Flow | None:
    known = [flow for _, flow in flows if flow]
    if not known or len(known) < len(flows):
        return None
    return known[0] if len(known) == 1 else joined(known)


def flows_of(rows: Mapping[str, Facts]) -> dict[str, Flows]:
    """For one group, by topic."""
    if all(False not in facts.step.level or facts.overdue for facts in rows.values()):
        return {topic: [_as_a_whole(facts)] for topic, facts in rows.items()}
    found: dict[str, Flows] = {topic: [] for topic in rows}
    group = next(iter(rows.values())).group
    for worker in workers(group, {topic: len(facts.step.unread) for topic, facts in rows.items()}):
        spans = {topic: _spans(rows[topic], owned) for topic, owned in worker.assignment.items()}
        busy = {topic: both for topic, both in spans.items() if both and both[1].busy}
        for topic, owned in worker.assignment.items():
            flow = None
            if both := spans[topic]:
                together = busy if topic in busy else {topic: both}
                by_recent, slope = _trend(list(together.values()), rows[topic])
                backlog = sum(_sum(rows[name].step.unread, worker.assignment[name]) for name in together)
                flow = both[by_recent]._replace(slope=slope, backlog=backlog)
            found[topic].append((worker, _unless_silent(flow, rows[topic], owned)))
    return found


def _spans(facts: Facts, owned: Sequence[int]) -> tuple[Flow, Flow] | None:
    """Up to the member's last commit: over about a window, and over the later half or since it was last level."""
    progress, window = facts.progress, facts.rules.window
    points = {_least(mark.times, owned): mark for mark in progress.marks}
    if len(points) > 2:  # The first poll came at some point of the saw-tooth.
        points.pop(progress.first_seen, None)
    *earlier, last = points
    if not earlier:
        return None
    middle = max((time for time in earlier if time <= last - _HALF * window), default=earlier[0])
    first = max((time for time in earlier if time <= middle - _HALF * window), default=earlier[0])
    level_at = NEVER if progress.overtaken_at >= middle else _least(progress.level_at, owned)
    if level_at >= middle:
        middle = next((time for time in earlier if time > level_at), middle)
    whole = _between(points[first], points[last], owned, facts, level_at)
    return whole, _between(
        points[middle], points[last], owned, facts, level_at
    ) if middle > level_at else whole


def _as_a_whole(facts: Facts) -> tuple[Member, Flow | None]:
    """Where all members keep up, or a commit is overdue, it does not matter who does what."""
    marks, everything = facts.progress.marks, range(len(facts.step.unread))
    flow = _between(marks[0], marks[-1], everything, facts, min(facts.progress.level_at))
    is_steady = flow.growth <= flow.noise and flow.seconds >= _HALF * facts.rules.window
    nobody = Member("", "", "", {facts.name: everything})
    return nobody, Flow(*flow[:6], slope=0.0 if is_steady else None) if flow.seconds < inf else None


def _between(start: Mark, end: Mark, owned: Sequence[int], facts: Facts, level_at: float) -> Flow:
    began = _least(start.times, owned)
    seconds = _least(end.times, owned) - began or inf
    arrived = max(_sum(end.ends, owned) - _sum(start.ends, owned), 0)
    read = max(_sum(end.read, owned) - _sum(start.read, owned), 0)
    in_one_poll = arrived / seconds * facts.interval
    noise = max(_CLEARLY * arrived, in_one_poll) + sqrt(in_one_poll) + facts.rules.tolerance
    busy = began > level_at and seconds >= _BUSY_FOR * facts.rules.window
    return Flow(arrived / seconds, read / seconds, began, seconds, noise / seconds, busy)


def _trend(spans: Sequence[tuple[Flow, Flow]], facts: Facts) -> tuple[bool, float | None]:
    """Whether the recent span tells the present better than the whole one, and the slope."""
    whole, recent = spans[0] if len(spans) == 1 else map(joined, zip(*spans, strict=True))
    long_enough = _HALF * facts.rules.window
    if abs(whole.growth) <= whole.noise:
        return False, 0.0 if whole.seconds >= long_enough else None
    if not recent.busy:  # It has caught up, or has only just begun to fall behind.
        return False, 0.0 if whole.growth < 0 else None
    if whole.growth > 0 and recent.growth < -recent.noise:  # It is past the peak.
        return True, recent.growth
    has_changed = not whole.busy or whole.began < facts.members.settled_since
    by_recent = has_changed and abs(recent.growth) > recent.noise and recent.growth * whole.growth > 0
    if whole.growth > 0 and recent.seconds < long_enough:
        return by_recent, None
    return by_recent, (recent if by_recent else whole).growth


def _unless_silent(flow: Flow | None, facts: Facts, owned: Sequence[int]) -> Flow | None:
    """What a member did up to its last commit no longer tells the present, once the next is clearly late."""
    marks = facts.progress.marks
    seconds = facts.now - _least(marks[-1].times, owned)
    if not seconds or (flow and (flow.slope or 0) > 0):
        return flow
    gaps = [later - earlier for earlier, later in pairwise(_least(mark.times, owned) for mark in marks)]
    if flow and seconds <= _LATE * max(*gaps, _BUSY_FOR * facts.rules.window):
        return flow
    rate = max(_sum(facts.offsets.log.high_watermarks, owned) - _sum(marks[-1].ends, owned), 0) / seconds
    is_a_trend = rate and commits_often(facts.progress) and not set(owned).isdisjoint(facts.nearly_stuck)
    return Flow(rate, 0.0, facts.now - seconds, seconds, 0.0, busy=False, slope=rate if is_a_trend else None)


def slope_of(flows: Flows) -> float | None:
    """The sum of the members' clear trends, so that one slow member shows among many that keep up."""
    slopes = [flow.slope if flow else None for _, flow in flows]
    clear = sum(filter(None, slopes))
    return clear if clear or None not in slopes else None


def catch_up_seconds(flows: Flows) -> float:
    """Until the last of the members that gain ground has caught up."""
    return max(flow.backlog / -flow.slope for _, flow in flows if flow and flow.slope and flow.slope < 0)


def partition_rates(facts: Facts, since: float) -> list[tuple[float, float]]:
    """Each partition's input and output, from its last mark at or before that time."""
    marks, rates = facts.progress.marks, []
    for p, until in enumerate(marks[-1].times):
        start = next((mark for mark in reversed(marks) if mark.times[p] <= since), marks[0])
        seconds = until - start.times[p] or inf
        rates.append(
            ((marks[-1].ends[p] - start.ends[p]) / seconds, (marks[-1].read[p] - start.read[p]) / seconds)
        )
    return rates


def usual_input(progress: Progress, window: float) -> float | None:
    """The input while the group keeps up. The last half window is left out, as a surge takes that long to show."""
    first, last = progress.marks[0], progress.marks[-1]
    older = [mark for mark in progress.marks[1:] if mark.taken <= last.taken - _HALF * window]
    until = older[-1] if older else last
    if (seconds := min(until.times) - min(first.times)) < _BUSY_FOR * window:
        return progress.usual_input
    arrived, read = sum(last.ends) - sum(first.ends), sum(last.read) - sum(first.read)
    if min(progress.level_at) < min(last.times) and not read >= _KEEPS_PACE * arrived > 0:
        return progress.usual_input
    if until.read == first.read and sum(until.read) < sum(until.ends) - len(until.ends):
        return progress.usual_input  # It stood then.
    rate = max(sum(until.ends) - sum(first.ends), 0) / seconds
    if progress.usual_input is None or first.taken == progress.first_seen:
        return rate
    weight = min((last.taken - progress.marks[-2].taken) / window, 1)
    return progress.usual_input + weight * (rate - progress.usual_input)


def members_needed(rows: Mapping[str, Facts], flows: Mapping[str, Flows]) -> int | None:
    """For one group. None unless some member has been busy for about a window, and so has shown its capacity."""
    if any(facts.nearly_stuck for facts in rows.values()) or all(
        False not in f.step.level for f in rows.values()
    ):
        return None
    by_member: defaultdict[str, list[Flow]] = defaultdict(list)
    shown: set[str] = set()
    widest = 0
    for topic, facts in rows.items():
        for worker, flow in flows[topic]:
            if flow is None or (flow.busy and flow.began < facts.members.settled_since):
                return None
            if not (worker.id or facts.group.type == "share"):
                if flow.input or flow.backlog:
                    return None
                continue
            by_member[worker.id].append(flow)
            widest = max(widest, len(facts.step.unread))
            if flow.busy and flow.seconds >= _SHOWS_CAPACITY * facts.rules.window:
                shown.add(worker.id)
    if not shown:
        return None
    members = {id_: joined(each) for id_, each in by_member.items()}
    # One that keeps up shows that at least its own rate can be had.
    rates = [
        mean(members[id_].output for id_ in shown),
        *(flow.output for flow in members.values() if not flow.busy),
    ]
    if max(rates) <= 0:
        return None
    needed = sum(flow.input for flow in members.values()) / max(rates)
    if facts.group.type == "share":  # Its members are taken to do equal parts of the work.
        return (
            ceil(needed * len([member for member in facts.group.members or () if member.assignment])) or None
        )
    # The range assignor, which is Java's default, leaves members beyond the widest topic idle.
    return min(max(ceil(needed), 1), max(len(members), widest))


def _sum(values: Sequence[int], owned: Sequence[int]) -> int:
    return sum(values if len(owned) == len(values) else map(values.__getitem__, owned))


def _least(times: Sequence[float], owned: Sequence[int]) -> float:
    return min(times if len(owned) == len(times) else map(times.__getitem__, owned))
