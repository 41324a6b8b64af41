"""Connections are opened once, and closed when they are of no more use."""

import asyncio
import re
import time
from dataclasses import replace as with_fields

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from lagexporter.model.questions import Read
from lagexporter.model.selection import NameFilter, Selection
from lagexporter.reader import connections as connections_module
from lagexporter.reader.connections import Connections
from lagexporter.reader.read import read
from lagexporter.reader.session import Session
from tests.support.exporter import call
from tests.support.kafka import change
from tests.support.pki import replace
from tests.support.relay import OFFSET_FETCH
from tests.support.relayed import PATHS, after_polls, errors, is_whole, probe, through
from tests.support.secure import PASSWORD, jwt, sasl, token_file
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

# The AdminClient's to the bootstrap address and to the broker, and the direct link's.
CONNECTIONS_OF_A_WORKER = 3
METADATA = 3


@pytest.mark.parametrize("path", PATHS)
def test_steady_polls_probes_and_waits_open_nothing(relay, exporter, path):
    daemon = exporter(*through(relay), f"--kafka.group-calls={path}", interval="200ms")
    daemon.scrape_until(is_whole)
    assert probe(daemon) == 200
    # Each worker makes a consumer when it first proves a tail.
    assert probe(daemon, "max_lag=0&timeout=1s") == 503
    after_polls(daemon, 3)
    opened = relay.connections, relay.logins
    assert all(opened)

    assert probe(daemon) == 200
    assert probe(daemon, "max_lag_seconds=1h") == 200
    assert probe(daemon, "max_lag=0&timeout=1s") == 503
    assert probe(daemon, "topic=absent&max_lag=0") == 503
    assert daemon.get("/probe/offset?group=absent").status == 503
    assert errors(after_polls(daemon, 3)) == {}
    assert (relay.connections, relay.logins) == opened


def test_the_wait_command_logs_in_once_with_one_token(relay, endpoint):
    oidc = {
        "method": "oidc",
        "grant.type": "client_credentials",
        "token.endpoint.url": endpoint.url,
        "client.id": "exporter",
        "client.secret": PASSWORD,
        "scope": "kafka",
    }
    login = ["--sasl.enabled", "--sasl.mechanism=oauthbearer"]
    login += [f"--kafka.property=sasl.oauthbearer.{key}={value}" for key, value in oidc.items()]

    waited = call("wait", "billing", "--max-lag=3", "--hold=2s", *through(relay, login))

    assert waited.returncode == 0, waited.stderr
    assert len(relay.of(OFFSET_FETCH)) > 1
    assert relay.logins <= relay.connections <= CONNECTIONS_OF_A_WORKER
    assert len(endpoint.paths) == 1


@pytest.mark.parametrize("path", PATHS)
def test_a_rotated_password_replaces_every_connection(cluster, relay, exporter, tmp_path, path):
    def rotate(password):
        how = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
        new = UserScramCredentialUpsertion(path, how, password.encode())
        change(cluster, lambda client: client.alter_user_scram_credentials([new]))
        return replace(tmp_path / "password", password)

    login = [*sasl("scram-sha256", user=path, password=None), f"--sasl.password-file={rotate('first')}"]
    daemon = exporter(*through(relay, login), f"--kafka.group-calls={path}", interval="200ms")
    daemon.scrape_until(is_whole)
    assert probe(daemon) == 200
    with_the_first = set(relay.open)

    rotate("second")

    until(lambda: probe(daemon) == 200 and not relay.open & with_the_first)
    scrape = daemon.next_poll()
    assert is_whole(scrape)
    assert scrape.by("path", "lagexporter_group_calls_info") == {path: 1}


@pytest.mark.parametrize("cause", ["idle", "lapsed token"])
def test_an_unused_link_is_closed(relay, connector, monkeypatch, tmp_path, cause):
    """In this process, so as not to wait nine minutes."""
    login = token_file(replace(tmp_path / "token", jwt()))
    connection = connector(*login, server=relay.address).connection()
    monkeypatch.setattr(connections_module, "_TEND_EVERY", 0.05)

    async def use_and_leave():
        connections = Connections(connection, 60, lambda _: None)
        assert list((await read_billing(connections)).groups[0].commits["orders"]) == [4, 3]
        await asyncio.sleep(0.2)  # It is tended a few times.
        assert len(relay.open) >= 2
        if cause == "idle":
            monkeypatch.setattr(connections_module, "_IDLE_LIMIT", 0)
        else:
            connections.connection = with_fields(connection, token=(connection.token[0], time.time()))
        await asyncio.to_thread(until, lambda: not relay.open)

    asyncio.run(use_and_leave())


async def read_billing(connections, **known):
    session = Session(connections)
    try:
        everything = Selection(NameFilter(), NameFilter())
        return await read(session, Read(everything, list_groups=False, groups=["billing"], **known))
    finally:
        session.close()


def test_a_bootstrap_name_that_moves_to_another_cluster_is_followed(relay, connector, monkeypatch):
    """In this process, so as not to wait eight minutes. The old cluster goes on answering its connections."""
    connection = connector(*sasl("scram-sha256"), server=relay.address).connection()
    monkeypatch.setattr(connections_module, "_CHECK_BOOTSTRAP_EVERY", 0.5)

    async def read_until_it_follows():
        connections = Connections(connection, 60, lambda _: None)
        old = (await read_billing(connections)).cluster_id
        of_the_old, new = relay.connections, old[::-1]
        relay.rewrites = lambda exchange: exchange.answer.replace(
            old.encode(), (new if exchange.connection > of_the_old else old).encode()
        )
        async with asyncio.timeout(30):
            while (await read_billing(connections, known_cluster_id=old)).cluster_id != new:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        assert relay.of(OFFSET_FETCH)[-1].connection > of_the_old
        connections.retire()

    asyncio.run(read_until_it_follows())


def test_the_daemon_says_that_it_reads_another_cluster(relay, exporter):
    daemon = exporter(*through(relay), interval="200ms")
    daemon.scrape_until(is_whole)
    answer = next(each for each in relay.of(METADATA) if each.answer)
    old = re.search(rb"\x17([\w-]{22})", answer.answer)[1]

    relay.rewrites = lambda exchange: exchange.answer.replace(old, old[::-1])

    until(lambda: "now leads to another cluster" in daemon.log())
    assert is_whole(after_polls(daemon, 2))
    (line,) = (line for line in daemon.log().splitlines() if "--kafka.server now leads" in line)
    assert f"was={old.decode()} now={old[::-1].decode()}" in line
