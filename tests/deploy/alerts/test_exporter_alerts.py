import pytest

from tests.deploy.alerts.consumers import healthy, stalled
from tests.deploy.alerts.stories import (
    FAILED,
    GONE,
    UNSCRAPED,
    Exporter,
    Fires,
    Topic,
    during,
    restarted,
    tell,
)

pytestmark = pytest.mark.tool

POD_A = {"instance": "a", "pod": "a"}
partial = Topic("unknown")


def test_absent_from_the_start(tmp_path):
    # With no series there are no labels. An empty one is the same as none.
    tell(tmp_path, [Exporter(lambda _: UNSCRAPED)], Fires("LagExporterAbsent", 5, 5, labels={"job": ""}))


@pytest.mark.parametrize("label", ["kafka_cluster", "shard"])
@pytest.mark.parametrize("how", [GONE, UNSCRAPED])
def test_one_cluster_or_shard_of_several_is_absent(tmp_path, label, how):
    exporters = [
        Exporter(during(10, 30, how, healthy), "a", {label: "0"}),
        Exporter(healthy, "b", {label: "1"}),
    ]
    tell(tmp_path, exporters, Fires("LagExporterAbsent", 15, 15, 29.5, 30, {label: "0"}))


def test_one_replica_that_cannot_be_scraped_is_a_warning(tmp_path):
    exporters = [Exporter(during(10, 30, UNSCRAPED, healthy)), Exporter(healthy, "b")]
    tell(tmp_path, exporters, Fires("LagExporterTargetDown", 15, 15, 29.5, 30, POD_A))


def test_one_replica_that_cannot_reach_kafka_is_a_warning(tmp_path):
    exporters = [Exporter(during(10, 30, FAILED, healthy)), Exporter(healthy, "b")]
    tell(tmp_path, exporters, Fires("LagExporterIncomplete", 15, 20, 30, 36))


def test_scaling_down_is_silent(tmp_path):
    tell(tmp_path, [Exporter(during(0, 10, healthy, GONE)), Exporter(healthy, "b")])


@pytest.mark.parametrize("new_pod", [True, False])
def test_down_lasts_through_a_restart(tmp_path, new_pod):
    exporters = restarted(during(10, 35, FAILED, healthy), 20, new_pod=new_pod)
    tell(tmp_path, exporters, Fires("LagExporterDown", 15, 16, 34.5, 35))


def test_incomplete_lasts_through_a_restart(tmp_path):
    tell(
        tmp_path,
        restarted(during(10, 35, partial, healthy), 25),
        Fires("LagExporterIncomplete", 15, 20, 35, 41),
    )


def test_polls_that_fail_every_other_time_are_noticed(tmp_path):
    exporter = Exporter(lambda minute: FAILED if minute >= 10 and minute % 1 else healthy(minute))
    tell(tmp_path, [exporter], Fires("LagExporterIncomplete", 15, 21))


def test_a_broker_restart_is_silent(tmp_path):
    tell(tmp_path, [Exporter(during(10, 14, partial, healthy))])


def test_stale(tmp_path):
    hung = Exporter(healthy, polled_at=during(10, 30, 10, float))
    tell(tmp_path, [hung], Fires("LagExporterStale", 20, 22, 29.5, 30))


def test_groups_that_are_denied_are_reported_and_keep_their_alerts(tmp_path):
    exporter = Exporter(during(20, 40, [], stalled), denied=during(20, 40, 1, 0))
    denied = Fires("LagExporterGroupsDenied", 25, 26, until=39.5, over=40)
    tell(tmp_path, [exporter], Fires("ConsumerStalled", 16, 16), denied)


def test_a_group_that_was_always_denied_holds_no_alert_of_a_deleted_one(tmp_path):
    exporter = Exporter(during(0, 20, stalled, []), denied=lambda _: 1)
    deleted = Fires("ConsumerStalled", 16, 16, until=20, over=30)
    tell(tmp_path, [exporter], deleted, Fires("LagExporterGroupsDenied", 5, 6), minutes=32)


def test_groups_that_all_vanish_are_reported_and_keep_their_alerts(tmp_path):
    """Without Describe on the cluster, or on the topics, Kafka denies nothing. It leaves things out."""
    pods = restarted(during(20, 45, [], stalled), 30)
    for pod in pods:
        pod.alone = True
    vanished = Fires("LagExporterGroupsVanished", 25, 26, until=44.5, over=45)
    tell(tmp_path, pods, Fires("ConsumerStalled", 16, 16), vanished, minutes=48)


def test_a_mirror_does_not_hide_that_all_groups_have_vanished(tmp_path):
    mirror = Topic(group="east-to-west", mirror=True)
    exporter = Exporter(lambda minute: [mirror, stalled(minute)] if minute < 20 else [mirror], alone=True)
    tell(
        tmp_path,
        [exporter],
        Fires("ConsumerStalled", 16, 16),
        Fires("LagExporterGroupsVanished", 25, 25),
        minutes=32,
    )


def test_one_shards_denied_groups_do_not_hide_anothers(tmp_path):
    exporters = [
        Exporter(lambda _: [], "a", {"shard": "0"}, denied=lambda _: 3),
        Exporter(during(0, 20, stalled, []), "b", {"shard": "1"}, denied=during(0, 20, 0, 1)),
    ]
    tell(
        tmp_path,
        exporters,
        Fires("ConsumerStalled", 16, 16),
        Fires("LagExporterGroupsDenied", 5, 5, labels={"shard": "0"}),
        Fires("LagExporterGroupsDenied", 25, 25, labels={"shard": "1"}),
        minutes=32,
    )


