from array import array
from dataclasses import replace

import pytest

from lagexporter.model.reading import UNREADABLE, Member
from lagexporter.waiting.reached import Wait
from lagexporter.waiting.targets import At, Target, TargetError
from tests.support.world import group_reading, snapshot_of, topic_reading


def state(commits, ends, starts=None, topic_id="first", **group):
    log = replace(topic_reading("t", ends, starts), id=topic_id)
    return snapshot_of([log], [group_reading("g", {"t": commits}, **group)])


def result(snapshot, **target):
    return Wait(Target(group="g", **target)).judge(snapshot, 0, 0).result


@pytest.mark.parametrize(
    ("snapshot", "target", "expected"),
    [
        (state([4], [4]), {}, "reached"),
        (state([3], [4]), {}, "not_reached"),
        (state([5], [4]), {}, "not_reached"),
        (state([5], [4]), {"offset": 5}, "not_reached"),
        (state([5], [4]), {"max_lag": 9}, "not_reached"),
        (state([4, None], [4, 0]), {}, "reached"),
        (state([4, None], [4, 1]), {}, "not_reached"),
        (state([4, None], [4, 1]), {"max_lag": 9}, "not_reached"),
        (state([4, None], [4, 1]), {"at": (At("t", 0, 4),)}, "reached"),
        (state([1, None], [9, 7], [9, 7]), {}, "reached"),
        (state([1], [9], [9]), {"offset": 2}, "not_reached"),
        (state([4, None], [4, 0]), {"offset": 0, "partition": 1}, "not_reached"),
        (state([3], [9]), {"offset": 2}, "reached"),
        (state([3], [9]), {"offset": 2, "exact": True}, "not_reached"),
        (state([3], [9]), {"offset": 2, "max_lag": 5}, "not_reached"),
        (state([3], [9]), {"offset": 2, "max_lag": 6}, "reached"),
        (state([3], [9]), {"offset": 2, "partition": 1}, "not_reached"),
        (state([1, 1], [9, 9], [6, 0]), {"max_lag": 11}, "reached"),
        (state([1, 1], [9, 9], [6, 0]), {"max_lag": 10}, "not_reached"),
        (state([3], [9]), {"max_lag_seconds": 1e9}, "unknown"),
        (state([9], [9]), {"max_lag_seconds": 0}, "reached"),
        (state([4, 4], [4, UNREADABLE]), {}, "unknown"),
        (state([4, UNREADABLE], [4, 0]), {}, "unknown"),
        (state([4], [4], [UNREADABLE]), {}, "unknown"),
        (state([4], [4], hides_topics=True), {}, "unknown"),
        (state([4], [4], hides_topics=True), {"topics": ("t",)}, "reached"),
        (state([4], [4], members_failure="timed_out"), {}, "unknown"),
        (state([4], [4], failure="denied"), {}, "unknown"),
        (state([4], [4]), {"topics": ("t", "misspelt")}, "not_reached"),
        (state([4], [4]), {"topics": ("misspelt",), "at": (At("t", 0, 4),)}, "not_reached"),
        (state([1], [4], owned={"t": [0]}), {"ready": True}, "reached"),
        (state([1], [4], owned={"t": [0]}), {"ready": True, "topics": ("t",)}, "reached"),
        (state([1], [4], owned={"t": [0]}), {"ready": True, "offset": 2}, "not_reached"),
        (state([4], [4], owned={"t": [0]}, state="Reconciling"), {"ready": True}, "not_reached"),
        (state([4], [4], owned={"t": [0]}, ownership_known=False), {"ready": True}, "unknown"),
        (state([4], [4], members=None), {"ready": True, "topics": ("t",)}, "unknown"),
        (state([4, 0], [4, 0], owned={"t": [0]}), {"ready": True}, "not_reached"),
        (state([4, 0], [4, 0], owned={"t": [0]}), {"ready": True, "at": (At("t", 0, 4),)}, "not_reached"),
        (snapshot_of([], [group_reading("g", {}, {})]), {"ready": True}, "not_reached"),
        (snapshot_of([], []), {}, "not_reached"),
        (snapshot_of([], [group_reading("g", {})]), {"max_lag": 5}, "not_reached"),
        (snapshot_of([], [group_reading("g", {})]), {"offset": 0}, "not_reached"),
    ],
)
def test_the_rule(snapshot, target, expected):
    assert result(snapshot, **target) == expected


