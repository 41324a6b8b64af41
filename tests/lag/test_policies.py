from dataclasses import replace

from lagexporter.lag.policies import Policies
from lagexporter.lag.rules import Rules
from lagexporter.model.policies import Entry, Matcher
from tests.support.world import HOUR, MINUTE, World

DEFAULTS = Rules(tolerance=1, window=300, resolution=15, tolerates_records=False)


def policy_of(group, *entries, cluster="", **defaults):
    return Policies(replace(DEFAULTS, policies=entries, **defaults), cluster).of([group])[group]


def world_with(*entries, partitions=1):
    world = World(partitions)
    world.history.rules = replace(world.rules, policies=entries)
    return world


def test_the_first_entry_that_sets_a_key_or_a_label_wins():
    policy = policy_of(
        "pay.cards",
        Entry("^other", values={"objective": 1}),
        Entry("cards", topic="^slow$", values={"objective": 600}),
        Entry("^pay", labels={"tier": "gold"}, values={"objective": 30}),
        Entry("^(?P<team>[a-z]+)[.](?P<unmatched>x)?", labels={"tier": "iron"}, values={"window": 60}),
        Entry(labels={"team": "nobody", "unmatched": "default"}, values={"objective": 9, "window": 9}),
    )
    assert dict(policy.labels) == {"team": "pay", "tier": "gold", "unmatched": "default"}
    assert [policy.rules(topic).objective for topic in ("slow", "slower")] == [600, 30]
    assert (policy.rules("slow").window, policy.rules("slow").tolerance) == (60, 1)


def test_an_entry_can_be_for_one_cluster():
    entry = Entry(cluster="^prod-(?P<region>.*)", values={"alerts": "none"})
    here, elsewhere = (policy_of("g", entry, cluster=name) for name in ("prod-eu", "test"))
    assert (here.labels, here.rules("t").alerts) == ((("region", "eu"),), "none")
    assert (elsewhere.labels, elsewhere.rules("t").alerts) == ((), "all")


def test_no_policy_loosens_a_wait():
    entry = Entry(values={"tolerance": 9})
    assert policy_of("g", entry).rules("t").tolerance == 9
    assert policy_of("g", entry, tolerance=0, for_waits=True).rules("t").tolerance == 0


def test_a_group_is_matched_only_when_it_is_new(monkeypatch):
    policies, matched = Policies(replace(DEFAULTS, policies=[Entry("a", labels={"x": "y"})]), ""), []
    matching = Matcher.matching
    monkeypatch.setattr(Matcher, "matching", lambda self, name: matched.append(name) or matching(self, name))
    for groups in ["a", "b"], ["a", "b"], ["b", "c"]:
        policies.of(groups)
    assert matched == ["a", "b", "c"]


def test_a_group_is_late_only_while_that_is_proven():
    world = world_with(Entry(values={"objective": 40}))
    world.commit(0)
    world.poll()
    world.produce(10, ago=-1)

    assert [row.late for row in world.run(MINUTE)] == [False, False, None, True]
    world.catch_up()
    assert world.row().late is False


def test_records_on_a_partition_without_a_commit_make_it_late_too():
    world = world_with(Entry(values={"objective": HOUR}), partitions=2)
    world.produce(10, partition=1, ago=2 * HOUR)
    world.commit([0, None])
    world.commit([None, None], "never")

    assert [group.late for group in world.poll().groups.values()] == [True, True]


def test_a_policys_window_decides_when_its_groups_stall():
    world = world_with(Entry("^quick$", values={"window": 30}))
    world.produce(10)
    for group in "quick", "g":
        world.commit(0, group)
    world.run(30)

    statuses = {name: group.status for name, group in world.poll().groups.items()}
    assert statuses == {"quick": "stalled", "g": "warming_up"}


def test_a_group_was_last_used_when_it_had_an_owner_or_a_commit_moved():
    world = World(2)
    world.produce(10)
    world.commit([1, 0], live=False)
    assert world.row().last_used is None
    world.commit([2, 0], live=False)
    moved = world.row().last_used
    assert moved == world.now
    world.commit([2, None], live=False)  # as when Kafka expires a commit
    assert world.row().last_used == moved
    world.commit([2, None])
    assert world.row().last_used == world.now
