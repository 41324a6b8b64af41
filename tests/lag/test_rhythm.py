"""When a commit is overdue, for consumers that the recordings lack."""

from itertools import cycle

import pytest

from tests.lag.causes.test_rules import Polls
from tests.support.world import HOUR, MINUTE, World


def keeping_up(world, every=1):
    """A step that commits all that there is, in one of so many polls."""
    turns = cycle(range(every))

    def step():
        world.produce(100)
        if next(turns) == every - 1:
            world.catch_up()

    return step


def minutes_until_stalled(world):
    statuses = [row.status for row in world.run(HOUR, lambda: world.produce(100))]
    return (statuses.index("stalled") + 1) * world.interval / MINUTE


@pytest.mark.parametrize(("commits_every", "minutes"), [(0.25, 5), (2, 5), (4, 8), (10, 20), (15, 20)])
def test_patience_follows_the_rhythm_between_one_window_and_four(commits_every, minutes):
    world = World()
    world.commit(0)
    step = keeping_up(world, round(4 * commits_every))
    world.run(HOUR, step)

    assert "stalled" not in {row.status for row in world.run(HOUR, step)}
    assert minutes_until_stalled(world) == pytest.approx(minutes, abs=0.5)


@pytest.mark.parametrize("before", [0, 10], ids=["at the start", "later"])
def test_one_stall_that_ended_teaches_no_rhythm(before):
    world = World()
    world.commit(0)
    world.run(before * MINUTE, keeping_up(world))
    assert world.run(12 * MINUTE, lambda: world.produce(100))[-1].status == "stalled"
    world.run(2 * MINUTE, keeping_up(world))

    assert minutes_until_stalled(world) == pytest.approx(5, abs=0.5)


def test_outages_of_kafka_teach_no_rhythm():
    world = World()
    world.commit(0)
    for _ in range(3):
        world.run(2 * MINUTE, keeping_up(world))
        world.produce(100)
        world.poll()
        for _ in range(36):
            world.fail_poll()
    world.run(MINUTE, keeping_up(world))

    assert minutes_until_stalled(world) == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("polls_a_turn", [1, 4])
@pytest.mark.parametrize(("read", "last_status"), [(range(24), "catching_up"), (range(1, 24), "stalled")])
def test_a_partition_waits_its_turn_until_its_owner_has_come_back_again_and_again(
    polls_a_turn, read, last_status
):
    polls, commits, statuses = Polls(), [0] * 24, []
    for step in range(4 * 24 * polls_a_turn):
        commits[read[step // polls_a_turn % len(read)]] += 1000
        statuses.append(polls.group({"t": [10**6 + step] * 24}, {"t": commits}, {"t": range(24)}).status)

    assert set(statuses[: 48 * polls_a_turn]) == {"warming_up", "catching_up"}
    assert statuses[-1] == last_status


def test_new_records_wait_behind_all_that_a_client_has_prefetched():
    polls, statuses = Polls(), set()
    for step in range(80):
        ends = {"old": [10**6] * 3, "new": [10 * step]}
        group = polls.group(ends, {"old": [1000 * step] * 3, "new": [0]}, {"old": range(3), "new": [0]})
        statuses.add(group.status)

    assert statuses == {"warming_up", "catching_up"}


def test_a_member_that_hangs_during_a_catch_up_is_stalled_after_one_window():
    polls, commits = Polls(), [0] * 6
    for step in range(60):
        commits[step // 10] += 1000
        polls.group({"t": [10**6] * 6}, {"t": commits}, {"t": range(6)})

    statuses = [polls.group({"t": [10**6] * 6}, {"t": commits}, {"t": range(6)}).status for _ in range(20)]

    assert statuses.index("stalled") == 19


def test_a_job_with_long_runs_is_left_in_peace_once_it_has_been_seen_to_come_back():
    world, verdicts = World(), []
    world.commit(0)
    for _ in range(4):
        world.run(2 * MINUTE, keeping_up(world))
        world.live.clear()
        verdicts.append(
            {row.cause and row.cause.name for row in world.run(8 * MINUTE, lambda: world.produce(100))}
        )

    assert verdicts[0] != {None}
    assert verdicts[1:] == [{None}] * 3


def test_a_group_that_never_joins_and_committed_on_one_partition_is_not_committing():
    polls = Polls()
    for step in range(30):
        group = polls.group({"t": [50 + step] * 3}, {"t": [5, None, None]}, type="simple")

    assert (group.status, group.cause.name) == ("stopped", "not_committing")


def test_a_verdict_holds_through_slow_and_failed_polls():
    world = World(interval=2, window=30)
    world.commit(0)
    began, verdicts = world.now, []
    for step in range(350):
        world.now += 2 * (step % 5 == 0)
        if step % 17 == 0:
            world.fail_poll()
        seconds = round(world.now + world.interval - began)
        world.produce(20 * seconds - world.logs[0].end)
        world.commit(14 * (seconds - seconds % 5))
        row = world.row()
        verdicts.append((row.status, row.cause and row.cause.name))

    assert set(verdicts[25:]) == {("falling_behind", "too_few_partitions")}


def draining(polls, members, *, commits, steps):
    """Three members drain eight partitions each, in turns of a minute. A rebalance starts their order afresh."""
    seated, turn = None, 0
    for step in range(steps):
        ids = [members(step, number) for number in range(3)]
        seated, turn = ids, turn + 1 if ids == seated else 0
        for number in range(3):
            commits[8 * number + turn // 4 % 8] += 250
        owned = [{"t": range(8 * number, 8 * number + 8)} for number in range(3)]
        yield polls.group({"t": [10**6] * 24}, {"t": commits}, *owned, ids=ids)


@pytest.mark.parametrize(
    "members",
    [lambda step, n: f"{n}-{step > 40 + 4 * n}", lambda step, n: f"{n}-{step > 40}-{step > 56}"],
    ids=["a rolling deploy", "two deploys"],
)
def test_a_deploy_during_a_catch_up_is_no_stall(members):
    groups = draining(Polls(), members, commits=[0] * 24, steps=100)

    assert {group.status for group in groups} == {"warming_up", "catching_up"}


def test_a_group_that_drains_after_an_outage_is_not_called_slow():
    world = World()
    world.commit(0)
    world.run(10 * MINUTE, keeping_up(world))
    world.run(HOUR, lambda: world.produce(100))

    def drain():
        world.produce(100)
        world.commits["g"][0] += 170

    assert {row.status for row in world.run(10 * MINUTE, drain)} == {"warming_up", "catching_up"}


def test_a_member_that_has_just_come_back_is_not_blamed():
    world = World(2)
    world.commit([0, 0], live=False)
    for partition in range(2):
        world.produce(100, partition)
    world.run(10 * MINUTE)
    world.live.add("g")

    assert [row.cause.name for row in world.run(5 * MINUTE)[::19]] == ["unclear", "stuck_group"]


def test_members_that_left_a_quiet_topic_are_missed_within_two_minutes():
    world = World()
    world.commit(0)
    world.run(10 * MINUTE, keeping_up(world))
    world.live.clear()

    *_, row = world.run(2 * MINUTE, lambda: world.produce(1))

    assert (row.status, row.cause.name) == ("falling_behind", "no_members")


def test_rare_polls_do_not_hide_a_group_that_is_a_sixth_too_slow():
    world = World(interval=MINUTE)
    world.commit(0)

    def step():
        world.produce(1800)
        world.commits["g"][0] += 1500

    assert {row.status for row in world.run(HOUR, step)[15:]} == {"falling_behind"}
