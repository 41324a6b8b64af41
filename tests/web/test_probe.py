import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import aiohttp
import pytest

from lagexporter.lab import clients
from tests.support import kafka
from tests.support.exporter import Exporter
from tests.support.kafka import Member, commit, create_topic, produce, unique
from tests.support.waiting import until


@pytest.fixture(scope="module")
def daemon(lab, tmp_path_factory):
    """It polls only once, so no answer can come from a snapshot."""
    arguments = "--kafka.server", lab.bootstrap, "--group.exclude=^secret", "--topic.exclude=^secret"
    limits = "--probe.max-groups-per-second=100", "--probe.max-targets=5"
    with Exporter(tmp_path_factory.mktemp("daemon"), *arguments, *limits, interval="1h") as running:
        yield running


def probe(daemon, group, **query):
    return daemon.get("/probe/offset?" + urlencode({"group": group, **query}, doseq=True))


def open_waits(daemon):
    return daemon.scrape().value("lagexporter_probe_waits")


def test_the_body_names_each_partition_that_is_behind_and_its_owner(lab, daemon):
    group, topic = unique(), create_topic(lab, ends=[5, 9])
    with Member(lab, group, topic, client_id="worker-7") as member:
        member.commit([5, 2])

        response = probe(daemon, group)

    body = response.json()
    assert response.status == 503
    assert list(body) == ["result", "group", "reason", "behind", "unreadable", "hint", "waited_seconds"]
    assert (body["result"], body["group"], body["unreadable"]) == ("not_reached", group, [])
    (behind,) = body["behind"]
    owner = behind.pop("owner")
    assert behind == {
        "topic": topic, "partition": 1, "why": "behind", "current_offset": 2, "target_offset": 9, "behind": 7,
    }  # fmt: skip
    assert (list(owner), owner["client_id"]) == (["consumer_id", "host", "client_id"], "worker-7")


def test_a_record_produced_just_before_is_never_missed(lab, daemon, group_at):
    group, topic = group_at(0, [0])
    producer, consumer = clients.producer(lab.bootstrap), clients.consumer(lab.bootstrap, group)
    # Another client's wait keeps reads of the group under way, which a probe must not join.
    with socket.create_connection(("127.0.0.1", daemon.port)) as other:
        other.sendall(
            f"GET /probe/offset?group={group}&offset=999&timeout=9m HTTP/1.1\r\nHost: x\r\n\r\n".encode()
        )
        for end in range(1, 101):
            producer.produce(topic, b"record")
            assert producer.flush(60) == 0

            assert [one["target_offset"] for one in probe(daemon, group).json()["behind"]] == [end]

            clients.commit_with(consumer, topic, {0: end})
    consumer.close()
    assert probe(daemon, group).status == 200


def test_every_target(daemon, group_at):
    group, topic = group_at([4, 6], [10, 6])
    expected = [
        ({"offset": 4, "partition": 0}, 200),
        ({"offset": 5, "partition": 0, "topic": topic}, 503),
        ({"offset": 3, "partition": 0, "exact": ""}, 503),
        ({"offset": 4}, 400),
        ({"at": [f"{topic}:0:4", f"{topic}:1:6"], "exact": "true"}, 200),
        ({"at": [f"{topic}:0:4", f"{topic}:1:7"]}, 503),
        ({"max_lag": 6}, 200),
        ({"max_lag": 5}, 503),
        ({"max_lag": 6, "at": f"{topic}:0:5"}, 503),
        ({"max_lag": 6, "hold": "300ms"}, 200),
        ({"max_lag_seconds": 3600}, 200),
        ({"max_lag_seconds": 0}, 503),
    ]

    assert [(query, probe(daemon, group, **query).status) for query, _ in expected] == expected


def test_ready_alone_and_beside_other_targets(lab, daemon):
    group, topic, unread = unique(), create_topic(lab, ends=[5, 9]), create_topic(lab)
    expected = [
        ({"ready": "true", "topic": topic}, 200),
        ({"ready": "false"}, 503),
        ({"ready": "", "topic": unread}, 503),
        ({"ready": "", "max_lag": 7}, 200),
        ({"ready": "", "max_lag": 6}, 503),
        ({"ready": "", "at": f"{topic}:1:2"}, 200),
        ({"ready": "", "at": f"{topic}:1:3"}, 503),
    ]
    with Member(lab, group, topic) as member:
        assert probe(daemon, group, ready="", timeout="90s").status == 200
        member.commit([5, 2])

        assert [(query, probe(daemon, group, **query).status) for query, _ in expected] == expected

    assert (probe(daemon, group, max_lag=7).status, probe(daemon, group, max_lag=7, ready=1).status) == (
        200,
        503,
    )


def test_max_lag_seconds_goes_by_the_records_age_from_a_cold_start(lab, daemon):
    group, topic = unique(), create_topic(lab)
    produce(lab, topic, timestamps=[time.time() - minutes * 60 for minutes in range(180, 0, -1)])
    commit(lab, group, topic, 60)

    assert probe(daemon, group, max_lag_seconds="110m").json()["result"] == "not_reached"
    assert probe(daemon, group, max_lag_seconds="135m").json()["result"] == "reached"


