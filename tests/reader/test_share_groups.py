"""Share groups (KIP-932), beside what Kafka's own tool says of them."""

import json

import pytest

import lagexporter
from lagexporter.lab import Lab, clients
from tests.support.exporter import call
from tests.support.kafka import commit, create_topic, produce
from tests.support.pki import replace
from tests.support.tables import our_describe, rows
from tests.support.waiting import until

G = "kafka_consumergroup_"
pytestmark = pytest.mark.skipif(not clients.HAS_SHARE_CONSUMER, reason="this client has no share consumer")


class Sharer:
    """A member that acknowledges only what it is told to."""

    def __init__(self, lab, group, topic, client_id="sharer"):
        settings = {"share.acknowledgement.mode": "explicit", "client.id": client_id}
        self.consumer = clients.share_consumer(lab.bootstrap, group, topic, settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.consumer.close()

    def take(self):
        return until(lambda: list(self.consumer.poll(0.2)))

    def accept(self, records):
        for record in records:
            self.consumer.acknowledge(record)
        assert not any(self.consumer.commit_sync().values())


def by_kafka(lab, group):
    """(start offset, lag) for each partition, from kafka-share-groups.sh."""
    tool = "org.apache.kafka.tools.consumer.group.ShareGroupCommand"
    result = lab.tool(tool, "--bootstrap-server", lab.bootstrap, "--describe", f"--group={group}")
    lines = [line.split() for line in result.stdout.splitlines() if line.strip()]
    table = [dict(zip(lines[0], cells, strict=True)) for cells in lines[1:]]
    return {row["PARTITION"]: (row["START-OFFSET"], row["LAG"]) for row in table}


def wait(lab, group, *flags):
    return call("wait", group, "--kafka.server", lab.bootstrap, "--kafka.timeout=30s", *flags)


def test_the_lag_is_the_brokers_own_and_not_end_minus_start(lab, watch, group):
    topic = create_topic(lab, ends=[10, 0])
    with Sharer(lab, group, topic) as member:
        records = member.take()
        member.accept(records[2:])
        daemon = watch(group, topic, "--status.window=2s", "--metrics.owners")
        scrape = daemon.scrape_until(lambda scrape: scrape.find(G + "status", status="stalled"))
        document = daemon.get(f"/api/v1/group?name={group}").json()
        member.accept(records[:2])
        daemon.scrape_until(lambda scrape: scrape.find(G + "status", status="caught_up"))

    assert scrape.value("lagexporter_poll_complete") == 1
    assert scrape.by("partition", G + "current_offset") == {"0": 0}
    assert scrape.value(G + "lag") == scrape.value(G + "lag_sum") == scrape.value(G + "total_lag") == 2
    assert scrape.value(G + "info", type="share", state="Stable") == scrape.value(G + "members") == 1
    assert scrape.by("partition", G + "partition_owner", client_id="sharer") == {"0": 1, "1": 1}
    assert scrape.value(G + "lag_seconds") > 0
    assert (document["type"], document["total_lag"]) == ("share", 2)
    assert [(row["lag"], row["backlog"]) for row in document["partitions"]] == [(2, 2), (None, 0)]


def test_describe_and_wait_on_a_group_that_is_behind_and_then_catches_up(lab, watch, group):
    topic = create_topic(lab, ends=[10])
    with Sharer(lab, group, topic) as member:
        member.accept(member.take())
    produce(lab, topic, 878)

    (start, lag) = by_kafka(lab, group)["0"]
    assert lag == "878"
    assert [cells[3:6] for cells in rows(our_describe(lab, group), group)] == [[start, "888", "878"]]
    assert lagexporter.describe(group, bootstrap_servers=lab.bootstrap).total_lag == 878
    daemon = watch(group, topic, "--status.window=1s")
    daemon.scrape_until(lambda scrape: scrape.find(G + "status", status="stopped"))

    answer = json.loads(wait(lab, group, "--timeout=0", "--json").stdout)
    assert (answer["result"], answer["behind"][0]["behind"]) == ("not_reached", 878)
    probes = {
        "max_lag=878": 200,
        "max_lag=877": 503,
        "max_lag_seconds=3600": 200,
        "max_lag_seconds=0.5": 503,
        "offset=3": 400,
        f"at={topic}:0:3": 400,
    }
    assert {query: daemon.get(f"/probe/offset?group={group}&{query}").status for query in probes} == probes
    refused = wait(lab, group, "--offset=3")
    assert refused.returncode == 2
    assert "share group" in refused.stderr

    with Sharer(lab, group, topic) as member:
        left = 878
        while left:
            member.accept(records := member.take())
            left -= len(records)
    assert wait(lab, group).returncode == 0


@pytest.mark.cluster
def test_a_share_coordinator_that_is_down_is_no_empty_group(exporter, tmp_path):
    """Kafka then answers as it does for a partition that the group has not started on.

    Only what earlier polls saw tells the two apart, and that must outlive the connections and the worker.
    """
    with Lab(3, properties={"share.coordinator.state.topic.min.isr": 1}) as lab:
        create_topic(lab, "__consumer_offsets", replicas=[[1]] * 6)
        create_topic(lab, "__share_group_state", replicas=[[3]])
        topic = create_topic(lab, ends=[10], replicas=[[1]])
        commit(lab, "plain", topic, 4)
        with Sharer(lab, "shared", topic) as member:
            member.accept(member.take()[:7])
        properties = replace(tmp_path / "client.properties", "client.id=first")
        flags = f"--topic.filter={topic}", "--kafka.timeout=60s", f"--command-config={properties}"
        daemon = exporter("--kafka.server", lab.nodes[0].address, *flags)
        daemon.scrape_until(lambda scrape: scrape.value(G + "total_lag", consumergroup="shared") == 3)
        lab.nodes[2].stop()
        replace(properties, "client.id=second")  # As a renewed token does, this replaces every connection.
        for worker in daemon.children():
            worker.kill()
        polls = daemon.scrape().polls
        scrape = daemon.scrape_until(lambda scrape: scrape.polls >= polls + 2, timeout=200)

    assert scrape.value("lagexporter_poll_complete") == 0
    assert scrape.by("consumergroup", G + "total_lag") == {"plain": 6}
    assert not scrape.find(G + "uncommitted_backlog", consumergroup="shared")
