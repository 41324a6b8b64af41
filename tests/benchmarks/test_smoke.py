"""The benchmark on a tiny fleet. Only its checks of correctness are asserted, never a time."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.exposition import Exposition, disagreement
from benchmarks.options import parse
from benchmarks.programs import Program
from benchmarks.report import Report, ratio

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads Linux's accounting")

TINY = {
    "brokers": 1,
    "topics": 4,
    "partitions": 3,
    "groups": 10,
    "runs": 1,
    "kafka-timeout": 60,
    "memory-window": 1,
    "live-groups": 3,
    "round-trip-ms": 10,
    "large-groups": 30,
    "state-window": 1,
    "many-groups": 50,
    "mirrored-partitions": 20,
    "soak-polls": 10,
    "stalled-readers": 2,
    "idle-connections": 20,
    "crowd-seconds": 1,
}


@pytest.mark.timeout(1200)
@pytest.mark.cluster
@pytest.mark.long
def test_every_scenario_passes_its_checks(tmp_path):
    saved = tmp_path / "results.json"
    flags = [f"--{name}={value}" for name, value in TINY.items()]
    run = subprocess.run(
        [sys.executable, "-m", "benchmarks", f"--json={saved}", *flags],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )

    assert run.returncode == 0, run.stdout + run.stderr
    results = json.loads(saved.read_text())
    assert set(results["checks"].values()) == {None}
    assert {name.split(":")[0] for name in results["checks"]} == set(parse([]).scenarios)
    assert all(f"### {title}\n" in run.stdout for title in results["tables"])
    by_partition, by_topic = results["tables"]["Series, memory and requests"][-2:]
    assert by_partition["Group-partitions"] == 60
    assert by_partition["Series"] > by_topic["Series"] + 2 * 60
    assert by_partition["Broker requests a poll"] > 0
    assert by_partition["New connections a poll"] == 0


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        ('kafka_consumergroup_lag{consumergroup="g",partition="1",topic="t"} 0\n', None),
        ('kafka_consumergroup_lag{consumergroup="g",partition="1",topic="t"} 1\n', "is 1, not 0"),
        ('kafka_consumergroup_lag_sum{consumergroup="g",topic="t"} 5\n', "is None, not 0"),
    ],
)
def test_a_wrong_or_missing_lag_is_found(second, fault):
    text = 'kafka_consumergroup_lag{consumergroup="g",partition="0",topic="t"} 5\n' + second
    reported = Exposition(gzip.compress(text.encode())).lags(*Program.lag_series)

    found = disagreement(reported, {("g", "t", 0): 5, ("g", "t", 1): 0})

    assert found == (fault and f"1 of 2 differ: ('g', 't', 1) {fault}")


def test_a_later_pass_does_not_hide_a_failed_check():
    report = Report()
    for fault in None, "wrong", None:
        report.check("lag", fault)
    assert report.faults == {"lag": "wrong"}


def test_a_target_is_not_met_by_noise():
    report = Report()
    for ours, theirs in (1, 2), (3, 2), (-0.01, 2), (1, 0):
        report.target("CPU", ratio(ours, theirs), at_most=1)
    assert [row["Result"] for row in report.targets] == ["met", "missed", *["too small to tell"] * 2]


@pytest.mark.parametrize("argument", ["fastest", "--runs=0", "--kminion=missing", "--json=missing/out.json"])
def test_bad_arguments_are_refused_before_kafka_starts(argument, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse([argument])
    assert argument.split("=")[0] in capsys.readouterr().err.splitlines()[-1]
