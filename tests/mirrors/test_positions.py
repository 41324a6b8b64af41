"""Mirrors whose positions the tests write themselves, as test_mirror_maker.py shows that MirrorMaker does.

One broker plays both clusters.
"""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lagexporter
from lagexporter.cli.main import main
from lagexporter.lab import clients
from lagexporter.lab.ports import HOST, free_port
from lagexporter.model.selection import Shard
from lagexporter.service.oneshot import connect
from lagexporter.service.waits import Waits
from lagexporter.settings.load import settings_from
from lagexporter.views.sentences import reason_of
from lagexporter.waiting.reached import Result
from lagexporter.waiting.targets import make_target
from tests.support import kafka
from tests.support.exporter import call
from tests.support.kafka import create_topic, unique
from tests.support.reloading import reload_to, write
from tests.support.transactions import finish, transact
from tests.support.waiting import until

LAG = "kafka_consumergroup_total_lag"


class Scene:
    """A mirror of the topics whose names begin with its own."""

    def __init__(self, lab, **keys):
        self.lab, self.name = lab, unique("mirror")
        self.offsets = create_topic(lab, partitions=2)
        own = {"name": self.name, "source": "east", "target": "west", "offsets-topic": self.offsets}
        self.mirror = own | {"topics": f"^{self.name}"} | keys
        self.target = {"kafka": {"server": lab.bootstrap}}
        self.producer = clients.producer(lab.bootstrap)

    @property
    def settings(self):
        east = {"name": "east", "kafka": {"server": self.lab.bootstrap}}
        filters = {kind: {"filter": self.name} for kind in ("group", "topic")}
        return {"clusters": [east, {"name": "west", **self.target}], "mirrors": [self.mirror], **filters}

    def topic(self, ends, suffix="a"):
        return create_topic(self.lab, f"{self.name}-{suffix}", ends=ends)

    def flush(self, topic, partition, last_copied, *, connector="c", alias="east", ago=0, producer=None):
        key = json.dumps([connector, {"cluster": alias, "partition": partition, "topic": topic}])
        value = None if last_copied is None else json.dumps({"offset": last_copied})
        self.send(key, value, partition % 2, ago, producer)

    def send(self, key, value, partition=0, ago=0, producer=None):
        producer = self.producer if producer is None else producer
        stamp = round(1000 * (time.time() - ago))
        producer.produce(self.offsets, value, key, partition=partition, timestamp=stamp)
        assert producer.flush(clients.TIMEOUT) == 0

    def client(self, **more):
        return connect(settings_from(self.settings | more), groups=[self.name])

    def positions(self, client):
        def read():
            snapshot = client.describe([self.name], ages=False)
            assert snapshot.complete, snapshot.explanation
            return snapshot

        rows = until(read).groups[self.name].topics
        return {row.log.name.removeprefix(f"{self.name}-"): list(row.commits) for row in rows}

    def wait(self, client, timeout=0, on_verdict=None):
        return client.wait(make_target(group=self.name, timeout=timeout), on_verdict)

    def refusal(self, client):
        """The ending of a wait that could read all."""

        def attempt():
            ending = self.wait(client)
            assert ending.verdict.result is not Result.UNKNOWN
            return ending

        ending = until(attempt)
        assert ending.verdict.result is Result.NOT_REACHED
        return ending

    def passes(self, client):
        return self.wait(client, 90).verdict.result is Result.REACHED


@pytest.fixture
def scene(lab):
    return Scene(lab)


def whys(ending):
    return [(short.partition, short.why) for short in ending.verdict.shortfalls]


