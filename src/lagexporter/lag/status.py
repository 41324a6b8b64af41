"""The status of a group on a topic: the first rule that fits. docs/statuses.md has them in this order."""

from lagexporter.lag.facts import Facts
from lagexporter.lag.offsets import owners
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.rates import slope_of
from lagexporter.lag.rhythm import have_left, unsettled_since
from lagexporter.lag.snapshot import Status


def status_of(facts: Facts) -> Status:
    group, row, progress = facts.group, facts.row.offsets, facts.progress
    if group.members_failure:
        return Status.UNKNOWN
    if row.ahead:
        return Status.AHEAD
    if stuck := {partition for partition in facts.overdue if row.commits[partition] >= 0}:
        ownerless = group.owners_known and stuck.isdisjoint(owners(group, facts.name))
        # A crash loop is one trouble, whether or not this poll happened to see a member.
        return Status.STOPPED if ownerless and unsettled_since(facts) is None else Status.STALLED
    if facts.overdue or row.lag is None or _looks_uncommitted(facts):
        return Status.UNCOMMITTED
    if progress.first_stalled == NOT_STUCK:
        return Status.CAUGHT_UP
    if have_left(facts):
        return Status.FALLING_BEHIND
    if progress.rewinds:
        return Status.REWOUND
    if facts.now - progress.first_seen < facts.rules.window or (slope := slope_of(facts)) is None:
        return Status.WARMING_UP
    if slope < 0:
        return Status.CATCHING_UP
    return Status.FALLING_BEHIND if slope > 0 else Status.STEADY


def _looks_uncommitted(facts: Facts) -> bool:
    """A daemon sees whether a partition waits its turn. A single read has only the records' age to go by."""
    if facts.uncommitted_age is None or facts.rules.periodic or facts.progress.turns:
        return False
    return facts.uncommitted_age.least >= facts.rules.window
