"""Tails, ages and waits for users who lack some rights, on one broker with ACLs."""

import os
import time

import pytest

from lagexporter.lab.java import OPTIONS_VARIABLE
from tests.lag.age.bounds import assert_brackets, gauge
from tests.support.exporter import call
from tests.support.kafka import Member, allow, commit, create_topic, produce, secured_lab, settled
from tests.support.secure import PASSWORD, sasl
from tests.support.transactions import overlapping
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

USERS = "reader", "describer", "ann", "bob"


@pytest.fixture(scope="module")
def guarded():
    """A broker that logs each denial. Each test has users of its own."""
    with pytest.MonkeyPatch.context() as patch:
        logs_denials = " -Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info"
        patch.setenv(OPTIONS_VARIABLE, os.environ.get(OPTIONS_VARIABLE, "") + logs_denials)
        with secured_lab(dict.fromkeys(USERS, PASSWORD)) as lab:
            create_topic(lab, "markers")
            overlapping(lab, "markers")
            create_topic(lab, "record", ends=[6])
            for topic in "markers", "record":
                commit(lab, "sink", topic, 5)
            yield lab


def login(lab, user):
    return "--kafka.server", lab.address("SASL"), *sasl(user=user)


@pytest.mark.parametrize(
    ("user", "right", "expected", "waited"),
    [
        ("reader", "read", {"markers": "caught_up", "record": "stopped"}, 0),
        ("describer", "describe", {"markers": "stopped", "record": "caught_up"}, 1),
    ],
    ids=["read", "describe"],
)
def test_it_reads_tails_only_where_it_may_and_is_never_denied(
    guarded, exporter, user, right, expected, waited
):
    def statuses(scrape):
        return {
            each.labels["topic"]: each.labels["status"] for each in scrape.find("kafka_consumergroup_status")
        }

    allow(guarded, user, "describe", "group", "sink")
    allow(guarded, user, right, "topic")
    flags, logged = login(guarded, user), len(guarded.nodes[0].log())

    daemon = exporter(*flags, "--status.window=1s")
    daemon.scrape_until(lambda scrape: statuses(scrape) == expected)
    assert call("wait", "sink", "--topic=markers", "--timeout=0", *flags).returncode == waited

    assert "Denied" not in guarded.nodes[0].log()[logged:]
    call("describe", "another-group", *flags)
    until(lambda: "Denied" in guarded.nodes[0].log()[logged:])  # so the log would have shown it


def test_a_stall_from_before_the_start_with_describe_rights_only(guarded, exporter):
    topic, now = create_topic(guarded), time.time()
    produce(guarded, topic, timestamps=[now - minutes * 60 for minutes in range(360, 0, -1)])
    commit(guarded, "stalled", topic, 180)
    for kind in "group", "topic":
        allow(guarded, "ann", "describe", kind)
    daemon = exporter(*login(guarded, "ann"), "--group.filter=^stalled$")

    scrape = assert_brackets(daemon, now - 180 * 60)

    assert scrape.value("lagexporter_poll_complete") == 1
    assert gauge(scrape, "retention_left_seconds") is None
    look_ups = scrape.value("lagexporter_timestamp_lookups_total")
    assert daemon.next_poll().value("lagexporter_timestamp_lookups_total") == look_ups > 0


def test_a_denied_topic_never_passes(guarded):
    seen, denied = create_topic(guarded, ends=[3]), create_topic(guarded, ends=[3])
    allow(guarded, "bob", "describe", "group")
    allow(guarded, "bob", "describe", "topic", seen)

    def wait(*args):
        return call("wait", *args, "--timeout=0", *login(guarded, "bob"))

    for protocol in "classic", "consumer":
        with Member(guarded, protocol, seen, denied, protocol=protocol) as member:
            settled([member], 2)
            member.commit(3, seen)
            member.commit(3, denied)

            assert wait(protocol, "--topic", seen).returncode == 0
            assert wait(protocol, "--topic", denied).returncode == 3
            assert wait(protocol).returncode == 3

    commit(guarded, "behind", seen, 2)
    assert "needs Read" in wait("behind", "--lag.read-tail").stderr