@pytest.mark.parametrize("path", ["direct", "admin-client"])
def test_the_position_follows_the_last_record_copied_and_all_else_is_passed_over(scene, path):
    topic, _ = scene.topic([9, 9, 9]), scene.topic([1], "never-copied")
    scene.flush(topic, 0, 3)
    scene.flush(topic, 2, 0)
    scene.flush(topic, 1, 7, alias="north")
    scene.flush(f"{scene.name}-deleted", 0, 7)
    for partition, last in (-1, 7), (10**9, 7), (True, 7), (0, "7"), (0, -5), (0, 2**64):
        scene.flush(topic, partition, last)
    checkpoint = json.dumps(["checkpoints", {"group": "g", "partition": 1, "topic": topic}])
    for key in checkpoint, None, b"\xff\x00", "[]", '"ab"', "[1, 2]", "[" * 3000:
        scene.send(key, '{"offset": 7}')

    with scene.client(kafka={"group-calls": path}) as client:
        assert scene.positions(client) == {"a": [4, -1, 1], "never-copied": [-1]}
        scene.flush(topic, 1, 8)
        scene.flush(topic, 2, None)
        assert scene.positions(client) == {"a": [4, 9, -1], "never-copied": [-1]}


def test_only_what_is_new_is_read_until_the_offsets_topic_is_another(scene):
    topic = scene.topic([9, 9])
    scene.flush(topic, 0, 3)
    with scene.client() as client:
        assert scene.positions(client) == {"a": [4, -1]}
        kafka.delete_records(scene.lab, scene.offsets, 1)  # Another read from the start would miss it.
        scene.flush(topic, 1, 5)
        assert scene.positions(client) == {"a": [4, 6]}

        kafka.delete_topic(scene.lab, scene.offsets)
        create_topic(scene.lab, scene.offsets, 2)
        scene.producer = clients.producer(scene.lab.bootstrap)
        scene.flush(topic, 1, 1)
        scene.flush("other", 1, 1)
        scene.flush("other", 0, 1)
        assert scene.positions(client) == {"a": [-1, 2]}


def test_of_two_connectors_the_lower_position_counts_unless_one_is_named(scene):
    topic = scene.topic([9, 9])
    scene.flush(topic, 0, 2, connector="old")
    scene.flush(topic, 0, 8, connector="new")
    scene.flush(topic, 1, 8, connector="new")

    with scene.client() as client:
        assert scene.positions(client) == {"a": [3, 9]}
    scene.mirror["connector"] = "new"
    with scene.client() as client:
        assert scene.positions(client) == {"a": [9, 9]}


def test_a_position_in_a_transaction_counts_only_once_that_is_committed(scene):
    topic, lab = scene.topic([9]), scene.lab
    scene.flush(topic, 0, 1)
    producer = clients.producer(
        lab.bootstrap, {"transactional.id": unique(), "transaction.timeout.ms": 600_000}
    )
    producer.init_transactions(clients.TIMEOUT)
    scene.target["kafka"]["timeout"] = "3s"  # In which a new consumer has to connect.

    with scene.client() as client:
        for abort, position in (True, 2), (False, 9):
            producer.begin_transaction()
            scene.flush(topic, 0, 8, producer=producer)
            until(lambda: "an open transaction hides" in (client.describe([scene.name]).explanation or ""))
            finish(lab, scene.offsets, producer, abort=abort)
            assert scene.positions(client) == {"a": [position]}


def test_a_wait_needs_every_partition_and_every_matching_topic(scene):
    topic = scene.topic([3, 2, 0])
    scene.flush(topic, 0, 2)
    scene.flush(f"{scene.name}-deleted", 0, 7)  # A position outlives its topic.
    with scene.client() as client:
        ending = scene.refusal(client)
        assert whys(ending) == [(1, "uncommitted")]
        assert "MirrorMaker" in ending.hint
        scene.flush(topic, 1, 1)
        assert scene.passes(client)

        new = scene.topic([1], "new")
        assert [short.topic for short in scene.refusal(client).verdict.shortfalls] == [new]
        transact(scene.lab, new, 2)
        scene.flush(new, 0, 1)
        assert whys(scene.refusal(client)) == [(0, "behind")]
        scene.flush(new, 0, 2)  # The marker is never copied.
        assert scene.passes(client)


