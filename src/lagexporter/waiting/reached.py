"""Whether a group has reached a target: the one rule behind the probe, the command and the Python call."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, partial
from math import inf
from typing import NamedTuple

from lagexporter.lag import offsets
from lagexporter.lag.measure import Measured, measure_topic
from lagexporter.lag.snapshot import GroupLag, Snapshot, TopicLag
from lagexporter.model.reading import DENIED, GroupReading, Member
from lagexporter.text import exact_duration
from lagexporter.waiting.goals import Goals
from lagexporter.waiting.targets import At, Target, TargetError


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


@dataclass(eq=False)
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
    if group is None or not target.asks_for_backlog:
        return True
    if group.total_lag is None or any(row.offsets.uncommitted_backlog for row in group.topics):
        return False
    return target.max_lag is not None and group.total_lag <= target.max_lag


class Wait:
    """One question over successive reads, each of which must have begun after it was asked."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.topics = {name: Goals() for name in target.named_topics}
        """What each read must cover. A topic stays in scope when the member that was assigned it crashes."""
        self._stages_done = 0
        self._reached_since: float | None = None

    def state(self) -> Hashable:
        """Waits whose states are equal give the same verdicts from then on, whenever they were asked."""
        target = replace(self.target, timeout=1 if self.target.timeout else 0)
        with_ends = target.asks_for_backlog and not target.limits_lag
        goals = frozenset((name, each.state(with_ends=with_ends)) for name, each in self.topics.items())
        return target, goals, self._stages_done, self._reached_since

    def judge(self, snapshot: Snapshot, read_began: float, read_ended: float) -> Verdict:
        """Raises TargetError if `offset` fits several partitions, or the group has no commits to compare it with."""
        target, reading, group = self.target, snapshot.reading, snapshot.groups.get(self.target.group)
        rows = {row.log.name: row for row in group.topics} if group else {}
        for name in {*rows, *(group.unavailable_topics if group else ())} - self.topics.keys():
            self.topics[name] = Goals()
        known = group.reading if group else GroupReading(target.group)
        for name, goals in self.topics.items():
            if name in reading.topics and name not in rows:
                rows[name] = TopicLag(measure_topic(known, reading.topics[name]))
            if snapshot.up and name not in reading.unavailable_topics:
                goals.see(rows.get(name), read_began, read_ended)
                if known.type == "mirror" and not known.failure and name in rows:
                    goals.see_deletions(rows[name])
        verdict = self._through_stages(lambda: _Judgement(self, snapshot, known, rows).verdict())
        if verdict.result is not Result.REACHED:
            self._reached_since = None
        elif hold := target.must_hold:
            self._reached_since = read_ended if self._reached_since is None else self._reached_since
            if (held := max(read_began - self._reached_since, 0)) < hold:
                verdict.holding = True
                verdict.unmet.append(f"the target has held for {_to_a_tenth(held)} of {exact_duration(hold)}")
        return verdict

    def _through_stages(self, judge: Callable[[], Verdict]) -> Verdict:
        """A stage of a Streams application has written all its output by the time that it commits its input.

        So the goals between its stages are taken again, once for each such topic: no chain of them is longer.
        """
        between = _stage_topics(self.target.group, self.topics)
        while (verdict := judge()).result is Result.REACHED and self._stages_done < len(between):
            self._stages_done += 1
            for name in between:
                self.topics[name].ends |= self.topics[name].highest
        return verdict


