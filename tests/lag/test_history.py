from math import isnan

from lagexporter.lag.age.search import Search
from lagexporter.lag.measure import measure
from lagexporter.lag.track import Findings
from lagexporter.model.reading import TimeAnswer, TopicFacts
from tests.support.world import HOUR, World


def test_a_failed_poll_leaves_the_last_snapshot_as_it_was():
    world = World()
    world.produce(100)
    world.commit(10)
    served = world.poll()

    world.fail_poll()

    assert list(served.groups["g"].trend) == [90]
    assert [isnan(lag) for lag in world.poll().groups["g"].trend] == [False, True, False]


def test_look_ups_reach_the_history_only_when_the_search_is_remembered():
    world = World()
    world.produce(100, ago=HOUR)
    world.commit(10)
    reading = world.poll(rounds=0).reading
    history = world.history
    search = Search(history.remember(history.compare(measure(reading)), Findings(TopicFacts({}, {}))))
    timelines = history.topics["t"].timelines
    cuts = list(timelines[0].offsets)

    search.learn([TimeAnswer(query, *world.logs[0].look_up(query.millis)) for query in search.queries()])
    assert list(timelines[0].offsets) == cuts

    history.remember_search(search.narrowed, world.now)
    assert len(timelines[0].offsets) > len(cuts)
