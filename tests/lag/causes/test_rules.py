"""Causes and `members_needed` for the groups that the simulated incidents do not make."""

from array import array
from dataclasses import replace

import pytest

from lagexporter.lag.history import History
from lagexporter.lag.rules import Rules
from lagexporter.model.reading import NO_COMMIT, Member, Reading
from lagexporter.views.documents import group_document
from tests.support.world import DAY, assess, group_reading, topic_reading

INTERVAL, WINDOW = 15, 300
POLLS = 2 * WINDOW // INTERVAL


class Polls:
    def __init__(self, window=WINDOW):
        self.now, self.history = 1000.0, History(Rules(tolerance=1, window=window, resolution=INTERVAL))

    def group(self, ends, commits, *assignments, ids=None, starts=None, **fields):
        """`ends` and `commits` are by topic, and so is each member's assignment."""
        self.now += INTERVAL
        members = tuple(
            Member(ids[n] if ids else f"m{n}", "app", "/host", owned) for n, owned in enumerate(assignments)
        )
        group = group_reading("g", commits, members=members, state="Stable", **fields)
        topics = {name: topic_reading(name, each, starts) for name, each in ends.items()}
        reading = Reading(True, topics=topics, groups=[group], ends_read=(self.now, self.now))
        return assess(self.history, reading).groups["g"]


@pytest.mark.parametrize("commits", [{}, {"other": [0]}], ids=["never committed", "caught up"])
@pytest.mark.parametrize("owned", [{"other": [0]}, {}], ids=["assigned", "left"])
def test_an_idle_topic_does_not_hide_the_members_needed(commits, owned):
    polls = Polls()
    for step in range(POLLS):
        ends = {"t": [300 * step] * 4, "other": [0]}
        group = polls.group(ends, {"t": [120 * step] * 4} | commits, {"t": range(4)} | owned)
    assert group.members_needed == 3


def test_a_share_group_may_need_more_members_than_it_has_partitions():
    polls = Polls()
    for step in range(POLLS):
        lags = {"t": array("q", [1050 * step])}
        group = polls.group(
            {"t": [1350 * step]}, {"t": [300 * step]}, {"t": [0]}, {"t": [0]}, type="share", share_lags=lags
        )
    assert group.members_needed == 9  # 90 records/s, at 10 for each.
    assert group_document(group)["topics"][0]["advice"] == "To keep up, add 7 members."


@pytest.mark.parametrize("first_commits", [0, 1])
def test_input_that_came_before_the_first_commits_was_no_less(first_commits):
    polls = Polls()
    for step in range(POLLS):
        early = [300 * step] * first_commits + [NO_COMMIT] * (4 - first_commits)
        commits = early if step < 10 else [3000 + 100 * (step - 10)] * 4
        group = polls.group({"t": [300 * step] * 4}, {"t": commits}, {"t": range(4)})
    assert group.cause.name == "too_few_members"


def test_a_group_that_stood_on_a_quiet_topic_was_not_keeping_up():
    polls = Polls()
    for step in range(-POLLS, POLLS):
        moved = max(step, 0)
        group = polls.group({"t": [50 + 300 * moved] * 2}, {"t": [100 * moved] * 2}, {"t": range(2)})
    assert group.cause.name == "too_few_members"


def test_a_shorter_window_applies_at_once():
    polls = Polls(window=DAY)
    for step in range(POLLS):
        group = polls.group({"t": [300 * step] * 2}, {"t": [100 * step] * 2}, {"t": range(2)})
        polls.history.rules = replace(polls.history.rules, window=WINDOW)
    assert (group.cause.name, group.members_needed) == ("too_few_members", 2)


def test_an_assignment_may_name_partitions_that_do_not_exist():
    polls = Polls()
    for step in range(POLLS):
        group = polls.group({"t": [300 * step] * 2}, {"t": [0, 300 * step]}, {"t": [-9, 0, 1, 9]})
    assert (group.cause.name, group.cause.evidence["partitions"]) == ("stuck_partition", [0])


@pytest.mark.parametrize("kind", ["classic", "consumer", "streams"])
def test_no_command_is_advised_that_does_not_know_the_kind_of_group(kind):
    polls = Polls()
    for _ in range(POLLS):
        group = polls.group({"t": [9]}, {"t": [0]}, {"other": [0]}, type=kind)
    (topic,) = group_document(group)["topics"]
    assert (topic["cause"], "kafka-consumer-groups.sh" in topic["advice"]) == (
        "left_topic",
        kind != "streams",
    )


@pytest.mark.parametrize("late_by", range(4))
def test_the_start_of_a_surge_is_no_part_of_the_usual_rate(late_by):
    """20 records/s become 160, and the members take 100. At first the backlog is too small to notice."""
    polls, end, commit = Polls(), 0, 0
    for step in range(2 * POLLS):
        end += 75 if step < POLLS + late_by else 600
        commit = min(commit + 375, end)
        group = polls.group({"t": [end] * 4}, {"t": [commit] * 4}, {"t": range(4)})
    assert (group.cause.name, group.cause.evidence["usual_rate"]) == ("surge", 20)