def test_the_default_target_is_the_ends_of_the_first_read():
    wait = Wait(Target(group="g"))

    first, second, third = (wait.judge(state([c], [e]), 0, 0) for c, e in [(0, 10), (9, 20), (10, 30)])

    assert [(s.target, s.behind) for s in first.shortfalls + second.shortfalls] == [(10, 10), (10, 1)]
    assert third.result == "reached"


def test_a_hold_starts_over_when_the_target_is_lost():
    wait = Wait(Target(group="g", max_lag=0, hold=10))
    reads = [(0, 5, 5), (9, 5, 5), (10, 5, 6), (11, 6, 6), (20, 6, 6), (21, 6, 6)]

    results = [wait.judge(state([commit], [end]), now, now).result for now, commit, end in reads]

    assert results == ["not_reached"] * 5 + ["reached"]


def test_an_offset_that_fits_several_partitions_is_a_usage_error():
    topics = [topic_reading("a", [5]), topic_reading("b", [5, 5])]
    snapshot = snapshot_of(topics, [group_reading("g", {"a": [5], "b": [5, 5]})])

    with pytest.raises(TargetError, match="give topic"):
        result(snapshot, offset=5)
    with pytest.raises(TargetError, match="give partition"):
        result(snapshot, offset=5, topics=("b",))
    assert result(snapshot, offset=5, partition=1) == "reached"
    assert result(snapshot, offset=5, topics=("a",)) == "reached"


def test_a_topic_stays_in_scope_when_its_only_member_crashes():
    topics, wait = [topic_reading("a", [5]), topic_reading("b", [50])], Wait(Target(group="g"))
    wait.judge(snapshot_of(topics, [group_reading("g", {"a": [5]}, {"a": [0], "b": [0]})]), 0, 0)

    crashed = wait.judge(snapshot_of(topics, [group_reading("g", {"a": [5]})]), 0, 0)
    deleted = wait.judge(snapshot_of(topics[:1], [group_reading("g", {"a": [5]})]), 0, 0)

    assert wait.topics.keys() == {"a", "b"}
    assert [(short.topic, short.why) for short in crashed.shortfalls] == [("b", "uncommitted")]
    assert deleted.unmet == ["topic 'b' was deleted while it had unread records"]


@pytest.mark.parametrize("target", [{}, {"max_lag": 0}, {"max_lag_seconds": 5}], ids=str)
def test_one_low_end_passes_no_wait(target):
    wait = Wait(Target(group="g", **target))

    results = [wait.judge(state([60], [end]), now, now).result for now, end in enumerate([100, 60, 120])]

    assert "reached" not in results


def test_a_log_that_stays_short_lowers_the_goal():
    wait = Wait(Target(group="g"))
    reads = [(0, 100), (1, 60), (10, 60), (11, 60)]

    results = [wait.judge(state([60], [end]), now, now).result for now, end in reads]

    assert results == ["not_reached"] * 3 + ["reached"]


GONE = snapshot_of([], [group_reading("g", {})])
NOT_JOINED = snapshot_of([replace(topic_reading("t", [9]), id="first")], [])
SECOND = state([20], [20], topic_id="second")


def without_id(commit, end):
    return state([commit], [end], topic_id=None)


@pytest.mark.parametrize("target", [{}, {"max_lag": 0}, {"offset": 9}, {"at": (At("t", 0, 9),)}], ids=str)
@pytest.mark.parametrize(
    ("reads", "loss"),
    [
        ([state([2], [9]), SECOND], "was deleted and created again"),
        ([state([2], [9]), SECOND, GONE, state([9], [9])], "was deleted and created again"),
        ([state([2], [9]), state([None], [UNREADABLE]), GONE], "was deleted"),
        ([state([2], [UNREADABLE]), GONE], "was deleted"),
        ([state([2], [9]), snapshot_of([], [])], "was deleted"),
        ([NOT_JOINED, SECOND], "was deleted and created again"),
        ([without_id(2, 9), GONE, without_id(20, 20)], "was deleted"),
        ([without_id(2, 99), without_id(9, 9), without_id(9, 9)], "was truncated or replaced"),
        ([state([2], [9]), GONE, state([9], [9])], None),
        ([state([2], [9]), snapshot_of([], [], reached=False), without_id(9, 9)], None),
        ([state([99], [99]), GONE, SECOND], None),
        ([state([99], [99]), SECOND], None),
    ],
)
def test_a_topic_that_goes_away(target, reads, loss):
    wait = Wait(Target(group="g", topics=("t",), **target))

    *_, last = (wait.judge(snapshot, 10 * n, 10 * n) for n, snapshot in enumerate(reads))

    assert last.unmet[:1] == ([f"topic 't' {loss} while it had unread records"] if loss else [])
    assert last.result == ("not_reached" if loss else "reached")


