"""How many members would keep up with a group's input."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from statistics import mean

from lagexporter.lag.causes.flows import Flow, Flows, joined
from lagexporter.lag.offsets import rates
from lagexporter.lag.track import Track

_NEARLY_A_WINDOW = 0.8


def members_needed(tracks: Sequence[Track], flows: Sequence[Flows | None], now: float) -> int | None:
    """For one group's topics. None unless some member has been busy for a window, and so shown its capacity."""
    group, inputs = tracks[0].group, 0.0
    by_member: defaultdict[str, list[Flow]] = defaultdict(list)
    for track, measured in zip(tracks, flows, strict=True):
        long_enough = measured and measured.seconds >= _NEARLY_A_WINDOW * track.rules.window
        found = measured if long_enough else _evenly(track, now)
        if found is None or not found.members:
            return None
        inputs += found.total.input
        for member, flow in found.members:
            by_member[member.id].append(flow)
    members = [joined(each) for each in by_member.values()]
    if not (busy := [flow.output for flow in members if flow.busy]):
        return None
    # One that keeps up shows that at least its own rate can be had.
    capacity = max([mean(busy), *(flow.output for flow in members if not flow.busy)])
    if capacity <= 0:
        return None
    needed = max(ceil(inputs / capacity), 1)
    if group.type == "share":
        return needed
    # The range assignor, which is Java's default, leaves members beyond the widest topic idle.
    return min(needed, max(len(members), *(len(track.offsets.commits) for track in tracks)))


def _evenly(track: Track, now: float) -> Flows | None:
    """For a topic on which the group keeps up, there are only totals. Each partition is taken to get its share."""
    oldest = track.progress.trace.oldest if track.progress else None
    if oldest is None or (found := rates(track.offsets, oldest, now)) is None:
        return None
    topic, count = track.offsets.log.name, len(track.offsets.commits)
    shares = [(member, len(member.assignment.get(topic, ())) / count) for member in track.group.members or ()]
    members = [
        (member, Flow(found[0] * share, found[1] * share, False, True)) for member, share in shares if share
    ]
    return Flows(now - oldest.time, {0: Flow(*found, False, True)}, members)
