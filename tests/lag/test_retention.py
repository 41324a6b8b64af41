"""No figure promises time that is not there, and no loss goes uncounted."""

import pytest

from tests.lag.causes.test_rules import Polls
from tests.support.world import DAY, HOUR, MINUTE, World


def test_near_the_retention_time_what_is_left_is_narrowed_and_never_overstated():
    world = World()
    for minutes in range(7 * 24 * 60, 0, -1):
        world.produce(1, ago=minutes * MINUTE)
    world.commit(20)

    row = world.row()

    truth = 20 * MINUTE - world.interval
    assert 0.9 * truth <= row.retention_left_seconds <= truth


def capped(world, kept, read):
    """A step in which 300 records come in. Retention deletes segments of 1,200, and keeps at least so many."""

    def step():
        world.produce(300)
        world.logs[0].start = max(world.logs[0].end - kept, 0) // 1200 * 1200
        world.commits["g"][0] += read

    return step


@pytest.mark.parametrize("read", [0, 100], ids=["stalled", "slow"])
def test_retention_bytes_is_foreseen_from_the_log_start(read):
    world = World()
    world.retention = world.retention._replace(by_size=True)
    world.produce(20_000)
    world.commit(19_000)

    rows = world.run(HOUR, capped(world, 20_000, read))

    first_loss = next(at for at, row in enumerate(rows) if row.offsets.lost)
    for at, row in enumerate(rows[:first_loss]):
        truth = (first_loss - at) * world.interval
        assert (row.retention_left_seconds or 0) <= truth
        assert row.time_to_loss_seconds is None or row.time_to_loss_seconds <= truth
        assert at < 20 or row.time_to_loss_seconds >= truth - 3 * MINUTE
    assert [row.overtaken for row in rows[first_loss - 1 : first_loss + 5]] == [0, 1, 1, 1, 1, 2]
    assert (rows[-1].time_to_loss_seconds, rows[-1].status) == (0, "falling_behind" if read else "stalled")


def test_a_group_that_keeps_up_will_lose_nothing():
    world = World()
    world.commit(0)

    rows = world.run(HOUR, capped(world, 2000, 300))

    assert {(row.time_to_loss_seconds, row.overtaken) for row in rows} == {(None, 0)}


def test_a_stalled_group_loses_records_when_the_retention_time_is_over():
    world = World()
    world.produce(100, ago=6 * DAY)
    world.commit(10)

    assert world.run(HOUR)[-1].time_to_loss_seconds == pytest.approx(DAY - HOUR, rel=0.05)


def test_a_group_that_deletes_what_it_has_read_is_never_overtaken():
    world = World()
    world.produce(100_000)
    world.commit(0)
    rows = []
    for read in [100, 100, 100, 5000] * 10:
        world.commits["g"][0] += read
        world.logs[0].start = world.commits["g"][0]
        rows.append(world.row())

    assert {(row.time_to_loss_seconds, row.overtaken) for row in rows} == {(None, 0)}


def test_a_deleted_marker_is_no_loss():
    world = World()
    world.produce(6)
    world.commit(5)
    world.run(MINUTE)
    world.logs[0].start = 6

    assert {(row.time_to_loss_seconds, row.overtaken) for row in world.run(MINUTE)} == {(None, 0)}


def test_a_group_that_will_catch_up_first_is_promised_no_loss():
    polls, commits = Polls(), [50_000] * 6
    for step in range(60):
        commits[step // 8 % 6] += 3000
        end = 100_000 + 30 * step
        group = polls.group({"t": [end] * 6}, {"t": commits}, {"t": range(6)}, starts=[end - 100_000] * 6)

    assert (group.status, group.topics[0].time_to_loss_seconds) == ("catching_up", None)
