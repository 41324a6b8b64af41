"""A slow answer is not silence: narrow links, long ones, and a broker that holds us back."""

import pytest

from benchmarks.fleet import Fleet
from benchmarks.writer import Writer
from tests.support.quotas import set_quota
from tests.support.relay import LIST_OFFSETS, OFFSET_FETCH
from tests.support.relayed import PATHS, after_polls, errors, is_whole, probe, through
from tests.support.waiting import until

pytestmark = pytest.mark.cluster


def first_poll(daemon):
    return daemon.scrape_until(lambda scrape: scrape.polls)


def test_many_groups_over_a_narrow_link_in_few_requests(cluster, relay, exporter):
    fleet = Fleet(Writer(cluster.bootstrap), "fleet", topics=2, partitions=50)
    fleet.set_groups(range(550))
    relay.bytes_per_second = 100_000
    flags = through(relay, groups="^fleet", topics="^fleet")

    # One answer takes five seconds to arrive.
    scrape = first_poll(exporter(*flags, "--kafka.timeout=3s", "--metrics.detail=topic", interval="1h"))

    assert (errors(scrape), scrape.value("lagexporter_poll_complete")) == ({}, 1)
    lags = scrape.by("consumergroup", "kafka_consumergroup_total_lag")
    assert (len(lags), sum(lags.values())) == (550, sum(fleet.lags().values()))
    assert sum(len(each.answer) for each in relay.exchanges) > 1_100_000
    assert len(relay.exchanges) < 100


@pytest.mark.parametrize("path", PATHS)
def test_the_first_poll_is_whole_at_a_round_trip_of_600_ms(relay, exporter, path):
    relay.round_trip = 0.6
    flags = [*through(relay), f"--kafka.group-calls={path}", "--lag.search-budget=1ms"]
    scrape = first_poll(exporter(*flags, interval="1h"))
    assert errors(scrape) == {}
    assert is_whole(scrape)


@pytest.mark.parametrize("group", ["billing", "audit"], ids=["again", "first"])
def test_a_probe_takes_few_round_trips(relay, exporter, group):
    """Six of 300 ms are within two seconds."""
    daemon = exporter(*through(relay), interval="1h")
    first_poll(daemon)
    assert probe(daemon) == 200
    relay.round_trip, before = 0.3, len(relay.exchanges)

    assert daemon.get(f"/probe/offset?group={group}&max_lag=9").status == 200

    assert 0 < len({each.trip for each in relay.exchanges[before:]}) <= 6


def test_a_request_quota_slows_a_poll_and_breaks_nothing(cluster, relay, exporter):
    def was_held_back(key):
        """For longer than the timeout. The time follows the five bytes of the answer's header."""
        return any(int.from_bytes(each.answer[5:9]) > 2000 for each in relay.of(key))

    flags = [*through(relay), "--kafka.timeout=2s", "--kafka.property=client.id=limited"]
    daemon = exporter(*flags)
    daemon.scrape_until(is_whole)
    after_polls(daemon, 2)  # The second proves the tails, on connections of its own.
    opened = relay.connections

    set_quota(cluster, "limited", "request_percentage", 0.0001)
    until(lambda: was_held_back(OFFSET_FETCH) and was_held_back(LIST_OFFSETS))
    scrape = after_polls(daemon, 1)

    assert errors(scrape) == {}
    assert relay.connections == opened
    assert is_whole(scrape)
