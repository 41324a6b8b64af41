"""Which path the group calls take, and what happens when the direct one cannot be had."""

import contextlib
import re

import pytest

from lagexporter.lab import clients
from tests.support.exporter import call
from tests.support.relay import API_VERSIONS, OFFSET_FETCH
from tests.support.relayed import after_polls, errors, is_whole, probe, through
from tests.support.secure import total_lag
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

FALLBACK = "group calls go through the AdminClient"
SHARE_OFFSETS = 90
NOT_HONOURED = "--kafka.property=sasl.kerberos.min.time.before.relogin=5"


def paths(scrape):
    return scrape.by("path", "lagexporter_group_calls_info")


def groups_in_a_request(relay):
    return {len(each.request().groups) for each in relay.of(OFFSET_FETCH)}


def is_the_direct_links_greeting(exchange):
    """The AdminClient's names its software."""
    return exchange.key == API_VERSIONS and b"confluent-kafka" not in exchange.frame


@pytest.mark.parametrize(
    ("wanted", "path", "batch"), [("auto", "direct", 2), ("admin-client", "admin-client", 1)]
)
def test_the_path_that_is_named_is_the_one_on_the_wire(relay, exporter, wanted, path, batch):
    daemon = exporter(*through(relay), f"--kafka.group-calls={wanted}")
    assert paths(daemon.scrape_until(is_whole)) == {path: 1}
    assert groups_in_a_request(relay) == {batch}
    assert FALLBACK not in daemon.log()


def test_auto_falls_back_from_a_property_that_the_link_does_not_know(relay, exporter):
    daemon = exporter(*through(relay), NOT_HONOURED, interval="200ms")
    daemon.scrape_until(is_whole)
    assert paths(after_polls(daemon, 3)) == {"admin-client": 1}
    assert groups_in_a_request(relay) == {1}
    (line,) = (line for line in daemon.log().splitlines() if FALLBACK in line)
    assert "cannot honour the property sasl.kerberos.min.time.before.relogin" in line


def test_direct_does_not_start_with_such_a_property(relay):
    ended = call("describe", *through(relay), NOT_HONOURED, "--kafka.group-calls=direct")
    (line,) = ended.stderr.splitlines()
    assert "--kafka.group-calls=direct: it cannot honour the property sasl.kerberos.min" in line
    assert (ended.returncode, relay.connections) == (2, 0)


def test_auto_falls_back_where_only_the_admin_client_gets_in(relay, exporter):
    relay.hangs_up_on = is_the_direct_links_greeting
    daemon = exporter(*through(relay), "--kafka.timeout=3s", interval="200ms")
    daemon.scrape_until(is_whole)
    assert probe(daemon) == 200
    opened = relay.connections

    scrape = after_polls(daemon, 3)

    assert (paths(scrape), errors(scrape), relay.connections) == ({"admin-client": 1}, {}, opened)
    (line,) = (line for line in daemon.log().splitlines() if FALLBACK in line)
    assert "the login failed" in line


def hangs_up_on_the_link(relay, key):
    def is_the_links(exchange):
        greeting = next(each for each in relay.exchanges if each.connection == exchange.connection)
        return is_the_direct_links_greeting(greeting)

    relay.hangs_up_on = lambda exchange: exchange.key == key and is_the_links(exchange)


@pytest.mark.skipif(not clients.HAS_SHARE_CONSUMER, reason="this client has no share consumer")
def test_auto_falls_back_from_a_link_that_once_worked_and_counts_the_share_groups(cluster, relay, exporter):
    with contextlib.closing(clients.share_consumer(cluster.bootstrap, "shared", "orders", {})) as member:
        until(lambda: list(member.poll(0.2)))
    daemon = exporter(*through(relay, groups="^(billing|audit|shared)$"), "--kafka.timeout=3s")
    daemon.scrape_until(lambda scrape: scrape.find("kafka_consumergroup_info", type="share"))

    hangs_up_on_the_link(relay, OFFSET_FETCH)

    scrape = daemon.scrape_until(lambda scrape: paths(scrape) == {"admin-client": 1})
    assert (total_lag(scrape, "billing"), total_lag(scrape, "audit")) == (3, 9)
    assert scrape.value("lagexporter_poll_complete") == 0
    assert ("commits", "needs_direct_link") in errors(scrape)
    until(lambda: "the direct link cannot be used: the broker hung up" in daemon.log())


@pytest.mark.skipif(not clients.HAS_SHARE_CONSUMER, reason="this client has no share consumer")
def test_share_groups_are_asked_for_one_at_a_time(cluster, relay):
    """Asked for several at once, a broker often takes two seconds."""
    for name in "one-of-two", "two-of-two":
        with contextlib.closing(clients.share_consumer(cluster.bootstrap, name, "orders", {})) as member:
            until(lambda member=member: list(member.poll(0.2)))

    call("describe", *through(relay, groups="-of-two$"), "--kafka.timeout=30s")

    asked = [[group.group_id for group in each.request().groups] for each in relay.of(SHARE_OFFSETS)]
    assert asked == [["one-of-two"], ["two-of-two"]]


def test_a_silent_broker_is_no_reason_to_fall_back(relay, exporter):
    relay.holds = lambda exchange: exchange.key == OFFSET_FETCH
    daemon = exporter(*through(relay), "--kafka.timeout=1s")

    daemon.scrape_until(lambda scrape: errors(scrape).get(("commits", "timed_out"), 0) >= 2)

    assert (paths(daemon.scrape()), FALLBACK in daemon.log()) == ({"direct": 1}, False)


def test_direct_gives_one_error_there_and_recovers(relay, exporter):
    relay.hangs_up_on = is_the_direct_links_greeting
    daemon = exporter(*through(relay), "--kafka.group-calls=direct", "--kafka.timeout=3s", interval="200ms")

    scrape = after_polls(daemon, 4)

    assert (scrape.value("lagexporter_up"), set(errors(scrape))) == (0, {("connect", "direct_link")})
    (line,) = (line for line in daemon.log().splitlines() if "level=error" in line)
    assert "--kafka.group-calls=direct: the login failed" in line
    assert not relay.of(OFFSET_FETCH)
    relay.hangs_up_on = lambda _: False
    assert paths(daemon.scrape_until(is_whole)) == {"direct": 1}


def test_an_error_code_that_kio_does_not_know_fails_only_its_group(relay, exporter):
    def with_a_new_code(exchange):
        """The group's error code follows its name and 50 bytes of commits."""
        if exchange.key != OFFSET_FETCH:
            return exchange.answer
        return re.sub(rb"(?s)(?<=billing.{50})\0\0", (999).to_bytes(2), exchange.answer)

    relay.rewrites = with_a_new_code
    daemon = exporter(*through(relay))

    scrape = daemon.scrape_until(lambda scrape: scrape.polls)

    assert (total_lag(scrape, "billing"), total_lag(scrape, "audit")) == (None, 9)
    assert set(errors(scrape)) == {("commits", "error_999")}
    assert scrape.value("lagexporter_poll_complete") == 0
