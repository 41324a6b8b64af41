from array import array
from dataclasses import replace
from math import isnan

from lagexporter.lag.age.search import Search
from lagexporter.lag.history import Findings
from lagexporter.lag.measure import measure
from lagexporter.lag.parts import partitions
from lagexporter.lag.progress import Progress
from lagexporter.model.reading import UNREADABLE, Reading, TimeAnswer, TopicFacts
from tests.support.world import HOUR, World, assess, group_reading, snapshot_of, topic_reading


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
    search = Search(
        history, history.remember(history.compare(measure(reading)), Findings(TopicFacts({}, {})))
    )
    timelines = history.topics["t"].timelines
    cuts = list(timelines[0].offsets)

    search.learn([TimeAnswer(query, *world.logs[0].look_up(query.millis)) for query in search.queries()])
    assert list(timelines[0].offsets) == cuts

    history.remember_search(search.finish())
    assert len(timelines[0].offsets) > len(cuts)


def test_a_commit_beyond_the_end_beside_an_unreadable_partition_is_doubted_once():
    history = World().history
    topics, groups = {"t": topic_reading("t", [10, UNREADABLE])}, [group_reading("g", {"t": [99, 0]})]
    reading = Reading(True, topics=topics, groups=groups)
    assert history.compare(measure(reading)).is_doubtful()

    assess(history, reading)

    assert not history.compare(measure(reading)).is_doubtful()


def test_a_last_stable_offset_above_the_high_watermark_costs_only_that_partition():
    log = replace(topic_reading("t", [10, 10]), ends=array("q", [10, 30]))
    snapshot = snapshot_of([log, topic_reading("u", [5])], [group_reading("g", {"t": [4, 20], "u": [1]})])

    group = snapshot.groups["g"]
    assert [one.lag for row in group.topics for one in partitions(group.reading, row)] == [6, None, 4]
    assert (snapshot.up, snapshot.complete, group.unknown_partitions) == (True, False, 1)


def test_old_marks_keep_offsets_of_any_size():
    commits = [2**31 - 2, 2**31 - 1, 2**31, 2**40, 2**40 + 1, 2**40 + 2]
    progress = Progress(0, array("q", [0]))
    for minute, commit in enumerate(commits):
        progress.last_seen = 60 * minute
        progress.mark(array("q", [commit]), array("q", [commit]), b"\1", window=240, span=HOUR)
    assert [mark.read[0] for mark in progress.marks] == commits

    progress.skip(0, [2**33] * len(commits))
    assert [mark.read[0] - 2**33 for mark in progress.marks] == commits
