import subprocess
import sys

import psutil
import pytest

from lagexporter.lab import Lab, LabError
from tests.support.exporter import alive, environment
from tests.support.waiting import until

FROZEN_LAB = """
import sys
from lagexporter.lab import Lab
with Lab() as lab:
    lab.nodes[0].freeze()
    print("frozen", flush=True)
    sys.stdin.read()
"""


def test_a_node_listens_on_its_loopback_listeners_and_nowhere_else(lab):
    node = lab.nodes[0]
    sockets = psutil.Process(node.pid).net_connections("inet")
    listening = {f"{each.laddr.ip}:{each.laddr.port}" for each in sockets if not each.raddr}
    assert listening == set(node.addresses.values())
    assert all(address.startswith("127.0.0.1:") for address in listening)


@pytest.mark.cluster
def test_nothing_is_left_when_the_owner_of_a_frozen_node_is_killed(tmp_path):
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", FROZEN_LAB]
    with subprocess.Popen(command, env=environment({"TMPDIR": tmp_path}), stdin=pipe, stdout=pipe) as owner:
        assert owner.stdout.readline() == b"frozen\n"
        children = psutil.Process(owner.pid).children(recursive=True)
        until(lambda: psutil.STATUS_STOPPED in {child.status() for child in children})
        assert list(tmp_path.iterdir())
        owner.kill()
    until(lambda: not any(map(alive, children)) and not list(tmp_path.iterdir()))


@pytest.mark.cluster
def test_a_node_that_cannot_start_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = set(psutil.Process().children())
    with (
        pytest.raises(LabError, match=r"^[^\n]*num\.partitions[^\n]*$"),
        Lab(properties={"num.partitions": "x"}),
    ):
        pass
    assert set(psutil.Process().children()) <= before
    assert not list(tmp_path.iterdir())
