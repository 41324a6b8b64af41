"""Tails and open transactions on real Kafka, with default flags."""

import json

import pytest

from tests.support.exporter import call
from tests.support.kafka import Member, commit, create_topic, produce, unique
from tests.support.transactions import begin, finish, overlapping, transact

G = "kafka_consumergroup_"


def statuses(scrape):
    return {each.labels["topic"]: each.labels["status"] for each in scrape.find(G + "status")}


def stood_for_a_window(count):
    return lambda scrape: sum(each.value > 2 for each in scrape.find(G + "stalled_seconds")) >= count


def test_markers_and_aborted_records_are_no_backlog_and_one_record_is(lab, exporter):
    group = unique()
    plain, committed, aborted, large = (create_topic(lab, f"{group}-{name}") for name in "abcd")
    produce(lab, plain, 6)
    overlapping(lab, committed)
    transact(lab, aborted, 5)
    transact(lab, aborted, 900, abort=True)
    transact(lab, large, 5)
    writer = begin(lab, large, 0)
    for _ in range(3):
        writer.produce(large, bytes(300_000), partition=0)
        writer.flush()
    finish(lab, large, writer, abort=True)
    produce(lab, large)
    flags = "--kafka.server", lab.bootstrap

    with Member(lab, group, plain, committed, aborted, large) as member:
        for topic in plain, committed, aborted, large:
            member.commit(5, topic)
        daemon = exporter(*flags, f"--group.filter={group}", f"--topic.filter={group}", "--status.window=1s")
        expected = {plain: "stalled", committed: "caught_up", aborted: "caught_up", large: "stalled"}
        scrape = daemon.scrape_until(lambda scrape: statuses(scrape) == expected)
        assert call("wait", group, *flags, "--topic", committed, "--topic", aborted).returncode == 0
        assert call("wait", group, *flags, "--topic", large, "--timeout=1s").returncode == 1

    assert scrape.by("topic", G + "lag_sum") == {plain: 1, committed: 2, aborted: 902, large: 6}
    assert {topic for topic, age in scrape.by("topic", G + "lag_seconds").items() if age} == {plain, large}
    assert not scrape.find("lagexporter_poll_errors_total")


def test_a_group_before_a_long_aborted_transaction_is_never_late(lab, exporter, tmp_path):
    group, topic = unique(), create_topic(lab, ends=[5])
    transact(lab, topic, 1500, abort=True)
    commit(lab, group, topic, 5)
    settings = tmp_path / "settings.yaml"
    settings.write_text("policies: [{objective: 1s}]")
    flags = "--kafka.server", lab.bootstrap, f"--group.filter={group}", f"--config.file={settings}"

    unproved = exporter(*flags, "--no-lag.read-tail", "--status.window=1s")
    unproved.scrape_until(lambda scrape: statuses(scrape) == {topic: "stopped"} and scrape.value(G + "late"))
    (told,) = unproved.get(f"/api/v1/groups/{group}").json()["topics"]
    assert "only aborted records may remain" in told["advice"]

    first_poll = exporter(*flags, interval="1h").scrape_until(lambda scrape: scrape.find(G + "status"))
    assert not first_poll.find(G + "late")

    proved = exporter(*flags).scrape_until(lambda scrape: statuses(scrape) == {topic: "caught_up"})
    assert (proved.value(G + "late"), proved.value(G + "lag_sum")) == (0, 1501)


@pytest.mark.parametrize("isolation", ["read_uncommitted", "read_committed"])
def test_an_open_transaction_is_named_and_its_records_grow_old(lab, exporter, isolation):
    group, topic = unique(), create_topic(lab)
    transact(lab, topic, 5)
    commit(lab, group, topic, 6)
    commit(lab, f"{group}-far-behind", topic, 2)
    producer = begin(lab, topic, 400)
    flags = "--kafka.server", lab.bootstrap, f"--kafka.isolation-level={isolation}"
    daemon = exporter(*flags, f"--group.filter={group}", f"--topic.filter={topic}", "--status.window=1s")

    scrape = daemon.scrape_until(stood_for_a_window(2))
    assert scrape.by("consumergroup", G + "blocked_offsets") == {group: 400, f"{group}-far-behind": 0}
    assert scrape.by("cause", G + "cause", consumergroup=group) == {"open_transaction": 1}
    assert scrape.value(G + "lag", consumergroup=group) == (0 if isolation == "read_committed" else 400)
    ended = call("wait", group, *flags, "--max-lag-seconds=1", "--timeout=0", "--json")
    assert ended.returncode == 1
    assert "an open transaction holds back 400 offsets" in json.loads(ended.stdout)["reason"]

    finish(lab, topic, producer)
    daemon.scrape_until(lambda scrape: scrape.value(G + "blocked_offsets", consumergroup=group) == 0)
