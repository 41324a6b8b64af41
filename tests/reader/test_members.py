import contextlib
import subprocess
import sys

import pytest

from tests.support.both_paths import agreed, daemons
from tests.support.kafka import Member, ask, commit, create_topic, produce, settled, unique
from tests.support.tables import kafka_describe, memberless, our_describe, rows

G = "kafka_consumergroup_"
CONSUMER = """
import sys
from lagexporter.lab import clients
bootstrap, group, topic = sys.argv[1:]
consumer = clients.consumer(bootstrap, group, {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300})
consumer.subscribe([topic])
while True:
    consumer.poll(1)
"""


@contextlib.contextmanager
def members(lab, group, topic, count, protocol):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(Member(lab, group, topic, protocol=protocol, client_id=f"client-{number}"))
            for number in range(count)
        ]


def owners(team):
    return {str(partition): each.client_id for each in team for _, partition in each.partitions}


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_the_seventh_member_is_idle_until_an_owner_leaves(lab, watch, group, protocol):
    topic = create_topic(lab, ends=[1] * 6)
    commit(lab, group, topic, [0] * 6)
    daemon = watch(group, topic, "--metrics.owners")

    def assert_shown(team):
        daemon.scrape_until(lambda scrape: scrape.value(G + "members") == len(team))
        settled(team, 6)
        scrape = daemon.scrape_until(lambda scrape: exported_owners(scrape) == owners(team))
        assert scrape.value(G + "idle_members") == len(team) - 6
        assert scrape.value(G + "unassigned_partitions") == 0
        output = our_describe(lab, group)
        owned = [cells for cells in rows(output, group) if cells[1] == topic]
        assert {cells[2]: cells[8] for cells in owned} == owners(team)
        assert owned == [cells for cells in rows(kafka_describe(lab, group), group) if cells[1] == topic]
        assert not memberless(output)

    with members(lab, group, topic, 7, protocol) as team:
        assert_shown(team)
        (idle,) = (each for each in team if not each.partitions)
        leaver = next(each for each in team if each.partitions)
        leaver.leave()
        team.remove(leaver)
        assert_shown(team)
        assert idle.client_id in owners(team).values()


def exported_owners(scrape):
    return {each.labels["partition"]: each.labels["client_id"] for each in scrape.find(G + "partition_owner")}


@pytest.mark.filterwarnings("ignore:list_groups")
def test_cooperative_members_own_all_that_they_took_over(lab, exporter, group):
    """librdkafka lists what a member gains after what it had, so its assignment names a topic twice."""
    stem = unique("topic")
    topics = [create_topic(lab, f"{stem}-{end}", ends=[1] * 6) for end in "ab"]
    for topic in topics:
        commit(lab, group, topic, [0] * 6)
    sticky = {"partition.assignment.strategy": "cooperative-sticky"}
    running = daemons(
        exporter, lab.bootstrap, f"--group.filter={group}", f"--topic.filter={stem}", "--metrics.owners"
    )

    def names_a_topic_twice():
        (found,) = ask(lab, lambda client: client.list_groups(group, timeout=60))
        return any(each.assignment.count(name.encode()) > 1 for each in found.members for name in topics)

    with contextlib.ExitStack() as stack:
        team = []
        for _ in range(20):
            team += [
                stack.enter_context(Member(lab, group, *topics, config=sticky)) for _ in range(3 - len(team))
            ]
            settled(team, 12)
            team.pop(0).leave()
            settled(team, 12)
            if names_a_topic_twice():
                break
        assert names_a_topic_twice()
        scrape = agreed(running)

    assert len(scrape.find(G + "partition_owner")) == 12
    assert scrape.by("topic", G + "unassigned_partitions") == dict.fromkeys(topics, 0)


def test_a_kip_848_group_has_its_three_members(lab, watch, group):
    topic = create_topic(lab, ends=[5, 5, 5])
    with members(lab, group, topic, 3, "consumer") as team:
        settled(team, 3)
        for member in team:
            member.commit({partition: 2 for _, partition in member.partitions})
        scrape = watch(group, topic).scrape_until(lambda scrape: scrape.find(G + "info", state="Stable"))
    assert scrape.value(G + "info", type="consumer") == 1
    assert scrape.value(G + "members") == 3
    assert scrape.value(G + "idle_members") == 0
    assert scrape.value(G + "total_lag") == 9


def test_lag_goes_on_growing_after_the_last_member_dies(lab, watch, group):
    topic = create_topic(lab, ends=[5])
    commit(lab, group, topic, 5)
    daemon = watch(group, topic)
    with subprocess.Popen([sys.executable, "-c", CONSUMER, lab.bootstrap, group, topic]) as consumer:
        try:
            daemon.scrape_until(lambda scrape: scrape.value(G + "unassigned_partitions") == 0)
        finally:
            consumer.kill()

    lag, polls_without_members = 0, 0
    while polls_without_members < 3:  # the group keeps the dead member until its session ends
        produce(lab, topic, 10)
        lag += 10
        scrape = daemon.next_poll()
        assert scrape.value(G + "lag") == lag
        polls_without_members += scrape.value(G + "members") == 0
    assert scrape.value(G + "unassigned_partitions") == 1
