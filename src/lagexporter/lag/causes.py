"""Why a group is behind: the first rule that fits. docs/causes.md has them in this order.

A wrong cause is worse than none, so where the evidence does not decide, it is unclear.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lagexporter.lag.age.unread import Ages
from lagexporter.lag.facts import Facts
from lagexporter.lag.members import joins
from lagexporter.lag.offsets import owners, positions
from lagexporter.lag.progress import NEVER, NOT_STUCK
from lagexporter.lag.rates import Flow, Flows, joined, partition_rates
from lagexporter.lag.rhythm import passes_over, unsettled_since
from lagexporter.lag.snapshot import UNCLEAR, Cause, CauseName
from lagexporter.lag.transactions import record_remains
from lagexporter.model.reading import Member

_MOST_NAMED = 20
_LATELY = 0.8
"""Of the window. With its defaults, a slow Java member may commit only that often."""
_MOST_HOT = 3
_HOTTER = 3.0
"""Times the mean input of the other partitions."""
_SLOWER = 0.8
"""A member that shows less than this share of another's rate is slower."""
_LIKE_INPUT = 2.0
_WELL_ABOVE, _WELL_BELOW = 1.5, 0.85

Measured = list[tuple[Member, Flow]]


def cause_of(facts: Facts, ages: Ages, rows: Mapping[str, Facts], flows: Mapping[str, Flows]) -> Cause:
    """`rows` and `flows` are the whole group's, by topic."""
    stuck = set(facts.stuck)
    return (
        _open_transaction(facts, stuck)
        or _rebalancing(facts, stuck)
        or _no_members(facts)
        or _left_topic(facts)
        or (_standing(facts, ages, stuck) if stuck else _too_slow(facts, rows, flows))
        or UNCLEAR
    )


def _open_transaction(facts: Facts, stuck: set[int]) -> Cause | None:
    if not (facts.blocked and stuck and stuck <= facts.blocked.keys()):
        return None
    evidence = _places(facts, facts.blocked) | {"blocked_offsets": sum(facts.blocked.values())}
    return Cause(CauseName.OPEN_TRANSACTION, evidence)


def _rebalancing(facts: Facts, stuck: set[int]) -> Cause | None:
    members, now, window = facts.members, facts.now, facts.rules.window
    since = unsettled_since(facts)
    has_recovered = facts.group.members and not stuck and members.settled_since < now - window / 2
    if since is None or has_recovered:
        return None
    rebalances = sum(new for time, new in members.upsets if time >= since)
    evidence = {"rebalances": rebalances, "window_seconds": max(round(now - since, 3), window)}
    return Cause(CauseName.REBALANCING, evidence | _places(facts, facts.nearly_stuck, longest_first=True))


def _no_members(facts: Facts) -> Cause | None:
    """Commits that still move come from a consumer that does not join."""
    last_commit = max(facts.progress.moved_at)
    is_quiet = last_commit <= facts.members.empty_since or last_commit < facts.now - facts.rules.soonest
    return (
        Cause(CauseName.NO_MEMBERS, {})
        if facts.group.members == () and joins(facts.group) and is_quiet
        else None
    )


def _left_topic(facts: Facts) -> Cause | None:
    group, last_used = facts.group, facts.progress.last_used or NEVER
    at_work = (
        group.owners_known and group.state == "Stable" and any(m.assignment for m in group.members or ())
    )
    if not (at_work and last_used < facts.now - facts.rules.soonest / 2):
        return None
    return Cause(CauseName.LEFT_TOPIC, {"members": len(group.members or ())})


