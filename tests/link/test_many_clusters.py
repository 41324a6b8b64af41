"""Clusters on the direct link share the worker processes, and must not share their troubles."""

import socket
import threading

import pytest
import yaml

from lagexporter.lab.ports import HOST, free_port
from lagexporter.model.connection import split_address
from lagexporter.reader.direct.codec import LIST_GROUPS
from lagexporter.reader.direct.link import Broker, DirectLink, run
from tests.support.pki import replace
from tests.support.relayed import errors
from tests.support.secure import PASSWORD, sasl

pytestmark = pytest.mark.cluster

HEALTHY = [f"healthy-{number}" for number in range(18)]


def polls(scrape, name):
    return scrape.value("lagexporter_polls_total", kafka_cluster=name) or 0


def up(scrape):
    return {name for name, value in scrape.by("kafka_cluster", "lagexporter_up").items() if value}


def test_twenty_clusters_in_three_processes_with_one_dead_and_one_frozen(cluster, relay, exporter, tmp_path):
    login = {"enabled": True, "mechanism": "scram-sha256", "username": "exporter", "password": PASSWORD}
    clusters = [
        *({"name": name, "kafka": {"server": cluster.bootstrap, "timeout": "60s"}} for name in HEALTHY),
        {"name": "dead", "kafka": {"server": f"{HOST}:{free_port()}", "timeout": "1s"}},
        {"name": "frozen", "kafka": {"server": relay.address, "timeout": "2s"}, "sasl": login},
    ]
    file = replace(tmp_path / "settings.yaml", yaml.safe_dump({"clusters": clusters}))
    daemon = exporter(
        f"--config.file={file}", "--group.filter=^billing$", "--topic.filter=^orders$", interval="2s"
    )
    daemon.scrape_until(lambda scrape: up(scrape) == {*HEALTHY, "frozen"})
    workers = daemon.children()
    assert len(workers) == 2

    relay.holds = lambda _: True
    for name, status in {"frozen": 503, "dead": 503, HEALTHY[0]: 200}.items():
        assert daemon.get(f"/probe/offset?cluster={name}&group=billing&max_lag=3").status == status
    before = daemon.scrape_until(lambda scrape: up(scrape) == set(HEALTHY))
    scrape = daemon.scrape_until(lambda now: all(polls(now, name) > polls(before, name) for name in HEALTHY))

    assert scrape.by("kafka_cluster", "kafka_consumergroup_total_lag") == dict.fromkeys(HEALTHY, 3)
    assert [name for name in HEALTHY if errors(scrape, kafka_cluster=name)] == []
    relay.holds = lambda _: False
    daemon.scrape_until(lambda scrape: "frozen" in up(scrape))
    assert set(daemon.children()) == set(workers)


def test_names_that_hang_in_dns_hold_up_no_other_login(relay, connector, monkeypatch):
    """In this process, where the resolver can be made to hang."""
    released = threading.Event()

    def hang(*_):
        released.wait()
        raise socket.gaierror

    async def log_in_beside_them():
        for number in range(40):
            link.wire(Broker(100 + number, f"broker-{number}.invalid:{split_address(relay.address)[1]}"))
        return (await link.wire(Broker(1, relay.address)).opened()).schema(LIST_GROUPS)

    monkeypatch.setattr(socket, "getaddrinfo", hang)
    link = DirectLink(connector(*sasl("scram-sha256"), server=relay.address).connection(), 10)
    try:
        assert run(log_in_beside_them()).result()
    finally:
        released.set()
        link.close()
