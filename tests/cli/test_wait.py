import json
import os
import pty

import pytest

from tests.support import kafka
from tests.support.exporter import call, started_wait
from tests.support.kafka import commit, create_topic, unique
from tests.support.transactions import begin, finish, transact


def wait(lab, *args):
    return call("wait", *args, "--kafka.server", lab.bootstrap)


def test_lab_1_driven_by_exact_waits(lab):
    group, topic = unique("orders-review"), create_topic(lab, ends=[4])
    where = "--bootstrap-server", lab.bootstrap, "--group", group, "--topic", topic
    read = "org.apache.kafka.tools.consumer.ConsoleConsumer", *where, "--from-beginning", "--max-messages"
    reset = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *where, "--reset-offsets"

    for step, offset in [
        ((*read, "2"), 2),
        ((*read, "2"), 4),
        ((*reset, "--to-earliest", "--execute"), 0),
        ((*read, "4"), 4),
    ]:
        with started_wait(lab, group, "--offset", offset, "--exact") as waiting:
            assert waiting.stderr.readline().startswith("Waiting")
            lab.tool(*step)
            table, _ = waiting.communicate()

        assert waiting.returncode == 0
        rows = [line.split()[:6] for line in table.splitlines() if line.startswith(group)]
        assert rows == [[group, topic, "0", str(offset), "4", str(4 - offset)]]


def test_at_the_deadline_it_prints_the_table_and_who_is_behind(lab, group_at):
    group, topic = group_at([1, 400], [1, 900])

    ended = wait(lab, group, "--timeout=300ms")

    assert ended.returncode == 1
    assert "Total lag: 500" in ended.stdout
    assert ended.stderr.endswith(f"{topic}:1 is 500 behind (committed 400, target 900)\n")
    assert "\x1b" not in ended.stderr


def test_a_named_topic_that_no_target_covers_must_be_caught_up(lab, group_at):
    group, named = group_at(2, [10])
    commit(lab, group, other := create_topic(lab, ends=[9]), 1)
    target = "--topic", named, "--topic", other, "--at", f"{other}:0:1", "--timeout=0", "--no-lag.read-tail"

    ended = wait(lab, group, *target)

    assert ended.returncode == 1
    assert f"s: {named}:0 is 8 behind (committed 2, target 10); if the last offsets" in ended.stderr
    commit(lab, group, named, 10)
    assert wait(lab, group, *target).returncode == 0


def test_the_tail_of_a_named_topic_is_proved_beside_at(lab, group_at):
    (group, other), named = group_at(1, [1]), create_topic(lab)
    transact(lab, named, 5)
    commit(lab, group, named, 5)

    assert wait(lab, group, "--topic", named, "--at", f"{other}:0:1", "--timeout=30s").returncode == 0


def test_a_misspelt_group_gets_the_nearest_name(lab, group_at):
    group, _ = group_at(1, [1])

    ended = wait(lab, group[:-1], "--timeout=0", "--json")

    body = json.loads(ended.stdout)
    assert ended.returncode == 1
    assert (body["result"], body["description"]) == ("not_reached", None)
    assert body["hint"] == f"did you mean {group!r}?"


def test_on_a_terminal_progress_is_one_line_that_is_rewritten(lab, group_at):
    group, topic = group_at(0, [1])
    screen, terminal = pty.openpty()
    with started_wait(lab, group, stderr=terminal) as waiting:
        shown = b""
        while shown.count(b"\r\x1b[KWaiting") < 2:
            shown += os.read(screen, 4096)
        commit(lab, group, topic, 1)
        waiting.communicate()
    os.close(screen)
    os.close(terminal)

    assert waiting.returncode == 0
    assert b"\n" not in shown


@pytest.mark.parametrize(
    "args", [("--offset=-1",), ("--exact",), ("--timeout=soon",), ("--at=t",), ("--max-lag=x",)], ids=str
)
def test_wrong_usage_is_one_line_and_exit_code_2(lab, args):
    ended = wait(lab, "g", *args)

    assert ended.returncode == 2
    (line,) = ended.stderr.splitlines()
    assert args[0].partition("=")[0].removeprefix("--") in line


@pytest.mark.parametrize("path", ["direct", "admin-client"])
def test_the_tail_is_proved_empty_unless_that_is_turned_off(lab, exporter, path):
    group, topic = unique(), create_topic(lab)
    transact(lab, topic, 5)
    transact(lab, topic, 50, abort=True)
    commit(lab, group, topic, 5)
    path = f"--kafka.group-calls={path}"

    without = wait(lab, group, "--timeout=0", "--no-lag.read-tail", path)
    assert without.returncode == 1
    assert "--lag.read-tail" in without.stderr
    assert wait(lab, group, path).returncode == 0
    lowered = "--kafka.property=receive.message.max.bytes=10000000"
    assert wait(lab, group, "--lag.read-tail", lowered, path).returncode == 0

    daemon = exporter("--kafka.server", lab.bootstrap, "--group.filter", group, path)
    scrape = daemon.scrape_until(lambda s: s.value("kafka_consumergroup_status", status="caught_up"))
    assert scrape.value("kafka_consumergroup_lag") == 52
    assert scrape.value("kafka_consumergroup_lag_seconds") == 0
    assert kafka.committed(lab, group, topic) == [5]
    assert not [name for name in kafka.groups(lab) if "lagexporter" in name]


def test_neither_an_open_transaction_nor_one_unread_record_passes(lab):
    group, topic = unique(), create_topic(lab)
    transact(lab, topic, 5)
    commit(lab, group, topic, 5)
    producer = begin(lab, topic, 1)
    options = "--lag.read-tail", "--lag.tolerance=10", "--timeout=1s"

    assert wait(lab, group, *options).returncode == 1
    assert wait(lab, group, *options, "--kafka.isolation-level=read_committed").returncode == 1
    finish(lab, topic, producer)
    assert wait(lab, group, *options).returncode == 1
    commit(lab, group, topic, 7)
    assert wait(lab, group, "--lag.read-tail").returncode == 0
