from dataclasses import replace

import pytest

from tests.deploy.alerts import consumers
from tests.deploy.alerts.consumers import abandoned, batch, healthy, saw_tooth
from tests.deploy.alerts.stories import FAILED, GONE, Exporter, Fires, Topic, altered, during, restarted, tell

pytestmark = pytest.mark.tool

# Each trouble, its alert, the earliest minute at which it may fire and the latest.
TROUBLES = {
    "Late": (consumers.late, 10.5, 10.5),
    "LagRising": (consumers.slow, 25, 30),
    "Stalled": (consumers.stalled, 16, 16),
    "Stopped": (consumers.stopped, 16, 16),
    "LeftTopic": (consumers.left, 16, 16),
    "NeverCommits": (consumers.never_commits, 20, 22),
    "BacklogOld": (consumers.old, 15, 17),
    "RetentionAtRisk": (consumers.near_retention, 11, 12),
    "RecordsLost": (consumers.losing, 10, 10),
    "CommitAhead": (consumers.ahead, 15, 17),
}
each_trouble = pytest.mark.parametrize("trouble", TROUBLES)

HARMLESS = {
    "saw-tooth of 5 s": saw_tooth(5),
    "saw-tooth that drifts against the scrapes": saw_tooth(29.8),
    "saw-tooth of 4 minutes": saw_tooth(240),
    "mirror that flushes once a minute": altered(saw_tooth(60), mirror=True, unassigned=6),
    "idle topic": lambda _: Topic(),
    "standing lag of 1": lambda _: Topic(lag=1),
    "standing lag that is large": lambda minute: Topic(
        "steady", 1e5 + minute * 37 % 500, 1e4 * minute, age=300
    ),
    "deleted transaction markers": lambda _: Topic(lag=6, lost=6),
    "short retention": lambda minute: Topic("steady", 50, 100 * minute, age=5, retention=60),
    "batch that drains": batch(0.5, 30),
    "batch that loads for 8 minutes and drains": batch(8, 34),
    "rebalance": during(
        20, 22, lambda m: Topic("steady", 9e4 * m, 13000, age=60 * (m - 20), unassigned=6), healthy
    ),
    "quiet partition without a commit": lambda m: Topic(
        "uncommitted", commit=m, uncommitted=1, uncommitted_backlog=9
    ),
    "first commit after 3 minutes": during(0, 10, [], during(10, 13, consumers.never_commits, healthy)),
    "late for one poll": during(20, 20.5, consumers.late, altered(healthy, objective=30)),
    "old backlog within its objective": altered(consumers.old, objective=3600),
    "age that may be on either side of its objective": altered(consumers.late, age=20, uncertainty=20),
    "short transactions": lambda minute: replace(healthy(minute), blocked=5),
    "abandoned console consumer": lambda minute: replace(
        during(0, 3, healthy, abandoned)(minute), group="console-consumer-4711"
    ),
}
each_harmless = pytest.mark.parametrize("consumer", HARMLESS)


def firing(trouble, **more):
    _, after, by = TROUBLES[trouble]
    return Fires(f"Consumer{trouble}", **{"after": after, "by": by, **more})


@each_trouble
def test_fires_and_resolves(tmp_path, trouble):
    poll = during(0, 35, TROUBLES[trouble][0], healthy)
    tell(tmp_path, [Exporter(poll)], firing(trouble, until=34.5, over=41))


@each_harmless
def test_stays_silent(tmp_path, consumer):
    tell(tmp_path, [Exporter(HARMLESS[consumer])])


@each_harmless
def test_failed_polls_and_a_restart_fire_nothing(tmp_path, consumer):
    poll = during(12, 12.5, FAILED, during(17, 21, FAILED, HARMLESS[consumer]))
    tell(tmp_path, restarted(poll, 30))


@each_trouble
def test_failed_polls_and_restarts_resolve_nothing(tmp_path, trouble):
    poll = during(31, 32, FAILED, TROUBLES[trouble][0])
    tell(tmp_path, restarted(poll, 36), firing(trouble), minutes=50)
    tell(tmp_path, restarted(poll, 36, new_pod=False), firing(trouble), minutes=50)


