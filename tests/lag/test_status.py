import random

import pytest

from lagexporter.lag.parts import partitions
from tests.support.world import DAY, HOUR, MINUTE, World


def statuses(rows):
    """In order of appearance, without immediate repeats."""
    return [row.status for at, row in enumerate(rows) if not at or row.status != rows[at - 1].status]


def flow(world, produced, consumed, partition=0):
    def step():
        world.produce(produced, partition)
        world.commits["g"][partition] += consumed

    return step


def test_caught_up_on_an_idle_topic_is_so_for_ever():
    world = World(interval=MINUTE)
    world.produce(5)
    world.catch_up()

    assert {(row.status, row.age, row.stalled_seconds) for row in world.run(DAY)} == {
        ("caught_up", (0, 0), 0)
    }


def test_a_trailing_marker_is_lag_1_and_nothing_else():
    world = World()
    world.produce(6)
    world.commit(5)

    assert {(row.offsets.lag, row.status, row.age) for row in world.run(HOUR)} == {(1, "caught_up", (0, 0))}


@pytest.mark.parametrize("commit_every", [5, 5.01, 4.97, 5.2, 14.9, 15.1, 60, 61])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_a_saw_tooth_is_never_falling_behind_however_it_beats_against_the_polls(commit_every, jitter):
    world, rng = World(), random.Random(7)
    began = world.now

    def step():
        world.now += rng.uniform(-jitter, jitter)
        elapsed = world.now + world.interval - began
        world.produce(round(elapsed * 10_000) - world.logs[0].end)
        world.commit(max(round(elapsed // commit_every * commit_every * 10_000) - 200, 0))

    assert set(statuses(world.run(3 * HOUR, step))) <= {"warming_up", "steady", "caught_up"}


def test_a_slow_consumer_is_falling_behind_once_a_window_was_seen():
    world = World()
    world.commit(0)

    rows = world.run(20 * MINUTE, flow(world, 1000, 800))

    assert statuses(rows) == ["warming_up", "falling_behind"]
    assert sum(row.status == "warming_up" for row in rows) == 20
    assert {row.catch_up_seconds for row in rows} == {None}


def test_a_draining_backlog_is_catching_up_and_says_when_it_will_have():
    world = World()
    world.produce(90_000)
    world.commit(0)

    rows = world.run(45 * MINUTE, flow(world, 1000, 1500))

    assert statuses(rows) == ["warming_up", "catching_up", "steady", "caught_up"]
    assert rows[59].catch_up_seconds == pytest.approx(30 * MINUTE)


def test_a_level_backlog_is_steady():
    world = World()
    world.produce(5000)
    world.commit(0)

    assert statuses(world.run(HOUR, flow(world, 1000, 1000))) == ["warming_up", "steady"]


def test_a_stall_is_timed_from_when_the_backlog_appeared():
    world = World(interval=MINUTE)
    world.produce(5)
    world.catch_up()
    world.run(DAY)
    world.produce(2)

    rows = world.run(7 * MINUTE)

    assert [row.status == "stalled" for row in rows] == [False] * 5 + [True] * 2
    assert [row.stalled_seconds for row in rows] == [minutes * MINUTE for minutes in range(7)]


@pytest.mark.parametrize(("live", "status"), [(True, "stalled"), (False, "stopped")])
def test_one_stuck_partition_among_fifty_healthy_ones(live, status):
    world = World(51)

    def step():
        for partition in range(51):
            world.produce(10, partition)
        world.commit([log.end for log in world.logs[:50]] + [0], live=live)

    assert statuses(world.run(6 * MINUTE, step)) == ["warming_up", status]


def test_failed_polls_keep_the_history():
    world = World()
    world.produce(100)
    world.commit(10)
    world.run(4 * MINUTE)
    world.fail_poll()
    assert world.poll(failing=["g"]).groups["g"].status == "unknown"

    row = world.run(MINUTE)[-1]

    assert (row.status, row.stalled_seconds) == ("stalled", 5 * MINUTE + 15)


def test_a_restart_invents_no_health():
    world = World()
    world.produce(100)
    world.commit(10)
    world.run(HOUR)
    world.restart()

    assert statuses(world.run(6 * MINUTE)) == ["warming_up", "stalled"]


def test_a_reset_is_rewound_until_the_place_is_regained():
    world = World()
    world.produce(1000)
    world.commit(900)
    world.poll()
    world.commit(0)

    rows = [world.row(), *world.run(2.25 * MINUTE, flow(world, 0, 100))]

    assert [row.status for row in rows] == ["rewound"] * 9 + ["warming_up"]


def test_a_rewind_is_old_news_after_a_window():
    world = World()
    world.produce(100_000)
    world.catch_up()
    world.poll()
    world.commit(0)

    assert statuses(world.run(15 * MINUTE, flow(world, 0, 100))) == ["rewound", "catching_up"]


def test_a_poison_first_record_on_one_partition_is_uncommitted_after_a_window():
    world = World(2)
    world.produce(5)
    world.commit([5, None])
    world.run(HOUR)
    world.produce(3, partition=1)

    rows = world.run(6 * MINUTE)

    assert statuses(rows) == ["steady", "warming_up", "uncommitted"]
    assert (rows[-1].offsets.lag, rows[-1].age, rows[-1].offsets.uncommitted_backlog) == (0, (0, 0), 3)


def test_a_commit_beyond_the_end_outranks_a_stall():
    world = World(2)
    world.produce(10)
    world.commit([0, 7])

    assert statuses(world.run(10 * MINUTE)) == ["ahead"]


def test_added_partitions_keep_the_history():
    world = World()
    world.produce(100)
    world.commit(10)
    world.run(10 * MINUTE)
    world.logs.append(type(world.logs[0])())
    world.commit([10, None])

    assert world.row().status == "stalled"


def test_departed_groups_leave_nothing_behind():
    world = World()
    world.produce(100)
    world.commit(10)
    world.poll()
    world.commits.clear()

    world.poll()

    assert world.history.topics == {}


@pytest.mark.parametrize("paused", ["the exporter", "Kafka"])
def test_a_pause_does_not_make_a_rising_lag_steady(paused):
    world = World(interval=1, window=30)
    world.commit(0)
    step = flow(world, 20, 12)
    assert world.run(MINUTE, step)[-1].status == "falling_behind"
    for _ in range(25):
        if paused == "Kafka":
            flow(world, 20, 0)()
            world.fail_poll()
        else:
            step()
            world.now += 1

    assert set(statuses(world.run(MINUTE, step))) <= {"falling_behind", "warming_up"}


def test_a_failed_poll_leaves_a_level_backlog_steady():
    world = World()
    world.produce(5000)
    world.commit(0)
    step = flow(world, 1000, 1000)
    world.run(10 * MINUTE, step)
    step()
    world.fail_poll()

    assert statuses(world.run(10 * MINUTE, step)) == ["steady"]


def test_a_log_that_shrinks_costs_only_that_partitions_history():
    world = World(2)
    for partition in range(2):
        world.produce(100, partition)
    world.commit([10, 10])
    world.run(10 * MINUTE)
    world.logs[1] = type(world.logs[1])()
    world.produce(99, 1)

    snapshot = world.poll()

    group = snapshot.groups["g"]
    stood = [one.stalled_seconds for one in partitions(group.reading, group.topics[0])]
    assert (group.status, stood) == ("stalled", [10 * MINUTE, 0])
