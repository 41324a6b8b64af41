"""The real MirrorMaker 2 between two real clusters. The exporter may only describe and read the target's topics."""

import pytest
from confluent_kafka import KafkaError, TopicPartition

import lagexporter
from lagexporter.cli.main import main
from lagexporter.lab import Lab, clients
from lagexporter.service.oneshot import connect
from lagexporter.settings.load import settings_from
from lagexporter.waiting.reached import Result
from lagexporter.waiting.targets import make_target
from tests.support import kafka
from tests.support.mirror_maker import mirror_maker
from tests.support.reloading import write
from tests.support.transactions import transact
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

NAME, OFFSETS = "east-to-west", "mm2-offsets.east.internal"
BRISK = {
    "east.consumer.isolation.level": "read_committed",
    "west.offset.flush.interval.ms": 500,  # Without the prefix, it has no effect.
    "refresh.topics.enabled": "false",  # So it finds a new topic only when it starts.
    "emit.heartbeats.enabled": "false",
    "west.offset.storage.partitions": 3,
    "west.status.storage.partitions": 1,
    "west.scheduled.rebalance.max.delay.ms": 0,  # Or the tasks of a killed worker wait five minutes for it.
}
EXACTLY_ONCE = {
    "west.exactly.once.source.support": "enabled",
    "dedicated.mode.enable.internal.rest": "true",
}


@pytest.fixture(scope="module")
def east():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def west():
    with kafka.secured_lab({"reader": "secret", "describer": "secret"}) as lab:
        kafka.allow(lab, "reader", "read", "topic", OFFSETS)
        kafka.allow(lab, "describer", "describe", "topic")
        yield lab


def settings(east, west, user="reader", **keys):
    login = {"enabled": True, "mechanism": "plain", "username": user, "password": "secret"}
    return {
        "clusters": [
            {"name": "east", "kafka": {"server": east.bootstrap}},
            {"name": "west", "kafka": {"server": west.address("SASL")}, "sasl": login},
        ],
        "mirrors": [{"name": NAME, "source": "east", "target": "west", "topics": "^orders", **keys}],
    }


def records_on(lab, ends):
    """By source topic, the records below these ends on the target, once any transaction among them is decided."""
    consumer, counts = clients.consumer(lab.bootstrap, "counter", {"enable.partition.eof": True}), {}
    for topic, each in ends.items():
        counts[topic] = 0
        for partition, end in enumerate(each):
            consumer.assign([TopicPartition(f"east.{topic}", partition, 0)])
            while True:
                message = consumer.poll(clients.TIMEOUT)
                assert not message.error() or message.error().code() == KafkaError._PARTITION_EOF
                if message.offset() >= end:
                    break
                counts[topic] += not message.error()
    consumer.close()
    return counts


@pytest.mark.timeout(900)
def test_a_wait_passes_only_once_all_is_on_the_target(east, west):
    widths = {"orders": 3, "orders-paid": 1}

    def copied_when_a_wait_passes():
        lagexporter.wait(NAME, settings=settings(east, west), timeout=300)
        return records_on(
            west, {t: clients.log_ends(west.bootstrap, f"east.{t}", n) for t, n in widths.items()}
        )

    def missing_when_a_wait_fails():
        def attempt():
            verdict = client.wait(make_target(group=NAME, timeout=0)).verdict
            assert verdict.result is not Result.UNKNOWN
            return verdict

        return {(short.topic, short.partition): short.behind for short in until(attempt).shortfalls}

    kafka.create_topic(east, "orders", ends=[300, 1, 0])
    transact(east, kafka.create_topic(east, "orders-paid"), 10)
    with connect(settings_from(settings(east, west)), groups=[NAME]) as client:
        with mirror_maker(east, west, "orders.*", BRISK):
            assert copied_when_a_wait_passes() == {"orders": 301, "orders-paid": 10}
            clients.fill(east.bootstrap, "orders", [5000, 0, 7])
            assert copied_when_a_wait_passes() == {"orders": 5308, "orders-paid": 10}

            kafka.create_topic(east, "orders-new", ends=[4])
            assert missing_when_a_wait_fails() == {("orders-new", 0): 4}
            assert "east.orders-new" not in kafka.topics(west)

        clients.fill(east.bootstrap, "orders", [500, 87])
        transact(east, "orders-paid", 3, abort=True)
        transact(east, "orders-paid", 5)
        missing = missing_when_a_wait_fails()
        assert (missing["orders", 0], missing["orders", 1], missing["orders-new", 0]) == (500, 87, 4)
        assert missing["orders-paid", 0] >= 5

        widths["orders-new"] = 1
        with mirror_maker(east, west, "orders.*", BRISK | EXACTLY_ONCE):
            assert copied_when_a_wait_passes() == {"orders": 5895, "orders-paid": 15, "orders-new": 4}
            assert clients.log_ends(west.bootstrap, "east.orders-new", 1) > [4]  # It did use transactions.

        west.nodes[0].freeze()
        try:
            snapshot = client.describe([NAME])
        finally:
            west.nodes[0].thaw()
        assert (snapshot.groups[NAME].status, snapshot.groups[NAME].total_lag) == ("unknown", None)
        assert "on cluster west" in snapshot.explanation
        until(lambda: client.describe([NAME]).groups[NAME].total_lag == 1)  # The marker.


@pytest.mark.parametrize(
    ("user", "keys", "code", "said"),
    [
        ("describer", {}, 3, f"on cluster west, Read on the topic {OFFSETS} is needed"),
        ("reader", {"offsets-topic": "hidden"}, 3, "on cluster west, Read on the topic hidden is needed"),
        ("describer", {"alias": "A"}, 3, "there is no topic mm2-offsets.A.internal"),
        ("reader", {"alias": "A", "offsets-topic": OFFSETS}, 0, "has no position for the alias A"),
    ],
)
def test_check_names_what_is_wrong(east, west, tmp_path, capsys, user, keys, code, said):
    if OFFSETS not in kafka.topics(west):
        kafka.create_topic(west, OFFSETS)
    file = write(tmp_path / "settings.yaml", settings(east, west, user, **keys))

    def is_named():
        assert main(["check", "--cluster=east", f"--config.file={file}"]) == code
        return said in capsys.readouterr().out

    until(is_named, timeout=60)