def test_groups_have_not_vanished_when_only_the_shard_that_has_them_is_away(tmp_path):
    exporters = [
        Exporter(during(2, 12, UNSCRAPED, healthy), "a", {"shard": "0"}),
        Exporter(lambda _: [], "b", {"shard": "1"}, alone=True),
    ]
    tell(tmp_path, exporters, Fires("LagExporterAbsent", 7, 7, 11.5, 12, {"shard": "0"}), minutes=14)


def test_a_cluster_that_never_had_a_group_and_a_shard_that_loses_its_last_are_silent(tmp_path):
    exporters = [
        Exporter(lambda _: [], "a", {"env": "new"}, alone=True),
        Exporter(during(0, 3, healthy, []), "b", {"env": "old", "shard": "0"}, alone=True),
        Exporter(healthy, "c", {"env": "old", "shard": "1"}),
    ]
    tell(tmp_path, exporters, minutes=12)


one_failed_scrape = during(8, 8.5, UNSCRAPED, healthy)


def test_a_failed_reload(tmp_path):
    replicas = [Exporter(one_failed_scrape, reloaded=during(5, 15, False, True)), Exporter(healthy, "b")]
    tell(tmp_path, replicas, Fires("LagExporterReloadFailed", 6, 6, 14.5, 15, POD_A), minutes=16)


def test_a_bad_policy_file_is_named_until_it_is_deleted(tmp_path):
    files = during(5, 15, {"a.yaml": True, "b.yaml": False}, {"a.yaml": True})
    exporter = Exporter(one_failed_scrape, policy_files=files)
    named = Fires("LagExporterPolicyFileInvalid", 6, 6, 14.5, 15, POD_A | {"file": "b.yaml"})
    tell(tmp_path, [exporter], named, minutes=16)


def every_four_minutes(minute):
    return UNSCRAPED if 10 <= minute < 40 and minute % 4 == 2 else healthy(minute)


def test_a_process_that_keeps_restarting(tmp_path):
    """Beside another cluster's exporter in the same job, which does not."""
    exporters = [Exporter(every_four_minutes, name="east"), Exporter(healthy, "b", name="west")]
    restarting = Fires("LagExporterRestarting", 18, 31, until=40, over=50, labels={"kafka_cluster": "east"})
    tell(tmp_path, exporters, restarting, minutes=52)


def test_a_slow_restart_loop_is_one_alert(tmp_path):
    """Twenty minutes hold now two of its restarts, and now three."""
    exporter = Exporter(lambda minute: UNSCRAPED if minute % 8 == 0 else healthy(minute))
    tell(tmp_path, [exporter], Fires("LagExporterRestarting", 25, 26), minutes=38)


def test_pods_that_keep_being_replaced(tmp_path):
    pods = [Exporter(during(at, at + 4, healthy, GONE), f"pod-{at}") for at in range(0, 32, 4)]
    tell(tmp_path, pods, Fires("LagExporterRestarting", 25, 25), minutes=30)


def test_the_first_tries_of_a_new_installation_are_not_restarts_to_report(tmp_path):
    poll = lambda minute: UNSCRAPED if minute in (0, 2, 4, 6) else healthy(minute)  # noqa: E731
    tell(tmp_path, [Exporter(poll)], minutes=24)


def test_a_rolling_upgrade_and_its_rollback_are_not_restarts_to_report(tmp_path):
    spans = [(0, 10), (10, 16), (16, 99)]
    pods = [
        Exporter(during(start and start + late, end + late, healthy, GONE), f"pod-{start}-{late}")
        for start, end in spans
        for late in range(3)
    ]
    tell(tmp_path, pods, minutes=40)


@pytest.mark.parametrize(
    ("version", "is_older"), [("0.1.0", True), ("0.2.0", True), ("0.20.1", False), ("1.0.2", False)]
)
def test_an_exporter_that_is_older_than_the_rules(tmp_path, version, is_older):
    outdated = [
        Fires("LagExporterOutdated", 10, 10, labels=POD_A | {"version": version, "python_version": "3.13.1"})
    ] * is_older
    tell(
        tmp_path,
        [Exporter(one_failed_scrape, version=version), Exporter(healthy, "b")],
        *outdated,
        minutes=12,
    )


def test_two_clusters_that_look_like_replicas(tmp_path):
    east = Exporter(during(14, 16, FAILED, healthy), "a", cluster_id="east")
    west = Exporter(during(0, 20, healthy, GONE), "b", cluster_id="west")
    tell(tmp_path, [east, west], Fires("LagExporterClustersMixed", 10, 10, until=20, over=25), minutes=26)


def test_clusters_that_a_label_tells_apart_and_a_move_to_a_new_one_are_silent(tmp_path):
    exporters = [
        Exporter(healthy, "a", {"env": "test"}, cluster_id="test"),
        Exporter(during(0, 6, healthy, GONE), "b", {"env": "prod"}, cluster_id="old"),
        Exporter(during(0, 4, GONE, healthy), "c", {"env": "prod"}, cluster_id="new"),
    ]
    tell(tmp_path, exporters, minutes=16)
