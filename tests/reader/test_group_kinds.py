"""Groups that are not plain consumers, and ids that are not plain text."""

import json
import subprocess

import pytest

from lagexporter.lab import Lab, clients
from lagexporter.lab.ports import HOST, free_port
from tests.support import wire
from tests.support.both_paths import agreed, daemons, next_polls, run_on_both, series
from tests.support.exporter import call
from tests.support.kafka import commit, create_topic
from tests.support.tables import our_describe, rows
from tests.support.waiting import until

G = "kafka_consumergroup_"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def listed_by_kafka(lab):
    """The cells of `kafka-groups.sh --list`: group, type and protocol."""
    result = lab.tool("org.apache.kafka.tools.GroupsCommand", "--bootstrap-server", lab.bootstrap, "--list")
    return [line.split() for line in result.stdout.splitlines()]


def start_connect_worker(lab, group):
    settings = {
        "bootstrap.servers": lab.bootstrap,
        "group.id": group,
        "listeners": f"http://{HOST}:{free_port()}",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "offset.storage.partitions": 1,
        "status.storage.partitions": 1,
    }
    for store in "offset", "config", "status":
        settings |= {f"{store}.storage.topic": f"connect-{store}", f"{store}.storage.replication.factor": 1}
    file = lab.folder / "connect.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    lab.spawn("org.apache.kafka.connect.cli.ConnectDistributed", file, **QUIET)


def test_a_streams_protocol_application_has_its_lag_exported(lab, exporter, group):
    topic = create_topic(lab, ends=[10])
    commit(lab, f"another-than-{group[::-1]}", topic, 0)  # makes Kafka create its offsets topic
    member, epoch = wire.join_streams_group(lab.nodes[0], group, topic)
    wire.commit(lab.nodes[0], group, topic, 4, member=member, epoch=epoch)

    filters = f"--group.filter={group}", f"--topic.filter={topic}"
    scrapes = next_polls(daemons(exporter, lab.bootstrap, *filters))
    for scrape in scrapes.values():
        assert scrape.value(G + "lag") == scrape.value(G + "total_lag") == 6
        assert scrape.value(G + "info", type="streams") == 1
        assert scrape.value("lagexporter_poll_complete") == 1
    assert scrapes["direct"].value(G + "members") == 1
    assert not scrapes["admin-client"].find(G + "members")  # the client could only say 0
    for result in run_on_both(lab.bootstrap, "describe", group).values():
        assert result.returncode == 0
        assert [cells[3:6] for cells in rows(result.stdout, group)] == [["4", "10", "6"]]
        assert "has no active members" not in result.stdout
    assert [group, "Streams", "streams"] in listed_by_kafka(lab)


@pytest.mark.cluster
def test_share_groups_connect_groups_and_the_empty_id_disturb_nothing(exporter):
    with Lab() as lab:
        topic = create_topic(lab, ends=[10])
        commit(lab, "plain", topic, 4)
        wire.commit(lab.nodes[0], "", topic, 1)
        share_consumer = "org.apache.kafka.tools.consumer.ConsoleShareConsumer"
        lab.spawn(
            share_consumer, "--bootstrap-server", lab.bootstrap, "--topic", topic, "--group=shared", **QUIET
        )
        start_connect_worker(lab, "workers")
        kinds = ["shared", "Share", "share"], ["workers", "Classic", "connect"]
        until(lambda: [cells in kinds for cells in listed_by_kafka(lab)].count(True) == 2, timeout=300)

        running = daemons(exporter, lab.bootstrap)
        running["direct"].scrape_until(lambda s: s.find(G + "info", consumergroup="workers", state="Stable"))
        direct, admin_client = next_polls(running).values()
        described = run_on_both(lab.bootstrap, "describe", "plain", "workers")

    assert admin_client.value("lagexporter_poll_complete") == 1
    assert set(admin_client.by("consumergroup", G + "info")) == {"plain", "workers"}
    assert set(direct.by("consumergroup", G + "info")) - {"shared"} == {"plain", "workers"}
    for name in "plain", "workers":
        assert series(direct, consumergroup=name) == series(admin_client, consumergroup=name)
    for family in "lag", "lag_sum", "total_lag":
        assert admin_client.by("consumergroup", G + family) == {"plain": 6}
    assert set(admin_client.by("consumergroup", G + "uncommitted_backlog")) == {"plain"}
    assert direct.value(G + "members", consumergroup="workers") == 1
    assert not direct.find(G + "idle_members", consumergroup="workers")  # they own tasks, not partitions
    for result in described.values():
        assert result.returncode == 0, result.stderr
        assert [cells[3:6] for cells in rows(result.stdout, "plain")] == [["4", "10", "6"]]


def test_any_group_id_comes_out_as_it_went_in(lab, exporter, group):
    topic = create_topic(lab, ends=[10])
    endings = ['"', "\\", "\n", "\\n", '"} 1\nup{a="', " ", "%s%n{0}", "ü日本🙂", "\x1b[2J", "\r"]
    lags = {f"{group}{ending}": lag for lag, ending in enumerate(endings)}
    for name, lag in lags.items():
        commit(lab, name, topic, 10 - lag)

    scrape = agreed(daemons(exporter, lab.bootstrap, f"--group.filter={group}", f"--topic.filter={topic}"))
    assert scrape.by("consumergroup", G + "lag") == lags
    assert scrape.by("consumergroup", G + "total_lag") == lags
    assert "\x1b" not in our_describe(lab, f"--group.filter={group}")
    result = call("describe", "--json", f"--group.filter={group}", "--kafka.server", lab.bootstrap)
    document = json.dumps(json.loads(result.stdout))
    assert all(json.dumps(name) in document for name in lags)


@pytest.fixture
def twins():
    """Two nodes that both advertise the first one's address, which therefore lists its groups twice."""
    lab = Lab(2, listeners={"TWIN": "PLAINTEXT"})
    lab.advertised["TWIN"] = [lab.address("TWIN").split(",")[0]] * 2
    with lab:
        yield lab


@pytest.mark.filterwarnings("ignore:list_groups:DeprecationWarning")
@pytest.mark.cluster
def test_a_group_that_two_brokers_list_appears_once(twins, exporter):
    topic = create_topic(twins, ends=[10], replicas=[[1]])
    for number in range(6):  # one for each partition of the offsets topic
        commit(twins, f"group-{number}", topic, 4)
    address = twins.advertised["TWIN"][0]

    def list_groups(client):
        client.list_topics(timeout=60)
        return [each.id for each in client.list_groups(timeout=60)]

    listed = clients.ask(address, "list the groups", list_groups)
    assert len(listed) == 2 * len(set(listed)) > 0

    for scrape in next_polls(daemons(exporter, address, f"--topic.filter={topic}")).values():
        assert scrape.by("consumergroup", G + "lag") == dict.fromkeys(listed, 6)
        assert scrape.value("lagexporter_groups", result="read") == len(set(listed))
