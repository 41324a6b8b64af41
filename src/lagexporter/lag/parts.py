"""A group's figures for one topic, each partition and each member. They are worked out only when somebody asks."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from lagexporter.lag.age.unread import age_between, past_acknowledged
from lagexporter.lag.offsets import backlogs, known, lags, owners, positions, readable, unread_of_each
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.snapshot import NO_BACKLOG, Age, GroupLag, Status, TopicLag
from lagexporter.model.reading import NO_COMMIT, GroupReading, Member


class PartitionLag(NamedTuple):
    partition: int
    commit: int | None
    start: int | None
    end: int | None
    lag: int | None
    backlog: int | None
    owner: Member | None
    age: Age | None
    stalled_seconds: float | None


def partitions(group: GroupReading, row: TopicLag) -> Iterator[PartitionLag]:
    log, owned, past = row.log, owners(group, row.log.name), row.past
    commits, starts, ends = known(row.commits), known(log.starts), known(log.ends)
    each = zip(lags(row.offsets), backlogs(row.offsets, row.cleared), _ages(row), strict=True)
    for p, (lag, left, age) in enumerate(each):
        stood = max(past.now - past.standing_since[p], 0.0) if past and lag is not None else None
        backlog = left if readable(row.offsets, p) else None
        yield PartitionLag(p, commits[p], starts[p], ends[p], lag, backlog, owned.get(p), age, stood)


def member_lags(group: GroupLag) -> list[tuple[Member, int, int | None]] | None:
    """Each member, how many partitions it has, and its lag over those that have a commit.

    A lag is None if a partition could not be read, or if records wait and none has a commit. All is None if the owners
    are unknown, and for a share group, whose members have partitions in common.
    """
    reading = group.reading
    if not (reading.owners_known and reading.consumes) or reading.failure or reading.type == "share":
        return None
    rows = {
        row.log.name: (row.offsets, lags(row.offsets), backlogs(row.offsets, row.cleared))
        for row in group.topics
    }
    found = []
    for member in reading.members or ():
        terms: list[int | None] = []
        committed = waiting = False
        for topic, owned in member.assignment.items():
            if topic in group.unavailable_topics:
                terms += [None] * len(owned)
            elif topic in rows:
                offsets, lag_of, backlog_of = rows[topic]
                within = [partition for partition in owned if 0 <= partition < len(lag_of)]
                terms += [(lag_of[p] or 0) if readable(offsets, p) else None for p in within]
                committed |= any(lag_of[p] is not None for p in within)
                waiting |= any(backlog_of[p] for p in within)
        unknown = None in terms or (waiting and not committed)
        found.append((member, len(terms), None if unknown else sum(filter(None, terms))))
    return found


def backlog_age(rows: Iterable[TopicLag]) -> Age | None:
    """That of the oldest unread record, also where there is no commit. None if none is known."""
    ages: list[Age | None] = []
    for row in rows:
        if row.offsets.lag is not None or row.offsets.unknown_partitions:
            ages.append(row.age)
        if row.offsets.uncommitted_backlog:
            ages += [age for age, commit in zip(_ages(row), row.commits, strict=True) if commit == NO_COMMIT]
    return Age(*map(max, zip(*filter(None, ages), strict=True))) if ages and all(ages) else None


def _ages(row: TopicLag) -> Iterator[Age | None]:
    """As the cuts stand. Only the oldest partition's were narrowed, so the others' bounds may be wide."""
    past, firsts = row.past, positions(row.offsets, row.cleared)
    latest_firsts = past_acknowledged(firsts, row.offsets)
    for p, unread in enumerate(unread_of_each(row.offsets, row.cleared)):
        committed = row.commits[p] >= 0
        if past is None:
            yield None
        elif not unread or (committed and past.stalled_since[p] == NOT_STUCK):
            yield NO_BACKLOG
        else:
            offsets, before, after = past.cuts[p]
            # A share group has no lag to go by until it has a start.
            latest = before[bisect_right(offsets, latest_firsts[p] if committed else firsts[p])]
            age = age_between(after[bisect_right(offsets, firsts[p]) - 1], latest, past.now)
            # The topic's age knows when the first offset may be an old marker.
            yield Age(min(age.least, row.age.least), age.most) if committed and row.age else age


def on_topic(group: GroupLag, topic: str) -> GroupLag | None:
    """As if it read only this topic, or None if it is not seen to. Its members and state stay the whole group's."""
    if group.reading.failure:
        return group  # It has no figures, on this topic or any other.
    row = next((row for row in group.topics if row.log.name == topic), None)
    if row is None and topic not in group.unavailable_topics:
        return None
    if row and len(group.topics) == 1 and not group.partly_hidden:
        return group
    narrowed = replace(group, topics=[], total_lag=None, trend=(), members_needed=None)
    if row is None:
        narrowed.unknown_partitions = sum(at != NO_COMMIT for at in group.reading.commits.get(topic, ()))
        return replace(narrowed, unavailable_topics={topic: group.unavailable_topics[topic]})
    narrowed.reading, narrowed.topics = replace(group.reading, hides_topics=False), [row]
    narrowed.unavailable_topics, narrowed.unknown_partitions = {}, row.offsets.unknown_partitions
    narrowed.total_lag = row.offsets.lag
    # The members serve all topics, so the need is the group's, as far as this topic has use for them.
    if (needed := group.members_needed) and row.offsets.lag and row.status is not Status.CAUGHT_UP:
        narrowed.members_needed = needed if group.reading.type == "share" else min(needed, len(row.commits))
    return narrowed