def _standing(facts: Facts, ages: Ages, stuck: set[int]) -> Cause | None:
    """Those that are nearly stuck count too, as a member's partitions do not all get a backlog in the same poll."""
    group, commits = facts.group, facts.offsets.commits
    standing = set(facts.nearly_stuck) - (facts.blocked or {}).keys()
    lately = max(
        facts.now - _LATELY * facts.rules.soonest, *map(facts.progress.stalled_since.__getitem__, stuck)
    )
    moving = {p for p, time in enumerate(facts.progress.moved_at) if time > lately} - standing
    if group.members == () and not joins(group) and not moving:
        return Cause(CauseName.NOT_COMMITTING, _places(facts, standing or stuck))
    # A consumer that never commits looks the same as one that fails on its first record.
    if not standing & stuck or facts.offsets.lag is None:
        return None
    owned = {} if group.type == "share" else owners(group, facts.name)
    if all(commits[p] < 0 and p not in owned for p in stuck) and group.owners_known and group.type != "share":
        return Cause(CauseName.UNREAD_PARTITION, _places(facts, stuck))
    # Records from before the group was watched prove nothing: it may have begun at the log end.
    if ages.uncommitted and ages.uncommitted.most > facts.now - facts.progress.first_seen:
        standing = {p for p in standing if commits[p] >= 0}
    if not standing & stuck or (owned and not standing <= owned.keys()):
        return None
    return _whose_fault(facts, standing, moving, owned)


def _whose_fault(
    facts: Facts, standing: set[int], moving: set[int], owned: Mapping[int, Member]
) -> Cause | None:
    suspects = list({owned[p].id: owned[p] for p in standing if owned}.values())
    evidence = _places(facts, standing)
    if not moving and len(standing) > 1:
        others_are_idle = len(suspects) == 1 and len({member.id for member in owned.values()}) > 1
        return None if others_are_idle else Cause(CauseName.STUCK_GROUP, evidence)
    evidence["member"] = suspects[0] if len(suspects) == 1 else None
    theirs = [set(member.assignment[facts.name]) for member in suspects]
    hung = [len(partitions & standing) > 1 and not partitions & moving for partitions in theirs]
    if any(hung):
        return Cause(CauseName.STUCK_MEMBER, evidence) if all(hung) else None
    # A partition of the same member that has only begun to wait may be about to stand too.
    for partitions in theirs or [set(range(len(facts.step.unread)))]:
        waiting = {p for p, since in enumerate(facts.progress.stalled_since) if since != NOT_STUCK}
        if not partitions & moving and (partitions & waiting) - standing - (facts.blocked or {}).keys():
            return None
    return Cause(CauseName.STUCK_PARTITION, evidence)


def _places(facts: Facts, partitions: Collection[int], *, longest_first: bool = False) -> dict[str, Any]:
    stalled_since, firsts = facts.progress.stalled_since, positions(facts.offsets, facts.cleared)
    named = sorted(sorted(partitions), key=stalled_since.__getitem__ if longest_first else None)[:_MOST_NAMED]
    since = min(map(stalled_since.__getitem__, partitions), default=NOT_STUCK)
    return {
        "partition_count": len(partitions),
        "partitions": named,
        "offsets": [firsts[p] for p in named],
        "stalled_seconds": None if since == NOT_STUCK else facts.now - since,
        "may_be_aborted": bool(partitions) and _may_be_aborted(facts, partitions, firsts),
    }


def _may_be_aborted(facts: Facts, partitions: Collection[int], firsts: Sequence[int]) -> bool:
    """No fetch has found a record, and nothing has been written since the commits began to stand."""
    proofs, timelines, stalled_since = facts.topic.proofs, facts.topic.timelines, facts.progress.stalled_since
    if proofs and any(record_remains(proofs.get(p, ()), firsts[p]) for p in partitions):
        return False
    return all(timelines[p].before[-1] <= stalled_since[p] for p in partitions)


def _too_slow(facts: Facts, rows: Mapping[str, Facts], flows: Mapping[str, Flows]) -> Cause | None:
    here = [(worker, flow) for worker, flow in flows[facts.name] if flow]
    losing = [(worker, flow) for worker, flow in here if _loses_ground(flow)]
    if not losing or len(here) < len(flows[facts.name]) or facts.blocked or passes_over(facts.progress):
        return None
    if any(flow.began < facts.members.settled_since for _, flow in losing):
        return None  # Their partitions had other owners for a part of that time.
    # A member that is kept busy by another topic is not slow on this one.
    ids = {worker.id for worker, _ in losing}
    topics = [name for name in rows if any(w.id in ids and flow and flow.busy for w, flow in flows[name])]
    everywhere = [(worker, flow) for name in topics for worker, flow in flows[name] if flow]
    usual = [rows[name].progress.usual_input for name in topics]
    whole = joined(flow for _, flow in everywhere)
    cause = (
        _hot_partition(facts, here, losing)
        or _slow_member(_by_member(everywhere))
        or _whole_group(facts, _by_member(everywhere), None if None in usual else sum(filter(None, usual)))
    )
    rates = joined(flow for _, flow in here) if cause and cause.name is CauseName.HOT_PARTITION else whole
    return cause and Cause(
        cause.name, {"input_rate": rates.input, "output_rate": rates.output, **cause.evidence}
    )


