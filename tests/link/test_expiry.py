"""A broker that ends logins and closes idle connections after a few seconds."""

import pytest

from tests.support.pki import replace
from tests.support.relay import OFFSET_FETCH
from tests.support.relayed import PATHS, after_polls, errors, is_whole, probe, relayed_lab, through
from tests.support.secure import jwt, token_file
from tests.support.waiting import until

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    # Only SCRAM logins expire: renewing one would keep its connection from being idle.
    expiry = "listener.name.relayed.scram-sha-256.connections.max.reauth.ms"
    with relayed_lab({expiry: 1500, "connections.max.idle.ms": 3000}) as lab:
        yield lab


@pytest.mark.parametrize("path", PATHS)
def test_logins_that_expire_cost_no_poll(relay, exporter, path):
    daemon = exporter(*through(relay), f"--kafka.group-calls={path}", interval="200ms")
    daemon.scrape_until(is_whole)
    first_logins = relay.logins

    until(lambda: relay.logins >= first_logins + (6 if path == "direct" else 3))  # Each has expired thrice.

    scrape = after_polls(daemon, 2)
    assert (errors(scrape), daemon.log().count("level=warn")) == ({}, 0)
    assert is_whole(scrape)
    assert scrape.by("path", "lagexporter_group_calls_info") == {path: 1}


@pytest.mark.parametrize("path", PATHS)
def test_a_probe_after_the_broker_closed_idle_connections(relay, exporter, tmp_path, path):
    login = token_file(replace(tmp_path / "token", jwt()))
    daemon = exporter(*through(relay, login), f"--kafka.group-calls={path}", interval="1h")
    daemon.scrape_until(is_whole)
    assert probe(daemon) == 200
    used, fetches = set(relay.open), len(relay.of(OFFSET_FETCH))

    until(lambda: not relay.open & used)

    assert probe(daemon) == 200
    assert len(relay.of(OFFSET_FETCH)) == fetches + 1
