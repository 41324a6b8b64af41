"""The last step: what is remembered of a reading, and its ages, become a snapshot."""

from collections.abc import Mapping
from math import inf

from lagexporter.lag.age.search import Search
from lagexporter.lag.age.unread import Ages
from lagexporter.lag.causes import cause_of
from lagexporter.lag.facts import Facts
from lagexporter.lag.history import Findings, History
from lagexporter.lag.measure import GroupOffsets, Measured, measure
from lagexporter.lag.offsets import positions
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.rates import Flows, catch_up_seconds, flows_of, members_needed, total
from lagexporter.lag.retention import retention_left, time_to_loss
from lagexporter.lag.snapshot import Age, GroupLag, Past, Snapshot, Status, TopicLag, TopicOffsets
from lagexporter.lag.status import status_of
from lagexporter.lag.transactions import cleared
from lagexporter.model.reading import Reading, TopicFacts

_BEHIND = frozenset({Status.STALLED, Status.STOPPED, Status.UNCOMMITTED, Status.FALLING_BEHIND})


def judge_alone(history: History, reading: Reading) -> Snapshot:
    """All steps, where Kafka can be asked nothing more."""
    measured = measure(reading)
    search = Search(history, history.remember(history.compare(measured), Findings(TopicFacts({}, {}))))
    history.remember_search({})
    return judge(history, measured, search)


def judge(history: History, measured: Measured, search: Search) -> Snapshot:
    reading = measured.reading
    groups = {
        name: _group(group, history, search, reading.epoch_shift) for name, group in measured.groups.items()
    }
    may_read = {name for name, topic in history.topics.items() if topic.may_read}
    return Snapshot(
        reading, groups, measured.time + reading.epoch_shift, may_read=may_read, rules=history.rules
    )


def _group(group: GroupOffsets, history: History, search: Search, epoch_shift: float) -> GroupLag:
    reading, name = group.reading, group.reading.name
    rows = search.facts[name]
    flows = flows_of(rows) if rows else {}
    topics = []
    for offsets in group.topics:
        facts = rows.get(offsets.log.name)
        row = _judged(facts, search.ages(facts), rows, flows) if facts else _unjudged(offsets, name, history)
        if progress := history.topics[offsets.log.name].groups.get(name):
            row.last_used = None if progress.last_used is None else progress.last_used + epoch_shift
            row.overtaken = progress.overtaken
        topics.append(row)
    shows_need = group.total_lag and reading.members and len(rows) == len(topics)
    return GroupLag(
        reading,
        topics,
        group.unavailable_topics,
        group.total_lag,
        group.unknown_partitions,
        group.idle_members,
        history.trends[name],
        history.policies[name].labels,
        rebalances=None if reading.members is None else history.members[name].rebalances,
        members_needed=members_needed(rows, flows) if shows_need else None,
    )


def _unjudged(offsets: TopicOffsets, group: str, history: History) -> TopicLag:
    """Something of it was not read, so it has no status and no age."""
    name = offsets.log.name
    return TopicLag(
        offsets, history.policies[group].rules(name), cleared(offsets, history.topics[name].proofs)
    )


def _judged(facts: Facts, ages: Ages, rows: Mapping[str, Facts], flows: Mapping[str, Flows]) -> TopicLag:
    progress, own_flows, oldest = facts.progress, flows[facts.name], ages.oldest()
    status, late = status_of(facts, ages, own_flows), _is_late(facts, oldest)
    has_commits = facts.offsets.lag is not None
    rates = total(own_flows) if has_commits else None
    # A group that has no commits and nothing to read is `uncommitted`, but it is not behind.
    is_behind = status is not Status.UNKNOWN and (status in _BEHIND or late) and any(facts.step.unread)
    return TopicLag(
        offsets=facts.offsets,
        rules=facts.rules,
        cleared=facts.cleared,
        status=status,
        age=ages.committed if has_commits else None,
        stalled_seconds=max(facts.now - progress.first_standing, 0.0) if has_commits else None,
        input_rate=rates.input if rates else None,
        output_rate=rates.output if rates else None,
        catch_up_seconds=catch_up_seconds(own_flows) if status is Status.CATCHING_UP else None,
        retention_seconds=facts.topic.retention_seconds,
        retention_left_seconds=retention_left(facts, own_flows, oldest),
        time_to_loss_seconds=time_to_loss(facts, own_flows, oldest),
        blocked=facts.blocked,
        late=late,
        cause=cause_of(facts, ages, rows, flows) if is_behind else None,
        past=Past(facts.now, facts.topic.cuts, progress.standing_since, progress.stalled_since),
    )


def _is_late(facts: Facts, age: Age) -> bool | None:
    objective = facts.rules.objective
    if objective is None or age.least <= objective < age.most:
        return None
    if age.least > objective and facts.proving and _age_beside_proofs(facts) <= objective:
        return None
    return age.least > objective


def _age_beside_proofs(facts: Facts) -> float:
    """The least age of the backlog that no fetch is about to explain. A proof gets one window."""
    written, since = inf, facts.now - facts.rules.window
    for partition, first in enumerate(positions(facts.offsets, facts.cleared)):
        stalled = facts.progress.stalled_since[partition]
        if stalled != NOT_STUCK and not (partition in facts.proving and stalled > since):
            written = min(written, facts.topic.timelines[partition].written(first)[1])
    return facts.now - written
