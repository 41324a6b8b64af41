"""Tails and open transactions on real Kafka, with default flags."""

import json
import os

import pytest

from lagexporter.lab import clients
from lagexporter.lab.java import OPTIONS_VARIABLE
from tests.support import kafka
from tests.support.exporter import call
from tests.support.kafka import Member, commit, create_topic, produce, unique
from tests.support.transactions import begin, finish, transact
from tests.support.waiting import until

G = "kafka_consumergroup_"


def statuses(scrape):
    return {each.labels["topic"]: each.labels["status"] for each in scrape.find(G + "status")}


def stood_for_a_window(count):
    return lambda scrape: sum(each.value > 2 for each in scrape.find(G + "stalled_seconds")) >= count


def overlapping(lab, topic):
    """Five records and then two markers."""
    first, second = begin(lab, topic, 3), begin(lab, topic, 2)
    finish(lab, topic, first)
    finish(lab, topic, second)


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


@pytest.fixture(scope="module")
def guarded():
    """A broker that logs each denial."""
    with pytest.MonkeyPatch.context() as patch:
        logs_denials = " -Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info"
        patch.setenv(OPTIONS_VARIABLE, os.environ.get(OPTIONS_VARIABLE, "") + logs_denials)
        with kafka.secured_lab({"reader": "secret", "describer": "secret"}) as lab:
            create_topic(lab, "markers")
            overlapping(lab, "markers")
            create_topic(lab, "record", ends=[6])
            for topic in "markers", "record":
                clients.commit(lab.bootstrap, "sink", topic, {0: 5})
            for user, right in ("reader", "read"), ("describer", "describe"):
                kafka.allow(lab, user, "describe", "group", "sink")
                kafka.allow(lab, user, right, "topic")
            yield lab


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("user", "expected", "waited"),
    [
        ("reader", {"markers": "caught_up", "record": "stopped"}, 0),
        ("describer", {"markers": "stopped", "record": "caught_up"}, 1),
    ],
)
def test_it_looks_only_where_it_may_and_is_never_denied(guarded, exporter, user, expected, waited):
    login = "--sasl.enabled", "--sasl.mechanism=plain", f"--sasl.username={user}", "--sasl.password=secret"
    flags = "--kafka.server", guarded.address("SASL"), *login
    logged = len(guarded.nodes[0].log())

    daemon = exporter(*flags, "--status.window=1s")
    daemon.scrape_until(lambda scrape: statuses(scrape) == expected)
    assert call("wait", "sink", "--topic=markers", "--timeout=0", *flags).returncode == waited

    assert "Denied" not in guarded.nodes[0].log()[logged:]
    call("describe", "another-group", *flags)
    until(lambda: "Denied" in guarded.nodes[0].log()[logged:])  # so the log would have shown it