def _loses_ground(flow: Flow) -> bool:
    """A group that is late needs a cause before its trend has lasted long enough for a status."""
    return flow.busy and (flow.growth > flow.noise if flow.slope is None else flow.slope > 0)


def _by_member(measured: Measured) -> Measured:
    members = {worker.id: worker for worker, _ in measured}
    return [(member, joined(flow for w, flow in measured if w.id == id_)) for id_, member in members.items()]


def _hot_partition(facts: Facts, here: Measured, losing: Measured) -> Cause | None:
    """The fewest partitions that get most of the input, if only their owners lose ground, and only for them."""
    if facts.group.type == "share":
        return None
    inputs, outputs = zip(*partition_rates(facts, min(flow.began for _, flow in losing)), strict=True)
    ranked = sorted(range(len(inputs)), key=lambda p: -inputs[p])
    hottest = ranked[0]
    owner, taken = next(
        (worker, flow.output) for worker, flow in here if hottest in worker.assignment[facts.name]
    )
    for count in range(1, min(_MOST_HOT, len(ranked) // 2) + 1):
        hot, hot_input = set(ranked[:count]), sum(inputs[p] for p in ranked[:count])
        rest = sum(inputs) - hot_input
        if hot_input <= rest or inputs[ranked[count - 1]] <= _HOTTER * rest / (len(ranked) - count):
            continue
        if any(
            sum(inputs[p] for p in set(w.assignment[facts.name]) - hot) > flow.output for w, flow in losing
        ):
            continue
        # If some member shows that it could cope with the partition, the key is not the trouble.
        if inputs[hottest] > (max(flow.output for _, flow in here) if owner.id else max(outputs)):
            evidence = {
                "partitions": sorted(hot),
                "partitions_input_rate": hot_input,
                "member": owner if owner.id else None,
                "member_output_rate": taken if owner.id else outputs[hottest],
            }
            return Cause(CauseName.HOT_PARTITION, evidence)
    return None


def _slow_member(members: Measured) -> Cause | None:
    behind = [(member, flow) for member, flow in members if flow.growth > flow.noise]
    others = [flow.output for _, flow in members if flow.growth <= flow.noise]
    if len(behind) != 1 or not others or not behind[0][0].id:
        return None
    (member, slow), best = behind[0], max(others)
    if slow.output > _SLOWER * best or slow.input > _LIKE_INPUT * best:
        return None
    rates = {"member_input_rate": slow.input, "member_output_rate": slow.output, "others_output_rate": best}
    return Cause(CauseName.SLOW_MEMBER, {"member": member, **rates})


def _whole_group(facts: Facts, members: Measured, usual: float | None) -> Cause | None:
    whole, busy = joined(flow for _, flow in members), [flow for _, flow in members if flow.busy]
    widespread = len(busy) >= min(2, len(members)) and joined(busy).input > whole.input / 2
    has_slowed = usual is not None and widespread and whole.output < _WELL_BELOW * usual
    if usual is not None and whole.input > _WELL_ABOVE * usual and not has_slowed:
        return Cause(CauseName.SURGE, {"usual_rate": usual})
    if has_slowed:
        return Cause(CauseName.SLOWDOWN, {"usual_rate": usual})
    shared, partitions = facts.group.type == "share", len(facts.step.unread)
    if not (widespread and facts.group.members and (shared or all(member.id for member, _ in members))):
        return None
    counts = {"members": len(facts.group.members), "partition_count": partitions}
    if shared or counts["members"] < partitions:
        return Cause(CauseName.TOO_FEW_MEMBERS, counts)
    each_has_its_own = len({member.id for member in owners(facts.group, facts.name).values()}) == partitions
    return Cause(CauseName.TOO_FEW_PARTITIONS, counts) if each_has_its_own else None
