"""The causes for commits that move, but too slowly."""

from collections.abc import Iterator, Sequence
from typing import Any

from lagexporter.lag.causes.cause import UNCLEAR, Cause, CauseName
from lagexporter.lag.causes.flows import Flow, Flows, joined
from lagexporter.lag.track import Track

_MOST_HOT = 3
_HOT_SHARE = 0.5
_HOTTER = 3.0
"""Times the mean input of the other partitions."""
_MOST_OF = 2 / 3
_SLOWER = 0.8
"""A member that shows less than this share of another's rate is slower."""
_LIKE_INPUT = 2.0
_WELL_ABOVE, _WELL_BELOW = 1.5, 0.75
_LOSING = 0.95
"""Output below this share of the input loses ground."""


def slow_cause(track: Track, flows: Flows, usual_input: float | None) -> Cause:
    """The first that fits."""
    losing = [flow for flow in _workers(flows) if flow.busy and flow.output < _LOSING * flow.input]
    if not losing:
        return UNCLEAR
    return next(_fitting(track, flows, losing, usual_input), UNCLEAR)


def _fitting(
    track: Track, flows: Flows, losing: Sequence[Flow], usual_input: float | None
) -> Iterator[Cause]:
    total, shared = flows.total, track.offsets.share_lags is not None
    rates = {"input_rate": total.input, "output_rate": total.output}
    if not shared and (hot := _hot_partitions(track, flows)) and len(losing) <= len(hot["partitions"]):
        yield Cause(CauseName.HOT_PARTITION, rates | hot)
    if len(losing) == 1 and (slow := _slow_member(flows)):
        yield Cause(CauseName.SLOW_MEMBER, rates | slow)
    if usual_input is not None and total.input > _WELL_ABOVE * usual_input:
        yield Cause(CauseName.SURGE, rates | {"usual_rate": usual_input})
    if not _is_widespread(flows):
        return
    if usual_input is not None and total.output < _WELL_BELOW * usual_input:
        yield Cause(CauseName.SLOWDOWN, rates | {"usual_rate": usual_input})
    if usual_input is not None and total.output < _LOSING * usual_input:
        return  # It has read faster than this, so it may have slowed down.
    counts = {"members": len(track.group.members or ()), "partition_count": len(track.offsets.commits)}
    if shared or (flows.members and counts["members"] < counts["partition_count"]):
        yield Cause(CauseName.TOO_FEW_MEMBERS, rates | counts)
    if len(flows.members) == len(flows.partitions):
        yield Cause(CauseName.TOO_FEW_PARTITIONS, rates | counts)


def _workers(flows: Flows) -> list[Flow]:
    """Where the owners are unknown, each partition stands for its own."""
    return [flow for _, flow in flows.members] or list(flows.partitions.values())


def _hot_partitions(track: Track, flows: Flows) -> dict[str, Any] | None:
    """The fewest partitions that get most of the input, if they also hold most of the growth."""
    ranked = sorted(flows.partitions, key=lambda partition: -flows.partitions[partition].input)
    each, total = [flows.partitions[partition] for partition in ranked], flows.total
    for count in range(1, min(_MOST_HOT, len(ranked) // 2) + 1):
        hot, rest = joined(each[:count]), joined(each[count:])
        stands_out = each[count - 1].input > _HOTTER * rest.input / (len(ranked) - count)
        if not (stands_out and hot.input > _HOT_SHARE * total.input and hot.growth > _MOST_OF * total.growth):
            continue
        topic, hottest = track.offsets.log.name, ranked[0]
        owner, taken = next((m for m in flows.members if hottest in m[0].assignment[topic]), (None, each[0]))
        # If some member shows that it could cope with the partition, the key is not the trouble.
        if each[0].busy and each[0].input > max(flow.output for flow in _workers(flows)):
            return {
                "partitions": sorted(ranked[:count]),
                "partitions_input_rate": hot.input,
                "member": owner,
                "member_output_rate": taken.output,
            }
    return None


def _slow_member(flows: Flows) -> dict[str, Any] | None:
    behind = [(member, flow) for member, flow in flows.members if not flow.keeps_up]
    others = [flow for _, flow in flows.members if flow.keeps_up]
    if len(behind) != 1 or not others:
        return None
    (member, slow), best = behind[0], max(flow.output for flow in others)
    if slow.output > _SLOWER * best or slow.input > _LIKE_INPUT * best:
        return None
    return {
        "member": member,
        "member_input_rate": slow.input,
        "member_output_rate": slow.output,
        "others_output_rate": best,
    }


def _is_widespread(flows: Flows) -> bool:
    """Whether the trouble is the whole group's, and not one member's."""
    workers = _workers(flows)
    busy = [flow for flow in workers if flow.busy]
    return len(busy) >= min(2, len(workers)) and joined(busy).input > _HOT_SHARE * flows.total.input