def test_a_topic_that_the_wait_is_not_about_may_go_unread():
    topics, wait = [topic_reading("a", [5]), topic_reading("b", [5])], Wait(Target(group="g", topics=("a",)))
    wait.judge(snapshot_of(topics, [group_reading("g", {"a": [0], "b": [0]})]), 0, 0)

    assert wait.judge(snapshot_of(topics[:1], [group_reading("g", {"a": [5]})]), 0, 0).result == "reached"


def test_the_stages_of_a_named_topic_count_for_the_backlog_and_not_for_a_commit():
    topics = [topic_reading("t", [5]), topic_reading("g-a-repartition", [5])]
    snapshot = snapshot_of(topics, [group_reading("g", {"t": [5], "g-a-repartition": [1]})])
    targets = {}, {"max_lag": 3}, {"offset": 5, "max_lag": 3}, {"max_lag": 4}, {"offset": 5}

    results = [result(snapshot, topics=("t",), **target) for target in targets]

    assert results == ["not_reached"] * 3 + ["reached"] * 2


def test_blank_assignments_may_hide_a_stage_of_a_streams_application():
    thread = Member("m", "g-0f3a-StreamThread-1-consumer", "/host", {})

    assert result(state([4], [4], members=(thread,), ownership_known=False), topics=("t",)) == "unknown"


def test_the_goals_between_a_streams_applications_stages_are_taken_again_once_each():
    wait, names = Wait(Target(group="g")), ["in", "g-a-repartition", "g-b-repartition"]

    def result_at(*places):
        topics = [topic_reading(name, [end]) for name, (_, end) in zip(names, places, strict=True)]
        commits = {name: [commit] for name, (commit, _) in zip(names, places, strict=True)}
        return wait.judge(snapshot_of(topics, [group_reading("g", commits)]), 0, 0).result

    assert result_at((0, 200), (0, 0), (0, 0)) == "not_reached"
    assert result_at((200, 210), (50, 200), (10, 50)) == "not_reached"
    assert result_at((300, 310), (200, 300), (50, 200)) == "not_reached"
    assert result_at((400, 410), (300, 400), (200, 300)) == "reached"


def test_while_assignments_are_blank_a_wait_needs_its_topics_named():
    rebalancing = state([4], [4], ownership_known=False)

    assert (result(rebalancing), result(rebalancing, topics=("t",))) == ("unknown", "reached")


def test_records_that_a_transaction_holds_back_grow_old_on_a_partition_without_a_commit_too():
    log = replace(topic_reading("t", [4, 400]), ends=array("q", [4, 0]))
    snapshot = snapshot_of([log], [group_reading("g", {"t": [4, None]})])

    assert (result(snapshot, max_lag_seconds=10), result(snapshot, max_lag=0)) == ("not_reached", "reached")


def test_waits_are_alike_only_if_their_past_can_change_no_verdict():
    def after(*reads, **target):
        wait = Wait(Target(group="g", **target))
        for at, snapshot in enumerate(reads):
            wait.judge(snapshot, at, at)
        return wait.state()

    short, long, done = state([1], [4]), state([1], [9]), state([9], [9])
    assert after(long, long, timeout=5) == after(long, timeout=60)
    assert after(short, long, max_lag=0) == after(long, max_lag=0)
    assert after(short, long) != after(long)
    assert after(long, max_lag=0) != after(long, max_lag=1)
    assert after(long, short, max_lag=0) != after(short, max_lag=0)
    assert after(done, done, hold=9) != after(long, done, hold=9)
    assert after(state([1], [9], topic_id="other"), long, max_lag=0) != after(long, max_lag=0)
