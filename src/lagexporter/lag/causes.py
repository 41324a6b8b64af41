"""Why a group is behind: the first rule that fits. docs/causes.md has them in this order.

A wrong cause is worse than none, so where the evidence does not decide, it is unclear.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lagexporter.lag.facts import Facts, Flow
from lagexporter.lag.members import joins
from lagexporter.lag.offsets import owners, positions
from lagexporter.lag.progress import NEVER, NOT_STUCK
from lagexporter.lag.rates import by_member, joined, spans_of
from lagexporter.lag.rhythm import passes_over, unsettled_since
from lagexporter.lag.snapshot import UNCLEAR, Cause, CauseName
from lagexporter.model.reading import Member

_MOST_NAMED = 20
_LATELY = 0.8
"""Of the window. With its defaults, a slow Java member may commit only that often."""
_MOST_HOT = 3
_HOTTER = 3.0
"""Times the mean input of the other partitions."""
_SLOWER, _LIKE_INPUT = 0.8, 2.0
"""Times the output of the fastest other member."""
_WELL_BELOW, _WELL_ABOVE = 0.85, 1.5
"""Times the usual input."""


def cause_of(facts: Facts, group_rows: Collection[Facts]) -> Cause:
    return (
        _open_transaction(facts)
        or _rebalancing(facts)
        or _nobody_reads(facts)
        or (_standing(facts) if facts.stuck else _too_slow(facts, group_rows))
        or UNCLEAR
    )


def _open_transaction(facts: Facts) -> Cause | None:
    blocked = facts.row.blocked
    if not (blocked and facts.stuck and blocked.keys() >= set(facts.stuck)):
        return None
    evidence = _places(facts, blocked) | {"blocked_offsets": sum(blocked.values())}
    return Cause(CauseName.OPEN_TRANSACTION, evidence)


def _rebalancing(facts: Facts) -> Cause | None:
    members, now, window, since = facts.members, facts.now, facts.rules.window, unsettled_since(facts)
    has_recovered = facts.group.members and not facts.stuck and members.settled_since < now - window / 2
    if since is None or has_recovered:
        return None
    rebalances = sum(new for time, new in members.upsets if time >= since)
    evidence = {"rebalances": rebalances, "window_seconds": max(round(now - since, 3), window)}
    return Cause(CauseName.REBALANCING, evidence | _places(facts, facts.nearly_stuck, longest_first=True))


def _nobody_reads(facts: Facts) -> Cause | None:
    group, last_used, soonest = facts.group, facts.progress.last_used or NEVER, facts.rules.soonest
    # Commits that still move come from a consumer that does not join.
    is_quiet = last_used <= max(facts.members.empty_since, facts.now - soonest)
    if group.members == () and joins(group) and is_quiet:
        return Cause(CauseName.NO_MEMBERS, {})
    at_work = group.state == "Stable" and any(member.assignment for member in group.members or ())
    if at_work and group.owners_known and last_used < facts.now - soonest / 2:
        return Cause(CauseName.LEFT_TOPIC, {"members": len(group.members or ())})
    return None


def _standing(facts: Facts) -> Cause | None:
    """Those that are nearly stuck count too, as a member's partitions do not all get a backlog in the same poll."""
    group, progress, commits = facts.group, facts.progress, facts.row.commits
    standing = set(facts.nearly_stuck).difference(facts.row.blocked or ())
    lately = max(facts.now - _LATELY * facts.rules.soonest, *(progress.stalled_since[p] for p in facts.stuck))
    moving = {p for p, time in enumerate(progress.moved_at) if time > lately} - standing
    if group.members == () and not joins(group) and not moving:
        return Cause(CauseName.NOT_COMMITTING, _places(facts, facts.nearly_stuck))
    # One that never commits looks like one that fails on its first record. One that has just come needs time.
    if facts.row.offsets.lag is None or facts.members.occupied_since > facts.now - facts.rules.soonest / 2:
        return None
    shared = group.type == "share"
    owned = {} if shared else owners(group, facts.name)
    if group.owners_known and not shared and all(commits[p] < 0 and p not in owned for p in facts.stuck):
        return Cause(CauseName.UNREAD_PARTITION, _places(facts, facts.stuck))
    # Records from before the group was watched prove nothing: it may have begun at the log end.
    if facts.uncommitted_age and facts.uncommitted_age.most > facts.now - progress.first_seen:
        standing = {p for p in standing if commits[p] >= 0}
    if standing.isdisjoint(facts.stuck) or (owned and not standing <= owned.keys()):
        return None
    return _whose(facts, standing, moving, owned)


def _whose(facts: Facts, standing: set[int], moving: set[int], owned: Mapping[int, Member]) -> Cause | None:
    suspects = list({owned[p].id: owned[p] for p in standing if owned}.values())
    evidence = _places(facts, standing)
    if not moving and len(standing) > 1:
        others_are_idle = len(suspects) == 1 and len({member.id for member in owned.values()}) > 1
        return None if others_are_idle else Cause(CauseName.STUCK_GROUP, evidence)
    evidence["member"] = suspects[0] if len(suspects) == 1 else None
    theirs = [set(member.assignment[facts.name]) for member in suspects]
    silent = [partitions for partitions in theirs if not partitions & moving]
    if hung := [partitions for partitions in silent if len(partitions & standing) > 1]:
        return Cause(CauseName.STUCK_MEMBER, evidence) if hung == theirs else None
    # Another partition of a silent member, which has only begun to wait, may be about to stand too.
    waiting = {p for p, since in enumerate(facts.progress.stalled_since) if since != NOT_STUCK}
    if not theirs and not moving:
        silent = [waiting]
    if any((partitions & waiting).difference(standing, facts.row.blocked or ()) for partitions in silent):
        return None
    return Cause(CauseName.STUCK_PARTITION, evidence)