class _Judgement:
    def __init__(
        self, wait: Wait, snapshot: Snapshot, group: GroupReading, rows: dict[str, TopicLag]
    ) -> None:
        self._target, self._goals = wait.target, wait.topics
        self._snapshot, self._group, self._by_topic = snapshot, group, rows
        self._verdict = Verdict(snapshot.groups.get(group.name), tail_denied=snapshot.tail_denied)
        self._owners = cache(partial(offsets.owners, group))
        self._shortfalls: dict[tuple[str, int], Shortfall] = {}

    def verdict(self) -> Verdict:
        verdict, group = self._verdict, self._group
        if not self._snapshot.up:
            verdict.unreadable.append(self._snapshot.explanation or "Kafka could not be reached")
        elif verdict.group is None:  # It may have gone with its only topic.
            verdict.group_missing = True
            verdict.unmet += [_lost(name, goals) for name, goals in self._goals.items() if goals.loss]
            verdict.unmet.append(f"there is no group {group.name!r}")
        elif group.failure:
            verdict.unreadable.append(_cannot_read(f"group {group.name!r}", group.failure))
            causes = (each.example for each in self._snapshot.reading.problems if each.stage == "mirror")
            verdict.unreadable += [cause for cause in causes if cause.startswith(f"{group.name}: ")]
        else:
            self._judge_targets()
        verdict.shortfalls = [self._shortfalls[key] for key in sorted(self._shortfalls)]
        verdict.may_read = all(topic in self._snapshot.may_read for topic, _ in self._shortfalls)
        verdict.unmet = list(dict.fromkeys(verdict.unmet))
        verdict.unreadable = list(dict.fromkeys(verdict.unreadable))
        return verdict

    def _judge_targets(self) -> None:
        target, group = self._target, self._group
        if target.asks_for_commits and group.type == "share":
            raise TargetError(
                f"offset and at do not apply to {group.name!r}, a share group: use max_lag, or give no target"
            )
        if target.ready:
            self._judge_readiness()
        for at in target.at:
            for row in self._rows([at.topic]):
                self._judge_commit(row, at)
        if target.offset is not None:
            self._judge_offset(target.offset)
        if target.asks_for_backlog:
            scope = self._scope(target.backlog_topics)
            met_so_far, unmet = not self._shortfalls, list(self._verdict.unmet)
            self._judge_backlog(scope)
            if met_so_far and self._doubt_unproven_tails():
                self._verdict.unmet = unmet

    def _judge_readiness(self) -> None:
        group, unmet = self._group, self._verdict.unmet
        if group.members == ():
            unmet.append(f"group {group.name!r} has no members")
        elif group.members and group.state != "Stable":
            unmet.append(f"group {group.name!r} is {group.state}, not Stable")
        elif not group.owners_known:
            self._verdict.unreadable.append(f"the members of group {group.name!r} could not be read")
        else:
            for row in *self._scope(self._target.topics), *self._rows(self._target.named_topics):
                unowned = set(range(len(row.commits))) - self._owners(row.log.name).keys()
                unmet += [f"{row.log.name}:{partition} has no owner" for partition in sorted(unowned)]

    def _scope(self, named: Collection[str]) -> list[TopicLag]:
        """The named topics and a Streams application's later stages. With none named, all of the group's."""
        reading, group, unreadable = self._snapshot.reading, self._group, self._verdict.unreadable
        own = {name for name, goals in self._goals.items() if goals.loss or name in self._by_topic}
        own |= self._goals.keys() & reading.unavailable_topics.keys()
        own -= self._target.named_topics - group.topic_names()
        scope = self._rows([*named, *_stage_topics(group.name, own)] if named else own)
        if named and not _runs_streams(group):
            return scope
        if group.hides_topics:
            unreadable.append(_cannot_read("a topic that the group reads", DENIED))
        if failure := group.assignment_failure:
            unreadable.append(_cannot_read("the group's assignment", failure))
        if not (named or own or unreadable):
            self._verdict.unmet.append(f"group {group.name!r} has no commits and no assignment")
        return scope

    def _rows(self, names: Iterable[str]) -> list[TopicLag]:
        rows, verdict = [], self._verdict
        for name in sorted(set(names)):
            if self._goals[name].loss:
                verdict.unmet.append(_lost(name, self._goals[name]))
            elif name in self._by_topic:
                rows.append(self._by_topic[name])
            elif failure := self._snapshot.reading.unavailable_topics.get(name):
                verdict.unreadable.append(_cannot_read(f"topic {name!r}", failure))
            else:
                verdict.unmet.append(f"there is no topic {name!r}")
        return rows

    def _judge_offset(self, offset: int) -> None:
        topics, partition = self._target.topics, self._target.partition
        scope = self._rows(topics) if topics else self._scope(())
        fits = [row for row in scope if (partition or 0) < len(row.commits)] or scope[:1]
        if len(fits) > 1:
            raise TargetError(f"offset is ambiguous: it fits {len(fits)} topics of the group, so give topic")
        for row in fits:
            name, width = row.log.name, len(row.commits)
            if partition is None and width > 1:
                raise TargetError(f"offset is ambiguous: {name} has {width} partitions, so give partition")
            self._judge_commit(row, At(name, partition or 0, offset))

    def _judge_commit(self, row: TopicLag, at: At) -> None:
        if at.partition >= len(row.commits):
            self._verdict.unmet.append(f"topic {at.topic!r} has no partition {at.partition}")
        elif self._is_sound(row, at.partition):
            commit = row.commits[at.partition]
            if commit < 0:
                self._short(row, at, Why.UNCOMMITTED, max(at.offset - row.log.starts[at.partition], 0))
            elif commit < at.offset:
                self._short(row, at, Why.BEHIND, at.offset - commit)
            elif commit > at.offset and self._target.exact:
                self._short(row, at, Why.PAST_TARGET, 0)

    def _judge_backlog(self, scope: Sequence[TopicLag]) -> None:
        target = self._target
        behind = {row.log.name: list(self._behind(row)) for row in scope}
        total = sum(count for partitions in behind.values() for _, count in partitions)
        too_many = target.max_lag is not None and total > target.max_lag
        if too_many:
            self._verdict.unmet.append(f"the backlog is {total}, and max_lag is {target.max_lag}")
        for row in scope:
            unread = list(self._unread(row)) if target.max_lag_seconds is not None else []
            too_old = bool(unread) and self._is_too_old(row)
            if too_many or too_old or not target.limits_lag:
                for at, count in unread if too_old else behind[row.log.name]:
                    self._short(row, at, Why.BEHIND, count)

    def _behind(self, row: TopicLag) -> Iterator[tuple[At, int]]:
        """The partitions that have something left to read before their goal, and how much."""
        name, limits_lag = row.log.name, self._target.limits_lag
        # The age leaves out partitions without a commit, so what a transaction holds back there counts here.
        counts_held_back = not limits_lag or self._target.max_lag_seconds is not None
        for partition, first in enumerate(offsets.positions(row.offsets, row.cleared)):
            if not self._is_sound(row, partition):
                continue
            end = (row.log.high_watermarks if counts_held_back else row.log.ends)[partition]
            goal = row.log.ends[partition] if limits_lag else self._goals[name].ends[partition]
            if row.commits[partition] < 0 and first < end:
                self._short(row, At(name, partition, end), Why.UNCOMMITTED, end - first)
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
        bound, age = ("up to", row.age.most) if row.age.most < inf else ("at least", row.age.least)
        span = f"{bound} {_to_a_tenth(age)}"
        self._verdict.unmet.append(f"the backlog on {name} is {span} old, and max_lag_seconds is {limit:g}")
        return True

    def _is_sound(self, row: TopicLag, partition: int) -> bool:
        """No target is reached on a partition that is unreadable, or whose commit lies beyond its end."""
        if not offsets.readable(row.offsets, partition):
            self._verdict.unreadable.append(f"partition {row.log.name}:{partition} could not be read")
            return False
        end = row.log.high_watermarks[partition]
        if partition in self._goals[row.log.name].low_since:
            self._verdict.unreadable.append(f"the end of {row.log.name}:{partition} has just fallen to {end}")
        if offsets.beyond_end(row.commits[partition], end):
            self._short(row, At(row.log.name, partition, end), Why.BEYOND_END, 0)
            return False
        return True

    def _short(self, row: TopicLag, at: At, why: Why, behind: int) -> None:
        commit = row.commits[at.partition]
        owner = self._owners(at.topic).get(at.partition)
        blocked = (row.blocked or {}).get(at.partition, 0)
        shortfall = Shortfall(
            at.topic, at.partition, why, commit if commit >= 0 else None, at.offset, behind, owner, blocked
        )
        self._shortfalls.setdefault((at.topic, at.partition), shortfall)


def _stage_topics(group: str, topics: Iterable[str]) -> list[str]:
    return [name for name in topics if offsets.is_stage_topic(group, name)]


def _runs_streams(group: GroupReading) -> bool:
    return group.type == "streams" or any("-StreamThread-" in each.client_id for each in group.members or ())


def _lost(topic: str, goals: Goals) -> str:
    return f"topic {topic!r} {goals.loss} while it had unread records"


def _cannot_read(what: str, reason: str) -> str:
    if reason == DENIED:
        return f"{what} could not be read: access is denied, and Describe on it is needed"
    return f"{what} could not be read: {reason.replace('_', ' ')}"


def _to_a_tenth(seconds: float) -> str:
    return exact_duration(round(seconds, 1))
