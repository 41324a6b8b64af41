import random
from math import inf

import pytest

from lagexporter.lag.age.timeline import MOST_CUTS
from lagexporter.lag.measure import measure
from lagexporter.model.reading import Reading
from tests.support.world import DAY, HOUR, MINUTE, Log, World, group_reading, topic_reading

MILLISECOND = 0.002


def holds(age, truth):
    return age.least - MILLISECOND <= truth <= age.most + MILLISECOND


def true_age(world, group):
    places = zip(world.logs, world.commits[group], strict=True)
    firsts = [(log, max(commit, log.start)) for log, commit in places]
    return max((world.now - log.written_at(first) for log, first in firsts if first < log.end), default=0)


def gaps_of(shape, rng):
    """Seconds between runs of records."""
    while True:
        if shape == "steady":
            yield rng.uniform(2, 4)
        elif shape == "bursty":
            yield rng.choice([0.001, 0.01, 0.01, 0.3, 0.3, rng.uniform(10, 900)])
        else:
            yield rng.expovariate(1 / 2000)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("shape", ["steady", "bursty", "idle", "compacted"])
def test_the_true_age_is_within_bounds_that_are_narrow(shape, seed):
    rng = random.Random(f"{shape}{seed}")
    compacted = shape == "compacted"
    world = World(2, tolerance=0, compacted=compacted)
    gaps = gaps_of(rng.choice(["steady", "bursty"]) if compacted else shape, rng)
    due = []
    for partition, log in enumerate(world.logs):
        ages = [0.0]
        for _ in range(150):
            ages.append(ages[-1] + next(gaps) * rng.choice([1, 1, 50]))
        for ago in reversed(ages):
            world.produce(rng.randint(1, 50), partition, ago=ago)
        log.removed = set(rng.sample(range(1, 150), 60)) if compacted else set()
        due.append(world.now + next(gaps))
    for group in "stuck", "slow", "healthy":
        world.commit([rng.randrange(log.end) for log in world.logs], group)

    for _ in range(160):  # More polls than a timeline has cuts.
        for partition, log in enumerate(world.logs):
            while due[partition] < world.now + world.interval:
                log.append(rng.randint(1, 50), due[partition])
                due[partition] += next(gaps)
        world.commit([log.end - rng.randint(0, 3) for log in world.logs], "healthy")
        slow = zip(world.commits["slow"], world.logs, strict=True)
        world.commit([max(0, min(c + rng.randint(-5, 90), log.end)) for c, log in slow], "slow")
        if rng.random() < 0.1:
            world.fail_poll()
            continue
        if rng.random() < 0.004:
            world.restart()
        for name, group in world.poll().groups.items():
            age, truth = group.topics[0].age, true_age(world, name)
            assert holds(age, truth), (name, age, truth)
            if not compacted:
                assert age.uncertainty <= max(0.05 * truth, world.interval) + MILLISECOND, (name, age, truth)
        assert all(len(timeline.offsets) <= MOST_CUTS for timeline in world.history.topics["t"].timelines)


@pytest.mark.parametrize("commit", range(5, 400, 13))
def test_on_a_compacted_topic_the_bounds_are_narrow_or_span_the_gap(commit):
    world = World(compacted=True)
    for run in range(400):
        world.produce(1, ago=(400 - run) * 10 * MINUTE)
    world.logs[0].removed = set(range(100, 200))
    world.commit(commit)

    age = world.row().age

    assert holds(age, true_age(world, "g"))
    widest = 101 * 10 * MINUTE if 100 <= commit < 200 else 0
    assert age.uncertainty <= max(0.05 * age.least, widest)


def test_one_record_an_hour_and_then_a_million_gives_the_true_age():
    world = World()
    for hours in range(48, 0, -1):
        world.produce(ago=hours * HOUR)
    world.catch_up()
    world.run(MINUTE)
    world.produce(1_000_000)

    rows = world.run(2 * MINUTE)

    assert holds(rows[-1].age, 2 * MINUTE)
    assert rows[-1].age.most <= 2 * MINUTE + 15


def test_a_stall_longer_than_all_kept_history_keeps_growing_and_needs_no_more_look_ups():
    world = World()
    world.produce(100, ago=HOUR)
    world.commit(10)
    world.poll()
    bracketed = len(world.asked)

    rows = world.run(4 * HOUR, lambda: world.produce(10))

    ages = [row.age.least for row in rows]
    assert ages == sorted(set(ages))
    assert holds(rows[-1].age, 5 * HOUR + 15)
    assert rows[-1].age.uncertainty < 0.05 * HOUR
    assert len(world.asked) == bracketed
    assert len(world.history.topics["t"].timelines[0].offsets) <= MOST_CUTS


def test_healthy_groups_cause_no_look_ups_though_polls_are_uneven():
    world, rng = World(3), random.Random(1)
    world.catch_up()
    world.poll()

    def traffic():
        world.now += rng.uniform(0, 2)
        world.commit([max(log.end - 20, 0) for log in world.logs])
        for partition in range(3):
            world.produce(100, partition)

    rows = world.run(HOUR, traffic)

    assert world.asked == []
    assert all(row.age.most < 3 * world.interval for row in rows)
    assert all(len(timeline.offsets) < 24 for timeline in world.history.topics["t"].timelines)


