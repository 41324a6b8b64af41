"""How many members would keep up with a group's input."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import ceil
from statistics import mean

from lagexporter.lag.causes.flows import Flow, Flows, joined
from lagexporter.lag.offsets import rates
from lagexporter.lag.track import Track
from lagexporter.model.reading import Member

_NEARLY_A_WINDOW = 0.8


def members_needed(tracks: Sequence[Track], flows: Sequence[Flows | None], now: float) -> int | None:
    """For one group's topics. None unless some member has been busy for a window, and so shown its capacity."""
    group, inputs, widest = tracks[0].group, 0.0, 0
    by_member: defaultdict[str, list[Flow]] = defaultdict(list)
    for track, measured in zip(tracks, flows, strict=True):
        if track.offsets.lag is None and not track.backlog:  # Such as a retry topic that was never used.
            continue
        found: Flows | None
        if measured and measured.seconds >= _NEARLY_A_WINDOW * track.rules.window:
            found = _shared_out(track, measured) if group.type == "share" else measured
        elif (found := _evenly(track, now)) is None:
            return None
        if found.members:
            inputs, widest = inputs + found.total.input, max(widest, len(track.offsets.commits))
        elif found.total.input or track.backlog:
            return None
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
    return min(needed, max(len(members), widest))


def _shared_out(track: Track, flows: Flows) -> Flows:
    """The members of a share group that have a partition in common are taken to do equal parts of its work."""
    topic = track.offsets.log.name
    places = [(m, p) for m in track.group.members or () for p in m.assignment.get(topic, ())]
    sharers = Counter(partition for _, partition in places)
    if not flows.partitions.keys() <= sharers.keys():
        return flows
    members: list[tuple[Member, Flow]] = []
    for member, partition in places:
        if flow := flows.partitions.get(partition):
            count = sharers[partition]
            members.append((member, flow._replace(input=flow.input / count, output=flow.output / count)))
    return flows._replace(members=members)


def _evenly(track: Track, now: float) -> Flows | None:
    """For a topic on which the group keeps up, there are only totals. Each partition is taken to get its share."""
    oldest = track.progress.trace.oldest if track.progress else None
    if oldest is None or (found := rates(track.offsets, oldest, now)) is None:
        return None
    topic = track.offsets.log.name
    owned = [(member, len(member.assignment.get(topic, ()))) for member in track.group.members or ()]
    parts = max(len(track.offsets.commits), sum(count for _, count in owned))  # More, in a share group.
    members = [(m, Flow(found[0] * n / parts, found[1] * n / parts, False, True)) for m, n in owned if n]
    return Flows(now - oldest.time, {0: Flow(*found, False, True)}, members)
