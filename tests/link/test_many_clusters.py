"""Clusters on the direct link share the worker processes, and must not share their troubles."""

from dataclasses import replace as with_fields

import pytest
import yaml

from lagexporter.lab.ports import HOST, free_port
from lagexporter.model.questions import Read
from lagexporter.model.selection import NameFilter, Selection
from lagexporter.worker.supervisor import Worker
from tests.support.pki import replace
from tests.support.relayed import errors
from tests.support.rewriting import rewriting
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
    assert len(daemon.children()) == 1

    relay.holds = lambda _: True
    for name, status in {"frozen": 503, "dead": 503, HEALTHY[0]: 200}.items():
        assert daemon.get(f"/probe/offset?cluster={name}&group=billing&max_lag=3").status == status
    workers = daemon.children()
    assert len(workers) == 2
    before = daemon.scrape_until(lambda scrape: up(scrape) == set(HEALTHY))
    scrape = daemon.scrape_until(lambda now: all(polls(now, name) > polls(before, name) for name in HEALTHY))

    assert scrape.by("kafka_cluster", "kafka_consumergroup_total_lag") == dict.fromkeys(HEALTHY, 3)
    assert [name for name in HEALTHY if errors(scrape, kafka_cluster=name)] == []
    relay.holds = lambda _: False
    daemon.scrape_until(lambda scrape: "frozen" in up(scrape))
    assert set(daemon.children()) == set(workers)


HANGING_DNS = """
import socket, threading
look_up = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest: threading.Event().wait() if host == "localhost" else look_up(host, *rest)
"""


def test_names_that_hang_in_dns_hold_up_no_other_login(cluster, relay, connector, monkeypatch, tmp_path):
    """In a worker whose Python cannot look up one name. Each of 40 reads leaves a thread behind."""
    replace(tmp_path / "sitecustomize.py", HANGING_DNS)
    monkeypatch.syspath_prepend(tmp_path)
    question = Read(Selection(NameFilter(), NameFilter()), list_groups=False, groups=["billing"])

    def named_localhost(_key, _version, frame):
        return frame.replace(HOST.encode(), b"localhost")

    with Worker() as worker, rewriting(cluster, named_localhost) as address:
        by_name = with_fields(connector(server=address).connection(), cluster="hanging")
        hung = 0
        while hung < 40:
            with worker.session(by_name, 0.15) as session:
                hung += any(group.failure == "timed_out" for group in session.ask(question).groups)
        with worker.session(
            connector(*sasl("scram-sha256"), server=relay.address).connection(), 10
        ) as session:
            assert list(session.ask(question).groups[0].commits["orders"]) == [4, 3]
