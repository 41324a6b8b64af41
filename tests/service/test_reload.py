"""Reloading the real daemon on a real broker."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support.background import repeating
from tests.support.kafka import commit, create_topic, unique
from tests.support.reloading import GOOD, ConfigMap, post_reload, reload_to, write
from tests.support.waiting import until

LAG = "kafka_consumergroup_total_lag"
STATUS = "kafka_consumergroup_status"
STALLED = "kafka_consumergroup_stalled_seconds"


@pytest.fixture
def two_groups(lab):
    """They are 6 and 3 behind on one topic."""
    topic, first, second = create_topic(lab, ends=[10]), unique("first"), unique("second")
    commit(lab, first, topic, 4)
    commit(lab, second, topic, 7)
    return topic, first, second


def lags(scrape, by="consumergroup"):
    return scrape.by(by, LAG)


def statuses(scrape, group):
    return {sample.labels["status"] for sample in scrape.find(STATUS, consumergroup=group) if sample.value}


def connections(daemon, lab):
    """The broker's connections from the daemon's workers. None if one of them ended meanwhile."""
    port = int(lab.bootstrap.rpartition(":")[2])
    try:
        each = [one for child in daemon.children() for one in child.net_connections("tcp")]
    except psutil.Error:
        return None
    return {one.laddr.port for one in each if one.raddr and one.raddr.port == port}


def test_a_swapped_config_map_keeps_history_connections_and_every_scrape(lab, exporter, two_groups, tmp_path):
    topic, first, second = two_groups
    settings = {"group.filter": first, "topic.filter": topic, "status.window": "2s"}
    mount = ConfigMap(tmp_path, settings)
    daemon = exporter("--kafka.server", lab.bootstrap, "--config.file", mount.file)
    before = daemon.scrape_until(lambda scrape: statuses(scrape, first) == {"stopped"})
    kept = connections(daemon, lab)
    assert kept
    assert before.find("kafka_consumergroup_lag")
    changes = {
        "group.filter": f"{first}|{second}",
        "status.window": "1500ms",
        "metrics.detail": "topic",
        "kafka.labels": {"site": "north"},
    }
    seen = []

    with repeating(lambda: seen.append(daemon.scrape()), every=0.1):
        mount.swap(settings | changes)
        after = daemon.scrape_until(lambda scrape: lags(scrape) == {first: 6, second: 3})

    assert {(*statuses(each, first), each.value("lagexporter_up"), each.value(GOOD)) for each in seen} == {
        ("stopped", 1, 1)
    }
    assert statuses(after, first) == {"stopped"}
    assert after.value(STALLED, consumergroup=first) > before.value(STALLED, consumergroup=first)
    assert after.value(LAG, consumergroup=first, site="north") == 6
    assert not after.find("kafka_consumergroup_lag")
    assert kept <= connections(daemon, lab)
    assert daemon.get("/api/v1/status").json()["status_window_seconds"] == 1.5
    until(lambda: 'changed="status.window, metrics.detail, kafka.labels, group.filter"' in daemon.log())


def test_a_reload_is_polled_at_once_and_an_open_wait_outlives_its_filter(lab, exporter, two_groups, tmp_path):
    topic, first, second = two_groups
    settings = {"kafka.server": lab.bootstrap, "topic.filter": topic, "poll.interval": "1h"}
    file = write(tmp_path / "settings.yaml", settings | {"group.filter": first})
    daemon = exporter("--config.file", file, "--web.enable-lifecycle", interval=None)
    daemon.scrape_until(lambda scrape: lags(scrape) == {first: 6})

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(daemon.get, f"/probe/offset?group={first}&timeout=80s")
        daemon.scrape_until(lambda scrape: scrape.value("lagexporter_probe_waits") == 1)
        settings |= {"group.filter": second, "lag.tolerance": 3, "probe.max-timeout": "5s"}
        reload_to(daemon, file, settings)
        after = daemon.scrape_until(lambda scrape: lags(scrape) == {second: 3})
        assert statuses(after, second) == {"caught_up"}
        assert after.value("lagexporter_probe_waits") == 1
        commit(lab, first, topic, 10)

        assert waiting.result().json()["result"] == "reached"

    assert "there is no group" in daemon.get(f"/probe/offset?group={first}").json()["reason"]
    assert daemon.get(f"/probe/offset?group={second}&timeout=6s").status == 400
    assert "left out by --group.filter" in daemon.get(f"/api/v1/groups/{first}").json()["error"]
    reload_to(daemon, file, settings | {"poll.interval": "100ms"})
    daemon.scrape_until(lambda scrape: scrape.polls > 6)


@pytest.mark.parametrize("path", ["direct", "admin-client"])
def test_a_removed_cluster_ends_its_wait_and_leaves_nothing(lab, exporter, two_groups, tmp_path, path):
    topic, first, _ = two_groups
    east = {"name": "east", "kafka.server": lab.bootstrap, "kafka.group-calls": path}
    nowhere = {"name": "nowhere", "kafka.server": f"{HOST}:{free_port()}", "kafka.timeout": "1m"}
    settings = {"group.filter": first, "topic.filter": topic}
    file = write(tmp_path / "settings.yaml", settings | {"clusters": [east]})
    daemon = exporter("--config.file", file, "--web.enable-lifecycle")
    daemon.scrape_until(lambda scrape: lags(scrape, "kafka_cluster") == {"east": 6})

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(daemon.get, f"/probe/offset?group={first}&cluster=east&timeout=80s")
        daemon.scrape_until(lambda scrape: scrape.value("lagexporter_probe_waits") == 1)
        # On the other path than east's, so that its long first poll is in a process of its own.
        nowhere["kafka.group-calls"] = "admin-client"
        reload_to(daemon, file, settings | {"clusters": [nowhere]})

        assert not daemon.scrape().find(kafka_cluster="east")
        assert daemon.get("/-/ready").status == 200
        assert daemon.get(f"/probe/offset?group={first}&cluster=east").status == 400
        assert until(lambda: connections(daemon, lab))
        commit(lab, first, topic, 10)
        assert waiting.result().json()["result"] == "reached"

    until(lambda: connections(daemon, lab) == set(), timeout=30)
    until(lambda: len(daemon.children()) == 1, timeout=30)  # For the polls of `nowhere`.
    assert "lost a worker" not in daemon.log()


def test_clusters_are_added_corrected_and_removed_beside_one_that_stays(lab, exporter, two_groups, tmp_path):
    topic, first, second = two_groups
    east = {"name": "east", "kafka.server": lab.bootstrap, "group.filter": first}
    west = {"name": "west", "kafka.server": lab.bootstrap, "group.filter": second}
    mistyped = west | {"kafka.server": f"{HOST}:{free_port()}", "kafka.timeout": "200ms"}
    settings = {"topic.filter": topic, "status.window": "1s"}
    file = write(tmp_path / "settings.yaml", settings | {"clusters": [east]})
    daemon = exporter("--config.file", file, "--web.enable-lifecycle")
    daemon.scrape_until(lambda scrape: statuses(scrape, first) == {"stopped"})
    seen = []

    with repeating(lambda: seen.append(daemon.scrape()), every=0.1):
        reload_to(daemon, file, settings | {"clusters": [east, mistyped]})
        assert daemon.next_poll().by("kafka_cluster", "lagexporter_up") == {"east": 1, "west": 0}

        write(file, settings | {"clusters": [east, west]})
        daemon.process.send_signal(signal.SIGHUP)
        daemon.scrape_until(lambda scrape: lags(scrape, "kafka_cluster") == {"east": 6, "west": 3})
        assert daemon.get(f"/probe/offset?cluster=west&group={second}&offset=7").status == 200

        reload_to(daemon, file, settings | {"clusters": [east]})
        last = daemon.next_poll()

    assert {(*statuses(each, first), each.value(LAG, kafka_cluster="east")) for each in seen} == {
        ("stopped", 6)
    }
    assert last.by("kafka_cluster", "lagexporter_worker_restarts_total") == {"east": 0}
    assert not last.find("lagexporter_poll_errors_total")
    assert post_reload(daemon).status == 200
    for change in "cluster 'west' added", "kafka.server of cluster 'west'", "cluster 'west' removed":
        assert change in daemon.log()


def test_a_policy_comes_and_goes_for_a_group_that_is_already_known(lab, exporter, two_groups, tmp_path):
    topic, first, second = two_groups
    settings = {"kafka.server": lab.bootstrap, "group.filter": f"{first}|{second}", "topic.filter": topic}
    file = write(tmp_path / "settings.yaml", settings)
    daemon = exporter("--config.file", file, "--web.enable-lifecycle")
    daemon.scrape_until(lambda scrape: (scrape.value(STALLED, consumergroup=first) or 0) > 0)
    policy = {"group": first, "objective": "30s", "window": "1s", "labels": {"team": "payments"}}

    reload_to(daemon, file, settings | {"policies": [policy]})

    # The first poll with the policy has a verdict, as its window is judged on the history from before.
    scrape = daemon.scrape_until(lambda scrape: scrape.value(LAG, team="payments") == 6)
    assert (statuses(scrape, first), statuses(scrape, second)) == ({"stopped"}, {"warming_up"})
    assert scrape.by("consumergroup", "kafka_consumergroup_objective_seconds") == {first: 30}
    until(lambda: "changed=policies" in daemon.log())

    write(file, settings | {"policies": [policy | {"objective": "soon"}]})
    assert "policies[0]" in post_reload(daemon).text
    assert daemon.next_poll().value(LAG, team="payments") == 6

    reload_to(daemon, file, settings)
    daemon.scrape_until(lambda scrape: len(lags(scrape)) == 2 and not scrape.find(team="payments"))
