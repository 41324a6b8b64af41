"""Rows within their log take short cuts. An empty partition without a commit sends the same row the long way."""

import random

import pytest

from tests.support.world import World


def rows_of(seed, idle_partitions):
    rng = random.Random(seed)
    world = World(3 + idle_partitions, window=60, tolerance=rng.choice([0, 1, 5]))
    commits = [0, 0, 0]
    for _ in range(80):
        for partition, log in enumerate(world.logs[:3]):
            if rng.random() < 0.7:
                world.produce(rng.randint(1, 20), partition, ago=-rng.uniform(0, world.interval))
            if rng.random() < 0.8:
                commits[partition] = max(commits[partition], log.end - rng.choice([0, 1, 3, 30]))
        world.commit(commits + [None] * idle_partitions)
        if rng.random() < 0.1:
            world.fail_poll()
        row = world.row()
        offsets = row.offsets
        assert offsets.within_log == (not idle_partitions)
        yield (
            (offsets.lag, offsets.commit_sum, offsets.lost, offsets.ahead, offsets.unassigned_partitions),
            (row.status, row.age, row.stalled_seconds, row.catch_up_seconds),
        )


@pytest.mark.parametrize("seed", range(10))
def test_the_short_cuts_give_what_the_long_way_does(seed):
    assert list(rows_of(seed, idle_partitions=0)) == list(rows_of(seed, idle_partitions=1))