def _places(facts: Facts, partitions: Collection[int], *, longest_first: bool = False) -> dict[str, Any]:
    stalled_since, firsts = facts.progress.stalled_since, positions(facts.row.offsets, facts.row.cleared)
    named = sorted(sorted(partitions), key=stalled_since.__getitem__ if longest_first else None)[:_MOST_NAMED]
    since = min(map(stalled_since.__getitem__, partitions), default=NOT_STUCK)
    timelines, last_records = facts.topic.timelines, facts.topic.last_records
    no_record_found = bool(partitions) and all(last_records[p] < firsts[p] for p in partitions)
    return {
        "partition_count": len(partitions),
        "partitions": named,
        "offsets": [firsts[p] for p in named],
        "stalled_seconds": None if since == NOT_STUCK else facts.now - since,
        "may_be_aborted": no_record_found
        and all(timelines[p].before[-1] <= stalled_since[p] for p in partitions),
    }


def _too_slow(facts: Facts, group_rows: Collection[Facts]) -> Cause | None:
    # A group that is late needs a cause before its trend has lasted long enough for a status.
    losing = [f for f in facts.flows if f.busy and (f.growth > f.noise if f.slope is None else f.slope > 0)]
    if not losing or facts.row.blocked or passes_over(facts):
        return None
    if not joined(facts.flows).seconds or joined(losing).began < facts.members.settled_since:
        return None  # Some partitions had other owners for a part of that time.
    if facts.group.type != "share" and (hot := _hot_partition(facts, losing)):
        return hot
    # A member that is kept busy by another topic is not slow on this one.
    ids = {flow.member.id for flow in losing}
    rows = [row for row in group_rows if any(flow.busy and flow.member.id in ids for flow in row.flows)]
    members, usuals = by_member(rows), [row.progress.usual_input or 0 for row in rows]
    return _slow_member(members) or _whole_group(facts, members, sum(usuals) if all(usuals) else None)


def _hot_partition(facts: Facts, losing: Sequence[Flow]) -> Cause | None:
    """The fewest partitions that get most of the input, if only their owners lose ground, and only for them."""
    each = [spans_of(facts, [p])[1] for p in range(len(facts.step.level))]
    ranked = sorted(range(len(each)), key=lambda p: -each[p].input)
    for count in range(1, min(_MOST_HOT, len(each) // 2) + 1):
        hot, rest = (joined(each[p] for p in some).input for some in (ranked[:count], ranked[count:]))
        if hot > rest and each[ranked[count - 1]].input > _HOTTER * rest / (len(each) - count):
            break
    else:
        return None
    cool, hottest = set(ranked[count:]), each[ranked[0]]
    for flow in losing:
        if sum(each[p].input for p in cool.intersection(flow.member.assignment[facts.name])) > flow.output:
            return None
    owner = next(flow for flow in facts.flows if ranked[0] in flow.member.assignment[facts.name])
    member, taken, rivals = (owner.member, owner, facts.flows) if owner.member.id else (None, hottest, each)
    # If some member shows that it could cope with the partition, the key is not the trouble.
    if hottest.input <= max(flow.output for flow in rivals):
        return None
    evidence = _rates(each) | {"partitions": sorted(ranked[:count]), "partitions_input_rate": hot}
    return Cause(CauseName.HOT_PARTITION, evidence | {"member": member, "member_output_rate": taken.output})


def _slow_member(members: Sequence[Flow]) -> Cause | None:
    behind = [flow for flow in members if flow.growth > (0 if flow.busy else flow.noise)]
    if len(behind) != 1 or len(members) == 1 or not (slow := behind[0]).member.id:
        return None
    best = max(flow.output for flow in members if flow is not slow)
    if slow.output > _SLOWER * best or slow.input > _LIKE_INPUT * best:
        return None
    rates = {"member_input_rate": slow.input, "member_output_rate": slow.output, "others_output_rate": best}
    return Cause(CauseName.SLOW_MEMBER, _rates(members) | {"member": slow.member} | rates)


def _whole_group(facts: Facts, members: Sequence[Flow], usual: float | None) -> Cause | None:
    group, whole, busy = facts.group, joined(members), [flow for flow in members if flow.busy]
    widespread = len(busy) >= min(2, len(members)) and joined(busy).input > whole.input / 2
    if usual and widespread and whole.output < _WELL_BELOW * usual:
        return Cause(CauseName.SLOWDOWN, _rates(members) | {"usual_rate": usual})
    if usual and whole.input > _WELL_ABOVE * usual:
        return Cause(CauseName.SURGE, _rates(members) | {"usual_rate": usual})
    shared, width = group.type == "share", len(facts.step.level)
    if not (widespread and group.members and (shared or all(flow.member.id for flow in members))):
        return None
    evidence = _rates(members) | {"members": len(group.members), "partition_count": width}
    if shared or len(group.members) < width:
        return Cause(CauseName.TOO_FEW_MEMBERS, evidence)
    return Cause(CauseName.TOO_FEW_PARTITIONS, evidence) if len(facts.flows) == width else None


def _rates(flows: Sequence[Flow]) -> dict[str, Any]:
    return {"input_rate": joined(flows).input, "output_rate": joined(flows).output}
