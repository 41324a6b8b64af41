"""The two labs, done with Kafka's own console tools. At each step we must show what its group tool shows."""

import re

from tests.support.kafka import create_topic, produce, unique
from tests.support.tables import group_tool, kafka_describe, memberless, our_describe, rows

G = "kafka_consumergroup_"


def console_consumer(lab, group, topic, count):
    result = lab.tool(
        "org.apache.kafka.tools.consumer.ConsoleConsumer",
        *("--bootstrap-server", lab.bootstrap, "--topic", topic, "--group", group),
        *("--from-beginning", "--max-messages", count),
    )
    assert result.returncode == 0, result.stderr
    return [line for line in result.stdout.splitlines() if line.startswith("record-")]


def assert_all_agree(lab, daemon, topic, table):
    """`table` has for each group the (commit, end, lag) of each partition."""
    expected = sorted(
        [group, topic, *map(str, (partition, *numbers)), "-", "-", "-"]
        for group, partitions in table.items()
        for partition, numbers in enumerate(partitions)
    )
    theirs, ours = kafka_describe(lab, *table), our_describe(lab, *table)
    assert rows(theirs, *table) == expected
    assert rows(ours, *table) == expected
    assert memberless(ours) == memberless(theirs) != []

    scrape = daemon.next_poll()
    exported = sorted(
        [
            *(each.labels[label] for label in ("consumergroup", "topic", "partition")),
            f"{scrape.value(G + 'current_offset', **each.labels):.0f}",
            f"{scrape.value('kafka_topic_partition_current_offset', partition=each.labels['partition']):.0f}",
            f"{each.value:.0f}",
        ]
        for each in scrape.find(G + "lag")
    )
    assert exported == [cells[:6] for cells in expected]
    totals = {group: sum(lag for *_, lag in partitions) for group, partitions in table.items()}
    assert scrape.by("consumergroup", G + "lag_sum") == totals
    assert scrape.by("consumergroup", G + "total_lag") == totals
    assert scrape.by("consumergroup", G + "members") == dict.fromkeys(table, 0)
    for total in totals.values():
        assert re.search(rf"(?im)^total\b.*\b{total}\b", ours), ours


def test_stop_resume_replay(lab, watch, group):
    topic = create_topic(lab, unique("orders-progress"), ends=[4])
    review, independent = f"{group}-review", f"{group}-independent"
    daemon = watch(group, topic)
    reset = "--group", review, "--topic", topic, "--reset-offsets", "--to-earliest"

    def expect(table):
        assert_all_agree(lab, daemon, topic, {name: [numbers] for name, numbers in table.items()})

    assert console_consumer(lab, review, topic, 2) == ["record-1", "record-2"]
    expect({review: (2, 4, 2)})
    assert console_consumer(lab, review, topic, 2) == ["record-3", "record-4"]
    expect({review: (4, 4, 0)})
    assert len(console_consumer(lab, independent, topic, 4)) == 4
    expect({review: (4, 4, 0), independent: (4, 4, 0)})
    group_tool(lab, *reset, "--dry-run")
    expect({review: (4, 4, 0), independent: (4, 4, 0)})
    group_tool(lab, *reset, "--execute")
    expect({review: (0, 4, 4), independent: (4, 4, 0)})
    assert len(console_consumer(lab, review, topic, 4)) == 4
    expect({review: (4, 4, 0), independent: (4, 4, 0)})


def test_lag_over_partitions(lab, watch, group):
    # Which four of seven records a consumer reads first is up to it, so the other three arrive later.
    topic = create_topic(lab, unique("orders"), ends=[0, 1, 3, 0, 0, 0])
    daemon = watch(group, topic)
    assert len(console_consumer(lab, group, topic, 4)) == 4
    produce(lab, topic, 1, partition=4)
    produce(lab, topic, 2, partition=5)

    table = [(0, 0, 0), (1, 1, 0), (3, 3, 0), (0, 0, 0), (0, 1, 1), (0, 2, 2)]
    assert_all_agree(lab, daemon, topic, {group: table})


def test_a_total_of_500(lab, watch, group, tmp_path):
    topic = create_topic(lab, ends=[1500, 1480, 1520])
    plan = tmp_path / "offsets.csv"
    plan.write_text(f"{topic},0,1500\n{topic},1,1400\n{topic},2,1100\n")
    group_tool(lab, "--group", group, "--reset-offsets", "--from-file", plan, "--execute")

    table = [(1500, 1500, 0), (1400, 1480, 80), (1100, 1520, 420)]
    assert_all_agree(lab, watch(group, topic), topic, {group: table})
