"""Each member's rhythm of commits, and the one test of whether a commit is overdue."""

from collections.abc import Mapping, Sequence

from lagexporter.lag.facts import Facts
from lagexporter.lag.members import MOST_PATIENCE, RHYTHMS
from lagexporter.lag.progress import NEVER, NOT_STUCK, Progress
from lagexporter.model.reading import Member

_NEARLY = 0.6
"""Of the patience. Over a half, which is one usual pause."""
_PAUSES_KEPT = 12
"""Windows."""
_OFTEN = 5
"""After this many prompt commits, a single long pause was a stall, and no rhythm."""
_ROUNDS = 3
"""A client may change the order of its partitions, and so begin two rounds between two turns of one."""


def find_overdue(facts: Facts) -> None:
    """A commit is overdue once it has waited longer than its owner's rhythm explains.

    Time in which the owner worked through backlog on its other partitions does not count.
    """
    progress, now, window, soonest = facts.progress, facts.now, facts.rules.window, facts.rules.soonest
    if progress.first_stalled > now - _NEARLY * soonest:
        return
    waited = [now - since for since in progress.stalled_since]
    for partition, (worked_elsewhere, rounds, _) in progress.turns.items():
        if rounds < _ROUNDS:
            waited[partition] = min(waited[partition], now - worked_elsewhere)
    earned = {p: min(RHYTHMS * rhythm, MOST_PATIENCE * window) for p, rhythm in _rhythms(facts).items()}

    def beyond(least: float, share: float = 1.0) -> Sequence[int]:
        found = [p for p, seconds in enumerate(waited) if seconds >= share * least]
        return [p for p in found if waited[p] >= share * earned.get(p, 0)] if earned else found

    facts.overdue, facts.nearly_stuck = beyond(window), beyond(soonest, _NEARLY)
    facts.stuck = facts.overdue if soonest == window else beyond(soonest)


def have_left(facts: Facts) -> bool:
    """Whether a group that always had members has been without any for longer than a restart takes."""
    members, window = facts.members, facts.rules.window
    if members.empty_since > facts.now or members.occupied_since == NEVER:
        return False
    restart = min(window, max(0.3 * window, 60))
    was_there = members.empty_since - members.occupied_since >= restart
    if not was_there or min(facts.progress.level_at) > members.empty_since + restart:
        return False
    usual_pause = max(_rhythms(facts).values(), default=0)
    return facts.now - members.empty_since >= max(restart, RHYTHMS * usual_pause)


def passes_over(facts: Facts) -> bool:
    """Whether a partition has stood for a while although its owner commits, and not because it waits its turn."""
    progress, since = facts.progress, facts.now - facts.rules.soonest / 3
    turns = (turn for p, turn in progress.turns.items() if progress.stalled_since[p] < since)
    return any(worked == NEVER or rounds >= _ROUNDS for worked, rounds, _ in turns)


def commits_often(progress: Progress) -> bool:
    return progress.prompt_commits >= _OFTEN


def _rhythms(facts: Facts) -> dict[int, float]:
    """By partition, the longest pause that its owner is known to make. One that commits often must repeat it."""
    if not facts.progress.pauses:
        return {}
    pauses: dict[int, list[float]] = {}
    for _, seconds, partitions in _recent_pauses(facts):
        for partition in partitions:
            pauses.setdefault(partition, []).append(seconds)
    place = 2 if commits_often(facts.progress) else 1
    return {partition: sorted(each)[-place] for partition, each in pauses.items() if len(each) >= place}


def _recent_pauses(facts: Facts) -> list[tuple[float, float, Sequence[int]]]:
    since = facts.now - _PAUSES_KEPT * facts.rules.window
    return [pause for pause in facts.progress.pauses if pause[0] >= since]


def all_commit_promptly(facts: Facts) -> bool:
    is_prompt = RHYTHMS * (facts.now - facts.progress.first_stalled) < facts.rules.soonest
    return is_prompt and False not in facts.step.moved