def test_groups_on_a_partition_share_what_was_looked_up():
    def look_ups(groups):
        world = World()
        for minutes in range(600, 0, -1):
            world.produce(10, ago=minutes * MINUTE)
        for group in range(groups):
            world.commit(3000, str(group))
        world.poll()
        return len(world.asked)

    assert look_ups(50) == look_ups(1) > 1


def test_a_short_budget_goes_to_the_oldest_backlog_and_the_search_resumes():
    world = World(2)
    for partition, span in enumerate([HOUR, 6 * DAY]):
        for step in range(500, 0, -1):
            world.produce(1, partition, ago=span * step / 500)
    world.commit([250, 500], "recent")
    world.commit([500, 250], "ancient")
    world.poll(rounds=1)
    world.asked.clear()

    world.poll(rounds=1)
    assert [query.partition for query in world.asked] == [1, 0]

    for _ in range(12):
        age = world.row("ancient", rounds=1).age
    assert holds(age, true_age(world, "ancient"))
    assert age.uncertainty <= 0.05 * age.least


@pytest.mark.parametrize("answers", ["errors", "never a record"])
def test_a_broker_without_look_ups_gives_wide_bounds(answers):
    world = World()
    world.produce(100, ago=HOUR, stamp=-0.001)
    world.commit(10)
    world.poll(look_ups=answers != "errors")

    row = world.row(look_ups=answers != "errors")

    assert (row.offsets.lag, row.age, row.retention_left_seconds) == (90, (15, inf), None)
    assert len(world.asked) <= 2


@pytest.mark.parametrize("shift", [-30 * DAY, HOUR])
def test_what_polls_saw_outranks_a_producers_clock(shift):
    world = World()
    world.catch_up()
    world.poll()
    for _ in range(8):
        world.produce(10, ago=-1, stamp=world.now + shift)
        world.fail_poll()

    age = world.row().age

    assert 0 <= age.least <= age.most <= 9 * world.interval


@pytest.mark.parametrize("seed", range(30))
def test_wild_timestamps_never_give_a_negative_age_or_an_endless_search(seed):
    world, rng = World(), random.Random(seed)
    for _ in range(60):
        world.produce(rng.randint(1, 5), stamp=world.now + rng.uniform(-DAY, DAY / 10))
    for group in "abc":
        world.commit(rng.randrange(world.logs[0].end - 2), group)

    ages = [group.age for _ in range(3) for group in world.poll().groups.values()]

    assert all(0 <= age.least <= age.most for age in ages)
    assert len(world.asked) < 60


@pytest.mark.parametrize("replaced", ["topic_id", "cluster_id"])
def test_history_is_forgotten_when_the_topic_or_cluster_is_replaced(replaced):
    world = World()
    world.produce(100, ago=DAY)
    world.commit(10)
    assert world.run(10 * MINUTE)[-1].status == "stalled"

    setattr(world, replaced, "another")
    world.logs = [Log()]
    world.produce(200)
    row = world.row()

    assert (row.status, row.stalled_seconds) == ("warming_up", 0)
    assert row.age.most <= world.interval


def test_a_day_old_marker_does_not_make_the_next_records_look_a_day_old():
    world = World()
    world.produce(6)
    world.commit(5)
    world.run(HOUR)
    world.produce(6)

    fresh, *_, stuck = world.run(6 * MINUTE)

    assert fresh.age.least < MINUTE < HOUR < fresh.age.most
    assert fresh.status != "stalled"
    assert holds(stuck.age, true_age(world, "g"))
    assert stuck.age.least > HOUR


def test_retention_left_is_retention_minus_age():
    world = World()
    world.produce(10, ago=2 * DAY - world.interval)
    world.commit(0)

    assert world.row().retention_left_seconds == 5 * DAY


def test_what_was_inferred_is_dropped_when_a_topic_turns_out_to_be_compacted():
    world = World()
    for ago in 5 * DAY, HOUR, HOUR - 1, MINUTE:
        world.produce(10, ago=ago)
    world.logs[0].removed = {1}
    world.commit(15)
    world.poll()

    world.retention = world.retention._replace(compacted=True)

    assert holds(world.row().age, true_age(world, "g"))


def test_a_marker_older_than_the_exporter_is_bounded_too():
    world = World()
    world.produce(6, ago=DAY)
    world.commit(5)
    world.poll()
    world.produce(6)

    age = world.row().age

    assert age.least < MINUTE < DAY < age.most < 1.1 * DAY


@pytest.mark.parametrize(
    ("commit", "end", "doubted"), [(100, 100, False), (90, 95, True), (120, 110, True), (90, -2, False)]
)
def test_what_a_deposed_leader_would_say_is_doubted(commit, end, doubted):
    world = World()
    world.produce(100)
    world.commit(90)
    world.poll()
    reading = Reading(
        True, topics={"t": topic_reading("t", [end])}, groups=[group_reading("g", {"t": [commit]})]
    )

    assert world.history.compare(measure(reading)).is_doubtful() is doubted


def test_a_commit_that_stays_beyond_the_end_is_doubted_only_once():
    world = World()
    world.commit(500)
    reading = world.poll().reading

    assert not world.history.compare(measure(reading)).is_doubtful()
