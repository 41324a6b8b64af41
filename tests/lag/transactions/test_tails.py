"""When a tail is fetched, and for how long its proof serves."""

import pytest

from lagexporter.lag.rules import Rules
from lagexporter.model.questions import DescribeTopics, LookUpTimes, ReadStableOffsets, ReadTails
from tests.simulation.cluster import Group, Simulated


class Scene:
    def __init__(self, partitions=1, **rules):
        self.cluster = Simulated(partitions)
        self.log = self.cluster.logs[0]
        defaults = {"periodic": True, "tails": "permitted", "tolerates_records": False}
        self._monitor = self.cluster.monitor(Rules(1, 60, 15, **defaults | rules))

    def write(self, count, outcome=None):
        now, transaction = self.cluster.now, outcome and self.log.begin()
        self.log.append(count, now, self.cluster.stamp(now), transaction)
        if outcome:
            self.log.finish(transaction, outcome, now, self.cluster.stamp(now))

    def commit(self, **groups):
        self.cluster.groups |= {name: Group([offset]) for name, offset in groups.items()}

    def polls(self, count):
        """Each group's status after that many."""
        for _ in range(count):
            self.cluster.now += 15
            self.snapshot = self._monitor.read_all()
        return {name: group.status for name, group in self.snapshot.groups.items()}


def test_one_fetch_serves_all_groups_once_commit_and_end_have_stood():
    scene = Scene()
    scene.write(100)
    scene.commit(a=10, b=50, c=99)

    scene.polls(1)
    assert scene.cluster.fetches == 0
    assert set(scene.polls(10).values()) == {"stopped"}
    assert scene.cluster.fetches == 1


def test_nothing_is_fetched_while_the_end_moves():
    scene = Scene()
    scene.commit(a=0)
    for _ in range(5):
        scene.write(1)
        scene.polls(1)

    assert scene.cluster.fetches == 0


def test_a_long_tail_is_proved_in_steps_and_nobody_is_late_meanwhile():
    scene = Scene(objective=30)
    scene.cluster.offsets_a_fetch = 600
    scene.write(1500, "aborted")
    scene.cluster.now += 900
    scene.commit(a=0)

    seen = [(scene.polls(1)["a"], scene.snapshot.groups["a"].late) for _ in range(8)]

    assert seen == [("warming_up", None)] * 3 + [("caught_up", False)] * 5
    assert scene.cluster.fetches == 3


def test_a_record_that_is_found_makes_it_late():
    scene = Scene(objective=30)
    scene.write(5)
    scene.cluster.now += 900
    scene.commit(a=0)

    assert [scene.polls(1) and scene.snapshot.groups["a"].late for _ in range(2)] == [None, True]


def test_a_tolerance_that_was_given_holds_for_a_proven_record_too():
    scene = Scene(tolerates_records=True)
    scene.write(5)
    scene.commit(a=4)

    assert scene.polls(10) == {"a": "caught_up"}


def test_offsets_that_were_cleared_are_not_trusted_under_a_new_leader():
    scene = Scene()
    scene.write(4, "aborted")
    scene.commit(a=0)
    assert scene.polls(2) == {"a": "caught_up"}

    scene.cluster.logs[0] = scene.log = type(scene.log)()
    scene.log.leader = 2
    scene.write(5)  # After an unclean election, the same offsets hold records.

    assert scene.polls(10) == {"a": "stopped"}


@pytest.mark.parametrize("question", [DescribeTopics, LookUpTimes, ReadStableOffsets, ReadTails])
def test_a_question_that_the_worker_fails_is_told_of_and_the_lag_stands(question):
    scene = Scene(tails="always")
    scene.write(5)
    scene.commit(a=2)
    scene.cluster.faults.failing_questions = (question,)

    scene.polls(1)

    assert (scene.snapshot.complete, scene.snapshot.groups["a"].total_lag) == (False, 3)
    assert "it was made to fail" in scene.snapshot.explanation
