"""Whether a group has reached a target: the one rule behind the probe, the command and the Python call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from lagexporter.lag import offsets
from lagexporter.lag.measure import Measured, measure_topic
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import GroupLag, Snapshot, TopicLag
from lagexporter.model.reading import DENIED, Member
from lagexporter.waiting.goals import Goals, stage_topics
from lagexporter.waiting.targets import At, Target, TargetError

_NO_RULES = Rules(tolerance=0, window=inf, resolution=inf)


class Result(StrEnum):
    REACHED = "reached"
    NOT_REACHED = "not_reached"
    UNKNOWN = "unknown"


class Why(StrEnum):
    BEHIND = "behind"
    UNCOMMITTED = "uncommitted"
    PAST_TARGET = "past_target"
    BEYOND_END = "beyond_end"


class Shortfall(NamedTuple):
    topic: str
    partition: int
    why: Why
    commit: int | None
    target: int
    behind: int
    owner: Member | None
    blocked: int = 0
    """Offsets behind an open transaction, at which the commit stands."""


@dataclass(slots=True)
class Verdict:
    group: GroupLag | None = None
    shortfalls: list[Shortfall] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)
    """What else is certainly not as asked, in words."""
    unreadable: list[str] = field(default_factory=list)
    group_missing: bool = False
    tail_denied: bool = False
    may_read: bool = False
    """Kafka says that the principal has Read on every topic that falls short."""
    holding: bool = False
    """The target is reached, but has not been for as long as was asked."""

    @property
    def result(self) -> Result:
        if self.shortfalls or self.unmet:
            return Result.NOT_REACHED
        return Result.UNKNOWN if self.unreadable else Result.REACHED


def offsets_suffice(target: Target, measured: Measured) -> bool:
    """Whether no proof of a tail could bring the target nearer."""
    group = measured.groups.get(target.group)
    if group is None or (target.asks_for_commits and not target.limits_lag):
        return True
    if group.total_lag is None or any(row.uncommitted_backlog for row in group.topics):
        return False
    return target.max_lag is not None and group.total_lag <= target.max_lag


class Wait:
    """One question over successive reads, each of which must have begun after it was asked."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._goals = Goals()
        self._stages_done = 0
        self.topics = target.named_topics
        """What each read must cover. A topic stays in scope when the member that was assigned it crashes."""
        self._reached_since: float | None = None

    def judge(self, snapshot: Snapshot, read_began: float, read_ended: float) -> Verdict:
        """Raises TargetError if `offset` fits several partitions, or the group has no commits to compare it with."""
        target = self.target
        self._goals.see(snapshot.reading.topics, read_began, read_ended)
        if group := snapshot.groups.get(target.group):
            self.topics = (
                self.topics | {row.log.name for row in group.topics} | group.unavailable_topics.keys()
            )
        verdict = self._through_stages(snapshot)
        if verdict.result is not Result.REACHED:
            self._reached_since = None
        elif target.hold:
            self._reached_since = read_ended if self._reached_since is None else self._reached_since
            if (held := max(read_began - self._reached_since, 0)) < target.hold:
                verdict.holding = True
                verdict.unmet.append(f"the target has held for {held:.1f} s of {target.hold:g} s")
        return verdict

    def _through_stages(self, snapshot: Snapshot) -> Verdict:
        """A stage of a Streams application has written all its output by the time that it commits its input.

        So the goals between its stages are taken again, once for each such topic: no chain of them is longer.
        """
        between = stage_topics(self.target.group, self.topics)
        while True:
            verdict = _Judgement(self.target, snapshot, self._goals, self.topics).verdict()
            if verdict.result is not Result.REACHED or self._stages_done >= len(between):
                return verdict
            self._stages_done += 1
            self._goals.take_again(between)


