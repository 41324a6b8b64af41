"""A wait believes no read that stood still, and does not wait for ever on one that is stuck."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import lagexporter
from lagexporter.service import freshness, monitor
from lagexporter.service.oneshot import connect
from lagexporter.settings.load import settings_from
from lagexporter.waiting.reached import Result
from lagexporter.waiting.targets import Target


@pytest.fixture
def pause(monkeypatch):
    """`pause(60)` is what the clock shows after the process was stopped for a minute."""
    real, pauses = freshness.now, []
    monkeypatch.setattr(freshness, "now", lambda: real() + sum(pauses))
    return pauses.append


def test_a_read_with_a_pause_in_it_is_not_believed(lab, group_at, pause, monkeypatch):
    group, _ = group_at(3, [3])
    judge = monitor.judge
    monkeypatch.setattr(monitor, "judge", lambda *read: pause(60) or judge(*read))

    with pytest.raises(lagexporter.WaitTimeoutError, match=r"stood still|stuck") as raised:
        lagexporter.wait(group, bootstrap_servers=lab.bootstrap, max_lag=0, timeout=0)

    assert raised.value.result == "unknown"


def test_a_pause_starts_a_hold_again_but_a_slow_read_does_not(lab, group_at, pause, monkeypatch):
    group, _ = group_at(3, [3])
    verdicts = []

    def slowly(step):
        return lambda *args: pause(20) or step(*args)

    def on_verdict(verdict):
        verdicts.append(verdict)
        if len(verdicts) == 1:
            pause(60)

    # 20 s before the worker is heard, and 20 s after. Together they would be too long.
    monkeypatch.setattr(monitor, "measure", slowly(monitor.measure))
    with connect(settings_from({"kafka.server": lab.bootstrap})) as client:
        monkeypatch.setattr(client.cluster, "session", slowly(client.cluster.session))
        ending = client.wait(Target(group=group, offset=3, hold=0.1, timeout=80), on_verdict)

    assert [verdict.holding for verdict in verdicts[:3]] == [True, False, True]
    assert ending.verdict.result is Result.REACHED


@pytest.mark.parametrize("in_a_loop", [False, True], ids=["command", "probe"])
def test_a_first_read_that_is_stuck_ends_as_unknown(lab, tmp_path, pause, in_a_loop):
    properties, pipe = tmp_path / "client.properties", tmp_path / "pipe"
    properties.write_text("client.id=blocked\n")
    settings = settings_from({"kafka.server": lab.bootstrap, "kafka.config-file": properties})
    target = Target(group="billing", timeout=0.1)

    with ThreadPoolExecutor() as pool, connect(settings) as client:
        os.mkfifo(pipe)
        pipe.replace(properties)  # Each read opens it, and then blocks, as on a hung network disk.
        waiting = pool.submit(
            lambda: asyncio.run(client.wait_async(target)) if in_a_loop else client.wait(target)
        )
        with properties.open("w"):
            pause(60)
            verdict = waiting.result(20).verdict

    assert verdict.result is Result.UNKNOWN
    assert "the read is stuck" in verdict.unreadable[0]