def test_the_position_on_a_former_topic_of_that_name_passes_no_wait(scene):
    topic = scene.topic([5])
    scene.flush(topic, 0, 4, ago=600)

    with scene.client() as client:
        assert whys(scene.refusal(client)) == [(0, "uncommitted")]
        scene.flush(topic, 0, 4)
        assert scene.passes(client)


def test_a_position_beyond_the_end_stays_void_when_the_log_grows_up_to_it(scene):
    topic = scene.topic([2])
    scene.flush(topic, 0, 4, ago=-600)  # No record is newer, as when old ones are loaded into a new topic.
    verdicts = []

    with scene.client() as client, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(scene.wait, client, 200, verdicts.append)
        until(lambda: verdicts and verdicts[-1].shortfalls)
        assert verdicts[-1].shortfalls[0].why == "beyond_end"
        kafka.produce(scene.lab, topic, 3)
        until(lambda: waiting.done() or [s.why for s in verdicts[-1].shortfalls] == ["uncommitted"])
        assert not waiting.done()
        scene.flush(topic, 0, 4)
        assert waiting.result().verdict.result is Result.REACHED


def test_records_that_are_deleted_uncopied_fail_the_wait(scene):
    topic = scene.topic([5])
    scene.flush(topic, 0, 1)
    verdicts = []

    with scene.client() as client:
        target = make_target(group=scene.name, timeout=200)
        ticket = Waits(client.cluster, client._worker, client._settings).submit(target, verdicts.append)
        until(lambda: verdicts and verdicts[-1].shortfalls)
        kafka.delete_records(scene.lab, topic, 5)
        until(lambda: ticket.outcome.done() or verdicts[-1].unmet)
        assert ticket.outcome.cancel()

    assert verdicts[-1].unmet == [f"topic {topic!r} was cut short by a deletion while it had unread records"]


def test_a_group_of_the_same_name_wins_but_passes_no_wait(scene):
    topic = scene.topic([5])
    scene.flush(topic, 0, 1)
    kafka.commit(scene.lab, scene.name, topic, 5)

    with scene.client() as client:
        for names in [], [scene.name]:
            snapshot = client.describe(names)
            assert (snapshot.groups[scene.name].total_lag, snapshot.complete) == (0, False)
            assert "a consumer group has that name" in snapshot.explanation
        assert scene.wait(client).verdict.result is Result.UNKNOWN


def test_the_commands_and_the_python_calls_find_the_source_by_themselves(scene, tmp_path, capsys):
    scene.flush(scene.topic([5]), 0, 1)
    file = f"--config.file={write(tmp_path / 'settings.yaml', scene.settings)}"

    group = lagexporter.describe(scene.name, settings=scene.settings)
    assert (group.type, group.total_lag) == ("mirror", 3)
    assert "is a mirror" in group.table
    assert lagexporter.wait(scene.name, max_lag=3, settings=scene.settings).total_lag == 3
    assert main(["wait", scene.name, "--max-lag=3", file]) == 0
    assert main(["explain", scene.name, "--for=5s", file]) == 3  # A healthy mirror stands for a minute.
    assert main(["check", file]) == 0
    printed = capsys.readouterr().out
    assert f"Cannot tell how {scene.name} is doing on {scene.name}-a: it has a backlog" in printed
    assert re.search(f"ok +mirror +{scene.name} has positions on 1 of its 1 topics", printed)

    scene.mirror["topics"] = "^misspelt"
    assert (
        main(["check", "--cluster=east", f"--config.file={write(tmp_path / 'other.yaml', scene.settings)}"])
        == 0
    )
    assert re.search(
        "warning +mirror .* a wait passes over one that was never copied", capsys.readouterr().out
    )


def test_a_wait_that_cannot_tell_names_the_cause(scene):
    scene.mirror["offsets-topic"] = missing = unique()

    with scene.client() as client:
        until(
            lambda: f"on cluster west, there is no topic {missing}" in reason_of(scene.wait(client).verdict)
        )