def test_the_default_target_finishes_under_live_traffic(lab, daemon, group_at):
    group, topic = group_at(0, [10])
    with ThreadPoolExecutor() as pool:
        waiting, end = pool.submit(probe, daemon, group, timeout="100s"), 10
        while not waiting.done():
            produce(lab, topic, 10)
            commit(lab, group, topic, end)
            end += 10

    assert waiting.result().status == 200
    assert probe(daemon, group, max_lag=0).status == 503


def test_empty_partitions_and_emptied_ones_do_not_block(lab, daemon, group_at):
    group, topic = group_at([3, None, 1, None], [3, 0, 8, 8])
    assert probe(daemon, group).status == 503

    for partition in 2, 3:
        kafka.delete_records(lab, topic, 8, partition)

    assert probe(daemon, group).status == 200


def test_misspelt_names_never_pass_and_asking_creates_nothing(lab, daemon, group_at):
    group, topic = group_at(3, [3])
    no_group, no_topic = unique("nobody"), unique("nothing")

    assert probe(daemon, no_group, topic=topic, timeout="500ms").status == 503
    assert probe(daemon, group, topic=[topic, no_topic], timeout="500ms").status == 503
    assert probe(daemon, group, at=f"{no_topic}:0:0").status == 503

    assert no_topic not in kafka.topics(lab)
    listed = kafka.groups(lab)
    assert group in listed
    assert no_group not in listed


def test_what_the_filters_exclude_looks_like_what_does_not_exist(lab, daemon, group_at):
    group, topic = group_at(3, [3])
    hidden_group, hidden_topic = unique("secret"), create_topic(lab, unique("secret"), ends=[3])
    commit(lab, hidden_group, topic, 3)
    commit(lab, group, hidden_topic, 1)

    assert probe(daemon, hidden_group).json()["reason"] == f"there is no group {hidden_group!r}"
    assert probe(daemon, group, topic=hidden_topic).json()["reason"] == f"there is no topic {hidden_topic!r}"
    assert hidden_topic not in probe(daemon, group).text


def test_500_waiting_clients_share_their_reads(lab, daemon, group_at):
    group, topic = group_at(0, [5])
    url = f"{daemon.url}/probe/offset?group={group}&timeout=5m"

    async def crowd():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            waits = [asyncio.ensure_future(session.get(url)) for _ in range(500)]
            await asyncio.to_thread(until, lambda: open_waits(daemon) == 500)
            reads = daemon.scrape().value("lagexporter_probe_reads_total")
            await asyncio.to_thread(commit, lab, group, topic, 5)
            statuses = {response.status for response in await asyncio.gather(*waits)}
            return statuses, daemon.scrape().value("lagexporter_probe_reads_total") - reads

    statuses, reads = asyncio.run(crowd())

    assert statuses == {200}
    assert reads < 250


def test_limits_are_refused_at_once_and_a_hang_up_frees_its_place(lab, exporter, group_at):
    group, _ = group_at(0, [5])
    limits = "--probe.max-waits=2", "--probe.max-groups-per-second=1"
    daemon = exporter("--kafka.server", lab.bootstrap, *limits, interval="1h")
    request = f"GET /probe/offset?group={group}&timeout=9m HTTP/1.1\r\nHost: x\r\n\r\n".encode()

    with socket.create_connection(("127.0.0.1", daemon.port)) as first:
        first.sendall(request)
        until(lambda: open_waits(daemon) == 1)
        other_group = probe(daemon, "another", timeout="9m")
        with socket.create_connection(("127.0.0.1", daemon.port)) as second:
            second.sendall(request)
            until(lambda: open_waits(daemon) == 2)
            third = probe(daemon, group, timeout="9m")

    assert (other_group.status, third.status) == (429, 429)
    assert "--probe.max-groups-per-second" in other_group.json()["error"]
    assert "--probe.max-waits" in third.json()["error"]
    until(lambda: open_waits(daemon) == 0)
    until(lambda: probe(daemon, "another").status == 503)  # So the first group is no longer being read.


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("", "group is required"),
        ("group=", "group must be"),
        ("group=a%00b", "group must be"),
        ("group=a&group=b", "group may be given only once"),
        ("group=a&offest=1", "no parameter 'offest'"),
        ("group=a&offset=-1", "offset must be a whole number"),
        ("group=a&offset=1.5", "offset must be a whole number"),
        ("group=a&max_lag=lots", "max_lag must be a whole number"),
        ("group=a&max_lag=" + "9" * 5000, "max_lag must be a whole number"),
        ("group=a&max_lag_seconds=nan", "max_lag_seconds: "),
        ("group=a&timeout=-1", "timeout: "),
        ("group=a&timeout=11m", "--probe.max-timeout"),
        ("group=a&hold=11m", "--probe.max-timeout"),
        ("group=a&at=orders:1", "TOPIC:PARTITION:OFFSET"),
        ("group=a&topic=two+words", "not a legal topic name"),
        ("group=a&exact", "exact needs"),
        ("group=a&offset=1&exact=maybe", "true or false"),
        ("group=a&ready=soon", "ready must be true or false"),
        ("group=a&partition=1", "give offset"),
        ("group=a&cluster=b", "cluster must"),
        ("group=a" + "&topic=t" * 6, "--probe.max-targets"),
    ],
    ids=lambda value: value[:40],
)
def test_a_malformed_request_gets_400_and_a_sentence(daemon, query, named):
    response = daemon.get(f"/probe/offset?{query}")

    assert response.status == 400
    assert named in response.json()["error"]