class _Judgement:
    def __init__(self, target: Target, snapshot: Snapshot, goals: Goals, seen_topics: set[str]) -> None:
        self._target, self._snapshot, self._goals = target, snapshot, goals
        self._seen_topics = seen_topics
        self._verdict = Verdict(snapshot.groups.get(target.group), tail_denied=snapshot.tail_denied)
        self._shortfalls: dict[tuple[str, int], Shortfall] = {}
        self._owners: dict[str, dict[int, Member]] = {}

    def verdict(self) -> Verdict:
        target, verdict, group = self._target, self._verdict, self._verdict.group
        if not self._snapshot.up:
            verdict.unreadable.append(self._snapshot.explanation or "Kafka could not be reached")
        elif group is None:
            verdict.group_missing = True
            verdict.unmet.append(f"there is no group {target.group!r}")
        elif group.reading.failure:
            verdict.unreadable.append(_cannot_read(f"group {group.name!r}", group.reading.failure))
        else:
            self._judge_targets(group)
        verdict.shortfalls = [self._shortfalls[key] for key in sorted(self._shortfalls)]
        verdict.may_read = all(topic in self._snapshot.may_read for topic, _ in self._shortfalls)
        verdict.unmet, verdict.unreadable = (
            list(dict.fromkeys(said)) for said in (verdict.unmet, verdict.unreadable)
        )
        return verdict

    def _judge_targets(self, group: GroupLag) -> None:
        target = self._target
        if target.asks_for_commits and group.reading.type == "share":
            raise TargetError(
                f"offset and at do not apply to {group.name!r}, a share group: use max_lag, or give no target"
            )
        for at in target.at:
            for row in self._rows(group, [at.topic]):
                self._judge_commit(group, row, at)
        if target.at and target.offset is None and not target.limits_lag:
            list(
                self._rows(group, target.topics)
            )  # Nothing is asked of them, but a misspelt one must not pass.
            return
        scope = self._scope(group)
        if target.offset is not None and scope:
            row = self._only_fit(scope)
            self._judge_commit(group, row, At(row.log.name, target.partition or 0, target.offset))
        if target.limits_lag or not target.asks_for_commits:
            met_so_far, unmet = not self._shortfalls, list(self._verdict.unmet)
            self._judge_backlog(group, scope)
            if met_so_far and self._doubt_unproven_tails():
                self._verdict.unmet = unmet

    def _scope(self, group: GroupLag) -> list[TopicLag]:
        if self._target.topics:
            return list(self._rows(group, sorted(set(self._target.topics))))
        reading, unreadable = self._snapshot.reading, self._verdict.unreadable
        only_for_at = self._target.named_topics - group.reading.topic_names()
        existing = (self._seen_topics - only_for_at) & {*reading.topics, *reading.unavailable_topics}
        scope = list(self._rows(group, sorted(existing)))
        if group.reading.hides_topics:
            unreadable.append(_cannot_read("a topic that the group reads", DENIED))
        if failure := group.reading.assignment_failure:
            unreadable.append(_cannot_read("the group's assignment", failure))
        if not scope and not unreadable:
            self._verdict.unmet.append(f"group {group.name!r} has no commits and no assignment")
        return scope

    def _rows(self, group: GroupLag, names: Sequence[str]) -> Iterator[TopicLag]:
        reading, used = self._snapshot.reading, {row.log.name: row for row in group.topics}
        for name in names:
            if name in reading.topics:
                yield used.get(name) or TopicLag(
                    measure_topic(group.reading, reading.topics[name]), _NO_RULES
                )
            elif name in reading.unavailable_topics:
                self._verdict.unreadable.append(
                    _cannot_read(f"topic {name!r}", reading.unavailable_topics[name])
                )
            else:
                self._verdict.unmet.append(f"there is no topic {name!r}")

    def _only_fit(self, scope: Sequence[TopicLag]) -> TopicLag:
        partition = self._target.partition
        row, *others = [row for row in scope if (partition or 0) < len(row.commits)] or scope[:1]
        if others:
            raise TargetError(
                f"offset is ambiguous: it fits {len(others) + 1} topics of the group, so give topic"
            )
        if partition is None and len(row.commits) > 1:
            raise TargetError(
                f"offset is ambiguous: {row.log.name} has {len(row.commits)} partitions, so give partition"
            )
        return row

    def _judge_commit(self, group: GroupLag, row: TopicLag, at: At) -> None:
        if at.partition >= len(row.commits):
            self._verdict.unmet.append(f"topic {at.topic!r} has no partition {at.partition}")
        elif self._is_sound(group, row, at.partition):
            commit = row.commits[at.partition]
            if commit < 0:
                self._short(group, row, at, Why.UNCOMMITTED, max(at.offset - row.log.starts[at.partition], 0))
            elif commit < at.offset:
                self._short(group, row, at, Why.BEHIND, at.offset - commit)
            elif commit > at.offset and self._target.exact:
                self._short(group, row, at, Why.PAST_TARGET, 0)

    def _judge_backlog(self, group: GroupLag, scope: Sequence[TopicLag]) -> None:
        target = self._target
        behind = {row.log.name: list(self._behind(group, row)) for row in scope}
        total = sum(count for partitions in behind.values() for _, count in partitions)
        too_many = target.max_lag is not None and total > target.max_lag
        if too_many:
            self._verdict.unmet.append(f"the backlog is {total}, and max_lag is {target.max_lag}")
        for row in scope:
            unread = list(self._unread(row)) if target.max_lag_seconds is not None else []
            too_old = bool(unread) and self._is_too_old(row)
            if too_many or too_old or not target.limits_lag:
                for at, count in unread if too_old else behind[row.log.name]:
                    self._short(group, row, at, Why.BEHIND, count)

    def _behind(self, group: GroupLag, row: TopicLag) -> Iterator[tuple[At, int]]:
        """The partitions that have something left to read before their goal, and how much."""
        name, limits_lag = row.log.name, self._target.limits_lag
        # The age leaves out partitions without a commit, so what a transaction holds back there counts here.
        counts_held_back = not limits_lag or self._target.max_lag_seconds is not None
        for partition, first in enumerate(offsets.positions(row.offsets, row.cleared)):
            if not self._is_sound(group, row, partition):
                continue
            end = (row.log.high_watermarks if counts_held_back else row.log.ends)[partition]
            goal = row.log.ends[partition] if limits_lag else self._goals.goal(name, partition)
            if row.commits[partition] < 0 and first < end:
                self._short(group, row, At(name, partition, end), Why.UNCOMMITTED, end - first)
            if left := offsets.left_before(row.offsets, partition, first, goal):
                yield At(name, partition, goal), left

    def _unread(self, row: TopicLag) -> Iterator[tuple[At, int]]:
        """With what an open transaction holds back. Under read_committed that is no backlog, yet it grows old."""
        for partition, count in enumerate(offsets.unread_of_each(row.offsets, row.cleared)):
            if count and offsets.readable(row.offsets, partition):
                yield At(row.log.name, partition, row.log.high_watermarks[partition]), count

    def _doubt_unproven_tails(self) -> bool:
        """If all that is missing may be markers, and the fetch that would show it failed, nobody can tell."""
        unproven, places = self._snapshot.unproven, self._shortfalls.keys()
        if not (places and places <= unproven.keys()):
            return False
        for topic, partition in sorted(places):
            what = f"the tail of {topic}:{partition}"
            self._verdict.unreadable.append(_cannot_read(what, unproven[topic, partition]))
        self._shortfalls.clear()
        return True

    def _is_too_old(self, row: TopicLag) -> bool:
        limit, name = self._target.max_lag_seconds, row.log.name
        if limit is None or (row.age and row.age.most <= limit):
            return False
        if row.age is None or (row.age.most == inf and row.age.least <= limit):
            self._verdict.unreadable.append(f"the age of the backlog on {name} could not be told")
            return False
        span = f"up to {row.age.most:.1f}" if row.age.most < inf else f"at least {row.age.least:.1f}"
        self._verdict.unmet.append(f"the backlog on {name} is {span} s old, and max_lag_seconds is {limit:g}")
        return True

    def _is_sound(self, group: GroupLag, row: TopicLag, partition: int) -> bool:
        """No target is reached on a partition that is unreadable, or whose commit lies beyond its end."""
        if not offsets.readable(row.offsets, partition):
            self._verdict.unreadable.append(f"partition {row.log.name}:{partition} could not be read")
            return False
        end = row.log.high_watermarks[partition]
        if self._goals.in_doubt(row.log.name, partition):
            self._verdict.unreadable.append(f"the end of {row.log.name}:{partition} has just fallen to {end}")
        if offsets.beyond_end(row.commits[partition], end):
            self._short(group, row, At(row.log.name, partition, end), Why.BEYOND_END, 0)
            return False
        return True

    def _short(self, group: GroupLag, row: TopicLag, at: At, why: Why, behind: int) -> None:
        commit = row.commits[at.partition]
        if at.topic not in self._owners:
            self._owners[at.topic] = offsets.owners(group.reading, at.topic)
        owner = self._owners[at.topic].get(at.partition)
        blocked = (row.blocked or {}).get(at.partition, 0)
        shortfall = Shortfall(
            at.topic, at.partition, why, commit if commit >= 0 else None, at.offset, behind, owner, blocked
        )
        self._shortfalls.setdefault((at.topic, at.partition), shortfall)


def _cannot_read(what: str, reason: str) -> str:
    if reason == DENIED:
        return f"{what} could not be read: access is denied, and Describe on it is needed"
    return f"{what} could not be read: {reason.replace('_', ' ')}"
