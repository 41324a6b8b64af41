"""`wait_async`, durations, and what a failed wait looks like under pytest."""

import asyncio
import inspect
import subprocess
import sys
import threading
from datetime import timedelta

import psutil
import pytest

import lagexporter
from tests.api.test_python_calls import workers
from tests.support.kafka import commit
from tests.support.waiting import until


async def once(condition):
    """Ends only if the loop is free."""
    async with asyncio.timeout(90):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def reading():
    return [worker for worker in workers() if worker.net_connections("tcp")]


def test_it_takes_what_wait_takes():
    assert inspect.signature(lagexporter.wait_async) == inspect.signature(lagexporter.wait)
    assert "wait_async" in lagexporter.__all__


def test_two_wait_side_by_side_and_one_times_out(lab, group_at):
    (soon, topic), (never, _) = group_at(0, [3]), group_at(1, [500])
    servers = {"bootstrap_servers": lab.bootstrap}

    async def main():
        times = {"timeout": timedelta(minutes=2), "hold": timedelta(milliseconds=200)}
        reaching = asyncio.create_task(lagexporter.wait_async(soon, **times, **servers))
        with pytest.raises(lagexporter.WaitTimeoutError, match=r"in 0\.25s: .* is 499 behind"):
            await lagexporter.wait_async(never, timeout=timedelta(milliseconds=250), **servers)
        assert not reaching.done()
        commit(lab, soon, topic, 3)
        return await reaching

    assert asyncio.run(main()).total_lag == 0
    assert workers() == []


@pytest.mark.parametrize("moment", [workers, reading], ids=["starting", "reading"])
def test_cancelling_ends_the_worker_and_every_thread(lab, group_at, moment):
    group, _ = group_at(0, [3])

    async def main():
        waiting = asyncio.create_task(
            lagexporter.wait_async(group, bootstrap_servers=lab.bootstrap, timeout=1e9)
        )
        await once(moment)
        (worker,) = workers()
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        assert not psutil.pid_exists(worker.pid)

    before = set(threading.enumerate())
    asyncio.run(main())

    until(lambda: set(threading.enumerate()) <= before, timeout=30)
    assert workers() == []


def test_a_warning_points_at_the_caller(lab, group_at):
    group, _ = group_at(3, [3])
    options = {"bootstrap_servers": lab.bootstrap, "settings": {"topic.workers": 5}}

    async def main():
        await lagexporter.wait_async(group, **options)

    with pytest.warns(UserWarning, match="is ignored") as told:  # noqa: PT031
        lagexporter.wait(group, max_lag_seconds=timedelta(seconds=1), **options)
        asyncio.run(main())

    assert [warning.filename for warning in told] == [__file__] * 2


def test_pytest_shows_the_callers_line_and_the_table(lab, group_at, tmp_path):
    group, _ = group_at(1, [500])
    arguments = f"{group!r}, bootstrap_servers={lab.bootstrap!r}, timeout=0"
    (tmp_path / "test_user.py").write_text(
        "import asyncio, lagexporter\n"
        f"def test_blocking():\n    lagexporter.wait({arguments})\n"
        f"async def main():\n    await lagexporter.wait_async({arguments})\n"
        "def test_async():\n    asyncio.run(main())\n"
        "def test_wrong():\n    lagexporter.wait(['a', 'b'])\n"
    )

    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "test_user.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout

    for line in (
        f"lagexporter.wait({arguments})",
        f"await lagexporter.wait_async({arguments})",
        "lagexporter.wait(['a', 'b'])",
    ):
        assert f">       {line}" in output
    assert (
        len([line for line in output.splitlines() if line.startswith("E ") and "CURRENT-OFFSET" in line]) == 2
    )
    assert "api.py" not in output
    assert "contextlib" not in output
