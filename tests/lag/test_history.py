from math import isnan

from tests.support.world import World


def test_a_failed_poll_leaves_the_last_snapshot_as_it_was():
    world = World()
    world.produce(100)
    world.commit(10)
    served = world.poll()

    world.fail_poll()

    assert list(served.groups["g"].trend) == [90]
    assert [isnan(lag) for lag in world.poll().groups["g"].trend] == [False, True, False]
