"""A fetch of a tail that fails is neither hidden nor taken for an answer."""

import pytest

from tests.support.exporter import call
from tests.support.kafka import commit, create_topic, unique
from tests.support.relay import FETCH
from tests.support.relayed import through
from tests.support.transactions import transact
from tests.support.waiting import until


@pytest.mark.cluster
def test_it_is_counted_and_logged_and_a_wait_cannot_tell(cluster, relay, exporter):
    group, topic = unique(), create_topic(cluster)
    transact(cluster, topic, 5)
    commit(cluster, group, topic, 5)
    flags = through(relay, groups=group, topics=topic)
    relay.hangs_up_on = lambda exchange: exchange.key == FETCH

    ended = call("wait", group, *flags, "--timeout=0")
    daemon = exporter(*flags)
    scrape = daemon.scrape_until(lambda scrape: scrape.find("lagexporter_poll_errors_total", stage="tails"))

    assert ended.returncode == 3
    assert f"the tail of {topic}:0 could not be read" in ended.stderr
    assert (scrape.value("lagexporter_poll_complete"), scrape.value("kafka_consumergroup_lag")) == (1, 1)
    until(lambda: "reading tails failed" in daemon.log())