def test_what_a_wait_passes_over_is_said(scene, tmp_path):
    scene.flush(scene.topic([5]), 0, 4)
    never_copied = scene.topic([5], "never-copied")

    def output(*words, **more):
        done = call(*words, f"--config.file={write(tmp_path / 'settings.yaml', scene.settings | more)}")
        assert done.returncode == 0
        return done.stdout + done.stderr

    narrow = {"filter": scene.name, "exclude": "never-copied"}
    said = (
        f"warning +mirror .* a wait passes over {never_copied}, which --topic.filter or --topic.exclude drops"
    )
    assert re.search(said, output("check", "--cluster=east", topic=narrow))
    assert "passes over" not in output("wait", scene.name, topic=narrow)

    del scene.mirror["topics"]
    assert "has no `topics`, so the wait passes over a topic that was never copied" in output(
        "wait", scene.name
    )
    assert "passes over" not in output("wait", scene.name, f"--topic={scene.name}-a")


def test_the_daemon_follows_reloads_and_serves_the_groups_while_the_target_is_down(scene, exporter, tmp_path):
    topic, name, group = scene.topic([5]), scene.name, f"{scene.name}-group"
    scene.flush(topic, 0, 1)
    kafka.commit(scene.lab, group, topic, 4)
    file = write(tmp_path / "settings.yaml", scene.settings | {"mirrors": None})
    daemon = exporter(
        f"--config.file={file}", "--web.enable-lifecycle", interval="2s", env={"PYTHONVERBOSE": 1}
    )

    def lags(scrape):
        return scrape.by("consumergroup", LAG, kafka_cluster="east")

    def imported():
        return set(re.findall(r"import 'lagexporter\.([\w.]*(?:mirrors|positions))'", daemon.log()))

    daemon.scrape_until(lambda scrape: lags(scrape) == {group: 1})
    assert imported() == set()

    reload_to(daemon, file, scene.settings)
    scrape = daemon.scrape_until(lambda scrape: lags(scrape) == {group: 1, name: 3})
    assert scrape.value("kafka_consumergroup_info", consumergroup=name, type="mirror") == 1
    assert imported() >= {"service.mirrors", "reader.admin.positions"}  # The worker's imports are seen too.
    until(lambda: daemon.get(f"/api/v1/groups/{name}").json()["total_lag"] == 3)
    assert daemon.get(f"/api/v1/changes?group={name}").json()["cluster"] == "east"
    unused = daemon.get("/api/v1/groups?cluster=east&unused=true").json()["groups"]
    assert [each["group"] for each in unused] == [group]  # Neither was seen to move.
    scene.flush(topic, 0, 4)
    assert daemon.get(f"/probe/offset?group={name}&timeout=90s").status == 200

    # A poll that waited for this target would not end before the test does.
    scene.target = {"kafka": {"server": f"{HOST}:{free_port()}", "timeout": "40m"}}
    reload_to(daemon, file, scene.settings)
    daemon.scrape_until(lambda scrape: lags(scrape) == {group: 1})
    kafka.commit(scene.lab, group, topic, 3)
    scrape = daemon.scrape_until(lambda scrape: lags(scrape) == {group: 2})
    assert scrape.value("lagexporter_poll_complete", kafka_cluster="east") == 0
    assert scrape.find(consumergroup=name) == []
    assert daemon.get(f"/api/v1/groups/{name}").json()["status"] == "unknown"


def test_only_its_own_shard_reads_a_mirror(scene):
    scene.flush(scene.topic([5]), 0, 1)
    with scene.client() as client:
        for shard in Shard(0, 2), Shard(1, 2):
            groups = client._monitor.read_all(shard, detail="offsets").groups
            assert {name: group.total_lag for name, group in groups.items()} == (
                {scene.name: 3} if shard.owns(scene.name) else {}
            )
