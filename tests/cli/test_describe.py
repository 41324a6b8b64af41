import json
import signal
import subprocess

import pytest

from lagexporter.lab.ports import free_port
from tests.support.exporter import COMMAND, call, environment
from tests.support.kafka import commit, create_topic, unique


def test_a_missing_group_is_exit_code_1_and_the_others_are_shown(lab):
    group = unique("billing")
    commit(lab, group, create_topic(lab, ends=[5]), 2)

    ended = call("describe", group, group[:-1], "--json", "--kafka.server", lab.bootstrap)

    document = json.loads(ended.stdout)
    assert ended.returncode == 1
    assert list(document) == ["cluster", "up", "complete", "timestamp", "problem", "groups", "missing"]
    assert ([each["total_lag"] for each in document["groups"]], document["missing"]) == ([3], [group[:-1]])
    assert ended.stderr == f"Consumer group '{group[:-1]}' does not exist. Did you mean '{group}'?\n"


def test_an_unreachable_cluster_is_exit_code_3_and_no_table():
    ended = call("describe", "g", f"--kafka.server=127.0.0.1:{free_port()}", "--kafka.timeout=1s")

    assert (ended.returncode, ended.stdout) == (3, "")
    assert ended.stderr.startswith("Cannot read Kafka: ")


def test_watch_follows_the_commits_until_ctrl_c(lab):
    group, topic = unique(), create_topic(lab, ends=[5])
    commit(lab, group, topic, 2)
    command = [*COMMAND, "describe", group, "--watch", "--every=200ms", "--kafka.server", lab.bootstrap]
    with subprocess.Popen(
        command,
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
    ) as watching:
        try:
            assert "Total lag: 3\n" in watching.stdout
            commit(lab, group, topic, 5)
            assert "Total lag: 0\n" in watching.stdout
            watching.send_signal(signal.SIGINT)
            watching.communicate()
        finally:
            watching.kill()

    assert watching.returncode == 0


def test_a_filter_that_leaves_no_group_is_named(lab, group_at):
    group, _ = group_at(1, [2])

    result = call("describe", "--kafka.server", lab.bootstrap, f"--group.filter=^not-{group}")

    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr.startswith("--group.filter and --group.exclude leave no consumer group, of ")


@pytest.mark.parametrize("command", ["describe", "wait"])
def test_falling_back_to_the_admin_client_is_said_in_one_line(lab, group_at, command):
    group, _ = group_at(2, [2])
    not_honoured = "--kafka.property=enable.sasl.oauthbearer.unsecure.jwt=true"

    ended = call(command, group, "--kafka.server", lab.bootstrap, not_honoured)

    (line,) = (line for line in ended.stderr.splitlines() if "through the AdminClient" in line)
    assert "cannot honour the property enable.sasl.oauthbearer.unsecure.jwt" in line
    assert (ended.returncode, "Total lag: 0" in ended.stdout) == (0, True)