@each_trouble
def test_an_alert_outlasts_a_long_outage(tmp_path, trouble):
    poll = during(31, 55, FAILED, TROUBLES[trouble][0])
    down = Fires("LagExporterDown", after=36, by=37, until=54.5, over=55)
    tell(tmp_path, [Exporter(poll)], firing(trouble), down, minutes=68)


@each_trouble
def test_regular_failed_polls_do_not_keep_an_alert_from_firing(tmp_path, trouble):
    consumer, after, by = TROUBLES[trouble]
    poll = lambda minute: FAILED if minute % 3 == 2 else consumer(minute)  # noqa: E731
    tell(tmp_path, [Exporter(poll)], Fires(f"Consumer{trouble}", after, by + 3))


@each_trouble
def test_a_pending_alert_does_not_fire_while_nothing_can_be_read(tmp_path, trouble):
    consumer, after, _ = TROUBLES[trouble]
    poll = during(0, after - 0.5, consumer, during(0, after + 3.5, FAILED, healthy))
    tell(tmp_path, [Exporter(poll)])


def test_an_alert_outlasts_an_unreadable_partition_and_an_absent_exporter(tmp_path):
    poll = during(25, 45, Topic("unknown"), during(45, 65, GONE, consumers.stalled))
    tell(
        tmp_path,
        [Exporter(poll)],
        firing("Stalled"),
        Fires("LagExporterIncomplete", after=30, by=36, until=45),
        Fires("LagExporterAbsent", after=50, by=50, until=64.5, over=65),
        minutes=70,
    )


@each_trouble
def test_two_replicas_make_one_alert(tmp_path, trouble):
    consumer = TROUBLES[trouble][0]
    behind = Exporter(lambda minute: consumer(max(minute - 0.25, 0)), "c")
    _, after, by = TROUBLES[trouble]
    tell(tmp_path, [*restarted(consumer, 33), behind], Fires(f"Consumer{trouble}", after, by + 1))


@pytest.mark.parametrize(
    ("trouble", "label"), [*((each, "kafka_cluster") for each in TROUBLES), ("Stalled", "env")]
)
def test_clusters_stay_apart_and_keep_their_labels(tmp_path, trouble, label):
    sick = Exporter(TROUBLES[trouble][0], "a", {label: "east"}, kafka_labels={"team": "pay"})
    well = Exporter(healthy, "b", {label: "west"}, kafka_labels={"team": "pay"})
    tell(tmp_path, [sick, well], firing(trouble, labels={label: "east", "team": "pay"}), minutes=32)


def test_a_topic_may_be_on_another_shard_than_its_groups(tmp_path):
    def groups(minute):
        # The first owns some of its partitions. The second lost only what may be markers.
        partly_owned = replace(consumers.stalled(max(minute, 15)), unassigned=3)
        return [partly_owned, Topic(group="markers", lag=6, lost=6)]

    shards = [
        Exporter(groups, "a", {"shard": "0"}, partitions=None),
        Exporter(lambda _: [], "b", {"shard": "1"}),
    ]
    tell(tmp_path, shards, Fires("ConsumerStalled", after=1, by=1))


@pytest.mark.parametrize(("first", "second"), [({"shard": "0"}, {"shard": "1"}), ({}, {})])
def test_an_alert_outlasts_the_failure_of_its_shard(tmp_path, first, second):
    shards = [
        Exporter(during(25, 50, FAILED, consumers.stalled), "a", first),
        Exporter(lambda _: [], "b", second),
    ]
    noticed = Fires("LagExporterDown" if first else "LagExporterIncomplete", 30, 36, 49.5, labels=first)
    tell(tmp_path, shards, firing("Stalled"), noticed, minutes=55)


def test_a_deleted_group_resolves(tmp_path):
    tell(tmp_path, [Exporter(during(0, 25, consumers.stalled, []))], firing("Stalled", until=25, over=35))


def test_an_abandoned_group_is_only_information(tmp_path):
    tell(tmp_path, restarted(abandoned, 20), Fires("ConsumerAbandoned", after=1, by=1))


def test_a_group_that_died_just_before_prometheus_started_pages(tmp_path):
    exporter = Exporter(lambda minute: consumers.stopped(minute + 16), used_at=-6)
    tell(tmp_path, [exporter], Fires("ConsumerStopped", after=1, by=1), minutes=10)


