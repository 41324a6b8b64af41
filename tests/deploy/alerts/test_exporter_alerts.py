import pytest

from tests.deploy.alerts.consumers import healthy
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
    tell(tmp_path, exporters, Fires("LagExporterTargetDown", 15, 15, 29.5, 30, {"instance": "a", "pod": "a"}))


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
