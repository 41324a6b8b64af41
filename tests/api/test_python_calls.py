import asyncio
import inspect
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import lagexporter
from lagexporter.lab.ports import free_port
from tests.support.kafka import commit, create_topic, produce, unique
from tests.support.waiting import until


def workers():
    children = psutil.Process().children()
    return [c for c in children if c.status() != psutil.STATUS_ZOMBIE and "lagexporter.worker" in c.cmdline()]


def test_the_signatures_are_the_released_ones():
    connection = ["properties", "settings"]
    targets = ["topic", "partition", "offset", "at", "exact", "max_lag", "max_lag_seconds", "ready", "hold"]

    assert list(inspect.signature(lagexporter.describe).parameters) == [
        "group",
        "bootstrap_servers",
        *connection,
    ]
    assert list(inspect.signature(lagexporter.wait).parameters) == [
        "group", "bootstrap_servers", "timeout", *targets, *connection,
    ]  # fmt: skip
    assert all(hasattr(lagexporter, name) for name in lagexporter.__all__)


def test_describe_gives_rows_and_ages(lab):
    name, topic = unique(), create_topic(lab, partitions=2)
    produce(lab, topic, timestamps=[time.time() - 7200] * 5)
    commit(lab, name, topic, [2, None])

    group = lagexporter.describe(name, bootstrap_servers=lab.bootstrap)

    assert (group.total_lag, group.members, group.type) == (3, 0, "simple")
    assert group.lag_seconds == pytest.approx(7200, rel=0.05)
    assert group.partitions == (
        lagexporter.Partition(topic, 0, 2, 0, 5, 3, 3, None),
        lagexporter.Partition(topic, 1, None, 0, 0, None, 0, None),
    )
    assert "Total lag: 3" in str(group)
    assert workers() == []


def test_a_timeout_raises_with_the_table(lab, group_at):
    group, topic = group_at(1, [500])

    with pytest.raises(TimeoutError, match=f"{topic}:0 is 499 behind") as raised:
        lagexporter.wait(group, bootstrap_servers=lab.bootstrap, timeout=0.2)

    error = raised.value
    assert isinstance(error, lagexporter.WaitTimeoutError)
    assert (error.result, error.group.total_lag) == ("not_reached", 499)
    assert "CURRENT-OFFSET" in error.table
    assert error.table in str(error)


def test_each_other_failure_has_its_exception(lab):
    with pytest.raises(lagexporter.NoSuchGroupError):
        lagexporter.describe(unique(), bootstrap_servers=lab.bootstrap)
    with pytest.raises(lagexporter.CannotTellError):
        lagexporter.describe(
            "g", bootstrap_servers=f"127.0.0.1:{free_port()}", settings={"kafka": {"timeout": 1}}
        )
    with pytest.raises(lagexporter.UsageError, match="bootstrap_servers is required"):
        lagexporter.describe("g")
    with pytest.raises(lagexporter.UsageError, match="offset"):
        lagexporter.wait("g", bootstrap_servers=lab.bootstrap, offset=-1)
    with pytest.raises(lagexporter.UsageError, match="group"):
        lagexporter.describe("\udc80", bootstrap_servers=lab.bootstrap)


def test_from_a_script_without_a_main_guard_which_never_loads_the_client(lab, group_at, tmp_path):
    group, _ = group_at(3, [3])
    script = tmp_path / "deploy.py"
    script.write_text(
        "import pathlib, sys, lagexporter\n"
        "sys.path.append(pathlib.Path.cwd())\n"
        "print('once')\n"
        f"print(lagexporter.wait({group!r}, bootstrap_servers={lab.bootstrap!r}).total_lag)\n"
        "print('confluent_kafka' in sys.modules)\n"
    )

    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)

    assert (ended.stdout.split(), ended.stderr) == (["once", "0", "False"], "")


def test_from_inside_a_running_event_loop(lab, group_at):
    group, topic = group_at(3, [3])

    async def main():
        return lagexporter.wait(group, bootstrap_servers=[lab.bootstrap], at=[(topic, 0, 3)], exact=True)

    assert asyncio.run(main()).status == "caught_up"


def test_a_crash_of_the_client_does_not_reach_the_caller(lab, group_at):
    group, topic = group_at(0, [3])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(lagexporter.wait, group, bootstrap_servers=lab.bootstrap, timeout=120)
        for _ in range(3):
            (worker,) = until(workers)
            worker.send_signal(signal.SIGSEGV)
            until(lambda worker=worker: not worker.is_running())
        commit(lab, group, topic, 3)

        assert waiting.result().total_lag == 0


@pytest.mark.parametrize(
    "wrong", [{"timeout": None}, {"at": ("a", 0, 5)}, {"at": [5]}, {"offset": 0.5}], ids=str
)
def test_an_argument_of_the_wrong_type_is_a_usage_error(lab, wrong):
    with pytest.raises(lagexporter.UsageError, match=f"^{next(iter(wrong))} must"):
        lagexporter.wait("g", bootstrap_servers=lab.bootstrap, **wrong)
