"""The last step: the facts about a reading become its statuses, causes and figures."""

from collections.abc import Collection
from math import inf

from lagexporter.lag.age.search import Search
from lagexporter.lag.causes import cause_of
from lagexporter.lag.facts import Facts
from lagexporter.lag.history import Findings, History
from lagexporter.lag.measure import Measured, measure
from lagexporter.lag.offsets import positions
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.rates import find_flows, joined, members_needed
from lagexporter.lag.retention import retention_left, time_to_loss
from lagexporter.lag.snapshot import Age, Past, Snapshot, Status
from lagexporter.lag.status import status_of
from lagexporter.model.reading import Reading, TopicFacts

_BEHIND = frozenset({Status.STALLED, Status.STOPPED, Status.UNCOMMITTED, Status.FALLING_BEHIND})


def judge_alone(history: History, reading: Reading) -> Snapshot:
    """All steps, where Kafka can be asked nothing more."""
    measured = measure(reading)
    facts = history.remember(history.compare(measured), Findings(TopicFacts({}, {})))
    history.remember_search(Search(history, facts).finish())
    return judge(history, measured, facts)


def judge(history: History, measured: Measured, facts: dict[str, dict[str, Facts]]) -> Snapshot:
    """Takes each group out of `facts`, so that its memory serves the next."""
    reading = measured.reading
    for name, group in measured.groups.items():
        find_flows(by_topic := facts.pop(name))
        rows = by_topic.values()
        for each in rows:
            _judge_row(each, rows)
        if group.total_lag and group.reading.members and len(rows) == len(group.topics):
            group.members_needed = members_needed(rows)
    may_read = {name for name, topic in history.topics.items() if topic.may_read}
    time = measured.time + reading.epoch_shift
    return Snapshot(reading, measured.groups, time, may_read=may_read, rules=history.rules)


def _judge_row(facts: Facts, group_rows: Collection[Facts]) -> None:
    row, progress, flows = facts.row, facts.progress, facts.flows
    oldest = Age(*map(max, facts.age, facts.uncommitted_age)) if facts.uncommitted_age else facts.age
    row.status, row.late = status_of(facts), _is_late(facts, oldest)
    # A group that has no commits and nothing to read is `uncommitted`, but it is not behind.
    if (row.status in _BEHIND or row.late) and row.status is not Status.UNKNOWN and any(facts.step.unread):
        row.cause = cause_of(facts, group_rows)
    if row.offsets.lag is not None:
        row.age, row.stalled_seconds = facts.age, max(facts.now - progress.first_standing, 0.0)
        if (total := flows[0] if len(flows) == 1 else joined(flows)).seconds:
            row.input_rate, row.output_rate = total.input, total.output
    if row.status is Status.CATCHING_UP:  # Until the last of the members that gain ground has caught up.
        row.catch_up_seconds = max(flow.backlog / -flow.slope for flow in flows if flow.slope)
    row.retention_seconds = facts.topic.retention_seconds
    row.retention_left_seconds = retention_left(facts, oldest)
    row.time_to_loss_seconds = time_to_loss(facts, oldest)
    row.past = Past(facts.now, facts.topic.cuts, progress.standing_since, progress.stalled_since)


def _is_late(facts: Facts, age: Age) -> bool | None:
    objective = facts.rules.objective
    if objective is None or age.least <= objective < age.most:
        return None
    if age.least > objective and facts.topic.proving and _age_beside_proofs(facts) <= objective:
        return None
    return age.least > objective


def _age_beside_proofs(facts: Facts) -> float:
    """The least age of the backlog that no fetch is about to explain. A proof gets one window."""
    written, since = inf, facts.now - facts.rules.window
    for partition, first in enumerate(positions(facts.row.offsets, facts.row.cleared)):
        stalled = facts.progress.stalled_since[partition]
        if stalled != NOT_STUCK and not (partition in facts.topic.proving and stalled > since):
            written = min(written, facts.topic.timelines[partition].written(first)[1])
    return facts.now - written
