"""Share groups, Streams groups and busy members, in the dashboards and in the alerts."""

import contextlib
import functools
from types import SimpleNamespace

import pytest

from deploy.prometheus.generate import THRESHOLDS, plain_rules
from lagexporter.lab import clients
from lagexporter.lab.scenes import join
from tests.grafana.viewer import View, eventually, grafana_code
from tests.reader.test_share_groups import Sharer
from tests.support import kafka, transactions
from tests.support.background import repeating
from tests.support.exporter import Exporter
from tests.support.prometheus import Prometheus, program, target
from tests.support.streams import STUCK, streams_application
from tests.support.waiting import until

pytestmark = pytest.mark.tool

STEM = kafka.unique("kinds")


@pytest.fixture(scope="module")
def stack(lab, tmp_path_factory):
    program("prometheus")
    folder = tmp_path_factory.mktemp("kinds")
    flags = f"--kafka.server={lab.bootstrap}", f"--group.filter={STEM}", f"--topic.filter={STEM}"
    rules = plain_rules(THRESHOLDS | {"intervalSeconds": 1, "confirmSeconds": 2})
    with contextlib.ExitStack() as stack:
        grafana = stack.enter_context(grafana_code())
        daemon = stack.enter_context(Exporter(folder, *flags, "--status.window=8s"))
        prometheus = stack.enter_context(Prometheus(folder, [target(daemon)], rules))
        yield SimpleNamespace(prometheus=prometheus, view=functools.partial(View, prometheus, grafana))


def shows_as_stalled(stack, group, kind, lag):
    chosen = f'consumergroup="{group}"'
    eventually(lambda: stack.prometheus.by("type", f"kafka_consumergroup_info{{{chosen}}}"), {kind: 1})
    eventually(
        lambda: stack.prometheus.by("alertname", f'ALERTS{{alertstate="firing", {chosen}}}'),
        {"KafkaConsumerStalled": 1},
    )
    overview = stack.view("overview", group=group)
    eventually(
        lambda: [row[:3] for row in overview.table("Groups, worst first")[1:]], [[group, "stalled", lag]]
    )


def test_a_share_group_shows_the_real_log_end(lab, stack):
    name = kafka.create_topic(lab, f"{STEM}-share", ends=[10])
    view = stack.view("group", group=name)
    with Sharer(lab, name, name) as member:
        records = member.take()
        assert len(records) == 10
        # It holds the first record, so its offset stays at 0 while its lag is 1.
        member.accept(records[1:])
        eventually(lambda: view.table("Partitions")[1:], [[name, name, "0", "0", "10", "1"]])
        eventually(lambda: view.lines("Commit and log end"), {f"{name} commit": 0, f"{name} log end": 10})
        kafka.produce(lab, name, 4)
        shows_as_stalled(stack, name, "share", "5")
        eventually(
            lambda: view.lines("Produced and consumed"), {f"{name} produced": 0, f"{name} consumed": 0}
        )
        assert view.lines("Blocked by a transaction") == {}


def test_a_streams_group(lab, stack):
    name, sink = kafka.create_topic(lab, f"{STEM}-streams", ends=[10]), kafka.create_topic(lab)
    kafka.commit(lab, name, name, 4)
    with streams_application(lab, name, name, sink, protocol="streams", delays=[STUCK]):
        shows_as_stalled(stack, name, "streams", "6")
        view = stack.view("group", group=name)
        eventually(lambda: view.table("Partitions")[1:], [[name, name, "0", "4", "10", "6"]])


def test_blocked_offsets_and_rebalances(lab, stack):
    name = kafka.create_topic(lab, f"{STEM}-blocked")
    view = stack.view("group", group=name)
    producer = transactions.begin(lab, name, 5)
    with kafka.Member(lab, name, name) as member:
        member.commit(0)
        eventually(lambda: view.lines("Blocked by a transaction"), {name: 5})
        eventually(lambda: view.lines("Rebalances"), {"rebalances": 0})
        with kafka.Member(lab, name, name):
            until(lambda: view.lines("Rebalances").get("rebalances"))
    transactions.finish(lab, name, producer)


def test_members_needed(lab, stack):
    name = kafka.create_topic(lab, f"{STEM}-short", partitions=2)
    producer, position = clients.producer(lab.bootstrap), [0]
    with contextlib.closing(clients.consumer(lab.bootstrap, name)) as consumer:
        join(consumer, name)

        def one_round():
            for partition in [0, 1] * 30:
                producer.produce(name, b"record", partition=partition)
            producer.flush(60)
            position[0] += 10
            consumer.poll(0)
            clients.commit_with(consumer, name, dict.fromkeys([0, 1], position[0]))

        with repeating(one_round, every=0.1):
            view = stack.view("group", group=name)
            eventually(lambda: view.lines("Members"), {"members": 1, "idle": 0, "needed": 2})
