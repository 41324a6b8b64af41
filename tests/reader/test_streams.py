"""Real Kafka Streams applications, beside what Kafka's own tools say of them."""

import re

import pytest

from tests.support.both_paths import agreed, daemons, flags, next_polls, run_on_both, series
from tests.support.exporter import call
from tests.support.kafka import create_topic, produce
from tests.support.streams import STUCK, repartition_topic, streams_application
from tests.support.tables import kafka_describe, rows

pytestmark = pytest.mark.tool

G = "kafka_consumergroup_"
TWO_STAGES = {"delays": (0.001, 0.001), "config": {"num.stream.threads": 2}}


def streams_tool(lab, group, option):
    """What `kafka-streams-groups.sh --describe` prints."""
    tool = "org.apache.kafka.tools.streams.StreamsGroupCommand"
    result = lab.tool(tool, "--bootstrap-server", lab.bootstrap, "--describe", "--group", group, option)
    assert result.returncode == 0, result.stderr
    return result.stdout


def owners_by_the_streams_tool(lab, group, inputs):
    """It shows tasks, as in "ACTIVE: 0:[0,1]; 1:[0];". `inputs` has the topic that each subtopology reads."""
    owners, output = {}, streams_tool(lab, group, "--members")
    for line in output.splitlines():
        if line.startswith(group):
            client_id = line.split()[3]
            for subtopology, partitions in re.findall(r"(\d+):\[([\d,]+)\]", line):
                owners |= {(inputs[int(subtopology)], each): client_id for each in partitions.split(",")}
    return owners


def exported_owners(scrape):
    labels = [each.labels for each in scrape.find(G + "partition_owner")]
    return {(each["topic"], each["partition"]): each["client_id"] for each in labels}


def described_owners(output, group):
    return {(cells[1], cells[2]): cells[8] for cells in rows(output, group)}


def wait_until_two_members_are_done(daemon):
    daemon.scrape_until(
        lambda scrape: (
            list(scrape.by("topic", G + "current_offset_sum").values()) == [40, 40]
            and len(exported_owners(scrape)) == 4
            and len(set(exported_owners(scrape).values())) == 2
            and scrape.find(G + "info", state="Stable")
        ),
        timeout=180,
    )


@pytest.fixture
def topics(lab, group):
    """An input with 40 records, and an output."""
    return create_topic(lab, f"{group}-in", ends=[25, 15]), create_topic(lab, f"{group}-out")


@pytest.fixture
def running(lab, exporter, group):
    filters = f"--group.filter={group}", f"--topic.filter={group}"
    return daemons(exporter, lab.bootstrap, *filters, "--metrics.owners")


def test_an_application_on_the_classic_protocol(lab, group, topics, running):
    with streams_application(lab, group, *topics, protocol="classic", **TWO_STAGES):
        wait_until_two_members_are_done(running["direct"])
        scrape = agreed(running)
        theirs, ours = kafka_describe(lab, group), run_on_both(lab.bootstrap, "describe", group)

    assert scrape.value(G + "info", type="classic", state="Stable") == 1
    assert scrape.value(G + "members") == 2
    assert scrape.by("topic", G + "lag_sum") == {topics[0]: 0, repartition_topic(group): 0}
    assert scrape.value("kafka_topic_partition_current_offset", topic=topics[1]) == 40
    assert exported_owners(scrape) == described_owners(theirs, group)
    for result in ours.values():
        assert rows(result.stdout, group) == rows(theirs, group)


def test_an_application_on_the_streams_protocol(lab, group, topics, running):
    inputs = topics[0], repartition_topic(group)
    with streams_application(lab, group, *topics, protocol="streams", **TWO_STAGES):
        wait_until_two_members_are_done(running["direct"])
        direct, admin_client = next_polls(running).values()
        owners = owners_by_the_streams_tool(lab, group, inputs)
        state_and_members = streams_tool(lab, group, "--state").split()[-2:]
        described = call("describe", group, *flags(lab.bootstrap, "direct"))
        waits = run_on_both(lab.bootstrap, "wait", group)

    assert state_and_members == ["Stable", "2"]
    assert direct.value(G + "info", type="streams", state="Stable") == 1
    assert (direct.value(G + "members"), direct.value(G + "idle_members")) == (2, 0)
    assert direct.by("topic", G + "lag_sum") == dict.fromkeys(inputs, 0)
    assert exported_owners(direct) == described_owners(described.stdout, group) == owners
    assert [result.returncode for result in waits.values()] == [0, 0]

    # The AdminClient cannot describe such a group. All that it does export is the same.
    assert admin_client.value(G + "info", type="streams", state="Unknown") == 1
    differing = {name for (name, *_), _ in series(direct).items() ^ series(admin_client).items()}
    differing.discard(G + "last_used_timestamp_seconds")  # Without members, only if it saw a commit move.
    of_members = "members", "idle_members", "unassigned_partitions", "partition_owner", "rebalances_total"
    assert differing == {G + name for name in ("info", *of_members)}


@pytest.mark.parametrize("protocol", ["classic", "streams"])
def test_an_application_that_is_stuck_on_its_first_record_is_uncommitted(lab, watch, group, topics, protocol):
    daemon = watch(group, group, "--kafka.group-calls=direct")
    with streams_application(lab, group, *topics, protocol=protocol, delays=[STUCK]):
        daemon.scrape_until(lambda scrape: scrape.value(G + "uncommitted_backlog") == 40, timeout=180)
        produce(lab, topics[0], 3)
        scrape = daemon.next_poll()
        waited = call("wait", group, "--timeout=0", *flags(lab.bootstrap, "direct"))

    assert scrape.value(G + "info", type=protocol) == scrape.value(G + "members") == 1
    assert scrape.by("status", G + "status") == {"uncommitted": 1}
    assert scrape.value(G + "uncommitted_backlog") == 43
    assert not scrape.find(G + "lag") + scrape.find(G + "total_lag")
    assert scrape.value("lagexporter_poll_complete") == 1
    assert waited.returncode == 1
    assert "43 more on partitions without a commit" in waited.stdout