@pytest.mark.parametrize("unassigned", [6, None], ids=["commits without joining", "owners are not knowable"])
def test_commits_alone_let_a_group_page(tmp_path, unassigned):
    poll = lambda minute: replace(consumers.stopped(minute), unassigned=unassigned)  # noqa: E731
    tell(tmp_path, [Exporter(poll)], firing("Stopped"))


def test_a_rebalance_does_not_resolve_a_stall(tmp_path):
    tell(tmp_path, [Exporter(during(30, 32, consumers.stopped, consumers.stalled))], firing("Stalled"))


def test_a_stall_whose_member_leaves_becomes_a_stop(tmp_path):
    poll = during(0, 30, consumers.stalled, consumers.stopped)
    tell(tmp_path, [Exporter(poll)], firing("Stalled", until=34.5, over=35), Fires("ConsumerStopped", 35, 35))


def test_a_crash_loop_makes_one_alert(tmp_path):
    poll = lambda minute: (consumers.stopped if minute % 1 else consumers.stalled)(minute)  # noqa: E731
    tell(tmp_path, [Exporter(poll)], firing("Stalled"))


def test_a_stall_is_not_also_rising_lag(tmp_path):
    growing = lambda minute: replace(consumers.stalled(minute), lag=max(minute - 10, 0) * 5000)  # noqa: E731
    draining = lambda minute: Topic("catching_up", 150_000 - 1000 * (minute - 40), minute, age=800)  # noqa: E731
    poll = during(0, 40, growing, draining)
    tell(tmp_path, [Exporter(poll)], firing("Stalled", until=40, over=41), minutes=55)


def test_an_uncommitted_partition_does_not_resolve_a_stall_after_a_restart(tmp_path):
    masked = lambda minute: replace(consumers.stalled(minute), status="uncommitted")  # noqa: E731
    tell(tmp_path, [Exporter(during(30, 35, masked, consumers.stalled))], firing("Stalled"))


def test_a_consumer_that_crashes_on_its_first_record_alerts(tmp_path):
    poll = lambda minute: consumers.never_commits(minute) if minute % 4 == 2 else []  # noqa: E731
    tell(tmp_path, [Exporter(poll)], Fires("ConsumerNeverCommits", after=20, by=26))


def test_a_mirror_has_the_time_to_find_a_new_topic(tmp_path):
    def poll(minute):
        unfound = replace(consumers.never_commits(minute + 10), mirror=True)
        found = unfound if minute < 12 else replace(healthy(minute), mirror=True, unassigned=6)
        return [unfound, replace(found, topic="refunds")]

    tell(tmp_path, [Exporter(poll)], Fires("ConsumerNeverCommits", 21, 21), minutes=22)


def test_backlog_without_a_commit_twice_is_not_growth(tmp_path):
    def new_partition(backlog):
        return lambda minute: replace(healthy(minute), uncommitted=1, uncommitted_backlog=backlog)

    poll = during(10, 12, new_partition(5), during(20, 24, new_partition(50), healthy))
    tell(tmp_path, [Exporter(poll)])


def test_a_loss_that_one_poll_saw_alerts(tmp_path):
    poll = during(10, 10.5, consumers.losing, healthy)
    tell(tmp_path, [Exporter(poll)], firing("RecordsLost", until=14, over=16))


def test_a_small_loss_alerts_if_the_group_was_stuck(tmp_path):
    poll = during(0, 16, consumers.stalled, Topic(lag=2, commit=7000, lost=2))
    tell(tmp_path, [Exporter(poll)], Fires("ConsumerRecordsLost", after=16, by=16, until=20, over=27))


def test_a_consumer_that_commits_without_joining_is_not_stopped_by_retention(tmp_path):
    poll = altered(consumers.near_retention, unassigned=6)
    tell(tmp_path, [Exporter(poll)], firing("RetentionAtRisk"), minutes=20)


def test_keeping_records_for_ever_resolves_the_retention_alert(tmp_path):
    kept = lambda minute: replace(consumers.near_retention(minute), retention=None)  # noqa: E731
    poll = during(0, 20, consumers.near_retention, kept)
    tell(tmp_path, [Exporter(poll)], firing("RetentionAtRisk", until=20, over=31))