def note_pause(worker: Member, rows: Mapping[str, Facts]) -> None:
    """For a member that has just committed: how long its backlog waited for that."""
    waiting_since = NOT_STUCK
    for topic, owned in worker.assignment.items():
        stalled_since, moved = rows[topic].progress.stalled_since, rows[topic].step.moved
        waiting_since = min([waiting_since, *(stalled_since[p] for p in owned if moved[p])])
    since = max(_last_commit(worker, rows), waiting_since)
    for topic, owned in worker.assignment.items():
        facts = rows[topic]
        was_overdue = facts.progress.was_overdue and facts.now - since >= facts.rules.window
        if was_overdue and False in facts.step.level:
            facts.progress.marks = ()  # Rates over the stall would tell nothing of the present.
        # Polls that failed hide when the commit came.
        seconds = min(facts.now, facts.progress.last_seen + facts.interval) - since
        if RHYTHMS * seconds < facts.rules.soonest:
            facts.progress.prompt_commits += 1
        elif seconds <= MOST_PATIENCE * facts.rules.window:
            facts.progress.pauses = (*_recent_pauses(facts), (facts.now, seconds, owned))


def note_turns(worker: Member, rows: Mapping[str, Facts]) -> None:
    """For a member that has just committed: do its other partitions wait their turn, or does it pass them over?

    A client that is behind reads up to 1 MB of one partition before it turns to the next.
    """
    places = [(rows[topic], p) for topic, owned in worker.assignment.items() for p in owned]
    waiting = [(f, p) for f, p in places if not f.step.moved[p] and f.progress.stalled_since[p] < f.now]
    if not waiting:
        return
    moved = [(f, p) for f, p in places if f.step.moved[p] and f.row.commits[p] > 0]
    is_busy, came_back_from, newest_read = _what_it_did(moved, _last_commit(worker, rows))
    for facts, p in waiting:
        progress, now = facts.progress, facts.now
        worked_elsewhere, rounds, round_began = progress.turns.get(p, (NEVER, 0, progress.stalled_since[p]))
        if rounds < _ROUNDS and facts.members.settled_since > round_began:  # The order starts afresh.
            rounds, round_began = 0, now
        # librdkafka reads in the order in which it fetched, so new records wait behind all that it holds.
        written, _ = facts.topic.timelines[p].written(max(facts.row.commits[p], facts.row.log.starts[p]))
        if written < newest_read and came_back_from >= round_began:
            rounds, round_began = rounds + 1, now
        if is_busy and facts.members.has_stayed(worker, now - facts.rules.soonest / 5):
            worked_elsewhere = now
        progress.turns[p] = worked_elsewhere, rounds, round_began


def _what_it_did(moved: Sequence[tuple[Facts, int]], last_commit: float) -> tuple[bool, float, float]:
    """Whether it worked through backlog; when it last left a partition that it came back to; its newest record."""
    is_busy, visits, turns_going_on, newest_read = False, [], 0, NEVER
    for facts, p in moved:
        was_level = facts.progress.level_at[p] >= last_commit > NEVER
        is_busy = is_busy or not (was_level and facts.step.level[p])
        turns_going_on += facts.progress.moved_at[p] == last_commit and not was_level
        visits.append(facts.progress.moved_at[p])
        newest_read = max(newest_read, facts.topic.timelines[p].written(facts.row.commits[p] - 1)[1])
    if turns_going_on == 1:  # One turn may take many commits, and is no return.
        visits.remove(last_commit)
    return is_busy, max(visits, default=NEVER), newest_read


def _last_commit(worker: Member, rows: Mapping[str, Facts]) -> float:
    return max(rows[topic].progress.moved_at[p] for topic, owned in worker.assignment.items() for p in owned)


def unsettled_since(facts: Facts) -> float | None:
    """Since when members keep coming and going, if they do. Those of a job that caught up have done their work."""
    if not facts.members.upsets:
        return None
    asked = min(facts.progress.level_at), facts.now, facts.rules.window
    return facts.members.crashing_since(*asked) or facts.members.churning_since(*asked)
