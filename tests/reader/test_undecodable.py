"""Members and names that a client cannot decode: all that can be known is exported, and the rest is counted."""

import contextlib
import json
import struct

import pytest

from tests.support import wire
from tests.support.both_paths import agreed, daemons, next_polls, run_on_both
from tests.support.kafka import commit, create_topic, unique
from tests.support.prometheus import Prometheus, target
from tests.support.puppet import Puppet, assignment
from tests.support.rewriting import rewriting
from tests.support.waiting import until

G = "kafka_consumergroup_"


@pytest.fixture
def topic(lab):
    return create_topic(lab, ends=[10])


@pytest.fixture
def watch_both(lab, exporter, group, topic):
    def start(*args, address=lab.bootstrap):
        return daemons(exporter, address, f"--group.filter={group}", f"--topic.filter={topic}", *args)

    return start


@pytest.fixture
def scene(lab, topic):
    """Makes groups, and deletes them afterwards: they would make other tests' polls incomplete."""
    commit(lab, unique("other"), topic, 0)  # makes Kafka create its offsets topic
    with contextlib.ExitStack() as undo:

        def add(name, *, lag, member_with=None):
            wire.commit(lab.nodes[0], name, topic, 10 - lag)
            undo.callback(wire.delete_group, lab, name)
            if member_with:
                undo.callback(Puppet(lab, name, topic).own(member_with).leave)

        yield add


def counted(scrape):
    """The stages and reasons of the errors. A poll is complete if, and only if, there are none."""
    errors = {
        (each.labels["stage"], each.labels["reason"]) for each in scrape.find("lagexporter_poll_errors_total")
    }
    assert scrape.value("lagexporter_poll_complete") == (not errors)
    return errors


def test_a_bad_assignment_hides_only_who_owns_what(lab, scene, watch_both, group, topic):
    whole = assignment(topic.encode(), 0)
    assignments = {
        f"{group}-cut-short": whole[:-6],
        f"{group}-not-utf-8": assignment(b"\xff\xfe", 0),
        f"{group}-negative": struct.pack(">hii", 0, -7, -1),
        f"{group}-good": whole,
    }
    for name, encoded in assignments.items():
        scene(name, lag=6, member_with=encoded)
    running = watch_both("--status.window=1s")
    for daemon in running.values():
        daemon.scrape_until(lambda scrape: scrape.find(G + "status", status="stalled"))

    for scrape in next_polls(running).values():
        assert counted(scrape) == {("describe_groups", "malformed")}
    scrape = agreed(running)
    assert scrape.by("consumergroup", G + "total_lag") == dict.fromkeys(assignments, 6)
    assert scrape.by("consumergroup", G + "members") == dict.fromkeys(assignments, 1)
    assert scrape.by("consumergroup", G + "status", status="stalled") == dict.fromkeys(assignments, 1)
    for family in "idle_members", "unassigned_partitions":
        assert scrape.by("consumergroup", G + family) == {f"{group}-good": 0}

    # By name, the AdminClient makes other calls than in a poll.
    named = f"{group}-cut-short", f"{group}-not-utf-8"
    for result in run_on_both(lab.bootstrap, "describe", "--json", *named).values():
        groups = json.loads(result.stdout)["groups"]
        assert [(g["type"], g["state"], g["total_lag"]) for g in groups] == [("classic", "Stable", 6)] * 2
        assert result.returncode == 3


def test_kafka_itself_mends_names_that_are_not_utf_8(lab, watch_both, group, topic):
    commit(lab, group, topic, 4)
    wire.commit(lab.nodes[0], group.encode() + b"\xff", topic, 3)
    Puppet(lab, group, topic, client_id=b"client\xff").own(assignment(topic.encode(), 0))

    scrape = agreed(watch_both("--metrics.owners"))

    assert scrape.by("consumergroup", G + "total_lag") == {group: 6, f"{group}\ufffd": 7}
    assert scrape.by("client_id", G + "partition_owner") == {"client\ufffd": 1}
    assert not counted(scrape)


@pytest.fixture
def unmended(lab, group, topic):
    """A broker that passes on what is not UTF-8: the id of one group, and a client id in `<group>-odd`."""
    marker = unique("marker")
    for name in group, f"{group}-odd", f"{group}-{marker}":
        commit(lab, name, topic, 4)
    for name, client_id in (group, "plain"), (f"{group}-odd", marker):
        Puppet(lab, name, topic, client_id.encode()).own(assignment(topic.encode(), 0))

    def spoil(_api_key, _version, frame):
        return frame.replace(marker.encode(), b"\xff" * len(marker))

    with rewriting(lab, spoil) as address:
        yield address


def test_names_that_a_broker_does_not_mend(unmended, watch_both, group):
    direct, admin_client = (daemon.next_poll() for daemon in watch_both(address=unmended).values())

    assert direct.by("consumergroup", G + "total_lag") == {group: 6, f"{group}-odd": 6}
    assert direct.by("consumergroup", G + "members") == {group: 1, f"{group}-odd": 1}
    assert counted(direct) == {("list_groups", "malformed")}
    # confluent-kafka crashes on them, so on its path nothing can be known.
    assert admin_client.value("lagexporter_worker_restarts_total") > 0
    assert counted(admin_client)
    assert not admin_client.find(G + "total_lag")


def test_an_id_with_a_nul_is_not_taken_for_another(scene, watch_both, group, topic):
    """The AdminClient cuts such an id short, to that of another group or of none."""
    lags = {f"{group}\0{number}": 1 for number in range(12)}  # so that one is listed after the real one
    lags |= {group: 6, f"{group}\ufffd0": 2, f"{group}-empty\0": 3, f"{group}-live\0": 4}
    for name, lag in lags.items():
        live = name in (group, f"{group}-live\0")
        scene(name, lag=lag, member_with=assignment(topic.encode(), 0) if live else None)

    direct, admin_client = next_polls(watch_both()).values()

    assert direct.by("consumergroup", G + "total_lag") == lags
    assert not counted(direct)
    assert admin_client.by("consumergroup", G + "total_lag") == {group: 6, f"{group}\ufffd0": 2}
    assert admin_client.by("consumergroup", G + "members") == {group: 1, f"{group}\ufffd0": 0}
    assert set(admin_client.by("consumergroup", G + "info")) == {group, f"{group}\ufffd0"}
    assert counted(admin_client) == {("list_groups", "malformed")}


@pytest.mark.parametrize(("ending", "errors"), [("-live", {("list_groups", "malformed")}), ("$", set())])
def test_a_cut_id_is_counted_unless_the_filter_drops_it(scene, watch, group, topic, ending, errors):
    scene(group, lag=6)
    scene(f"{group}-live\0", lag=1, member_with=assignment(topic.encode(), 0))
    scene(f"{group}-empty\0", lag=1)

    scrape = watch(group + ending, topic, "--kafka.group-calls=admin-client").next_poll()

    assert counted(scrape) == errors


@pytest.mark.tool
def test_prometheus_keeps_an_id_with_a_nul_apart_from_its_likes(scene, watch, group, topic, tmp_path):
    lags = {f"{group}{ending}": lag for lag, ending in enumerate(["", "\0", "\0\0", "\0x", "\ufffd", "\\\0"])}
    for name, lag in lags.items():
        scene(name, lag=lag)

    with Prometheus(tmp_path, [target(watch(group, topic, "--kafka.group-calls=direct"))]) as prometheus:
        assert until(lambda: prometheus.by("consumergroup", G + "total_lag")) == lags
