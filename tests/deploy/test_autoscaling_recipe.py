"""The recording rules of docs/autoscaling.md through a peak. test_kubernetes.py admits the HPA."""

from itertools import accumulate
from typing import NamedTuple

import pytest
import yaml

from tests.deploy.recipes import autoscaling
from tests.support.prometheus import promtool

pytestmark = pytest.mark.tool
MINUTES = 10


class Phase(NamedTuple):
    """Ten minutes of a group whose members each take 10 a second. The status is None if nothing is exported."""

    status: str | None
    members: int
    output: int
    needed: int | None
    wanted: int | None


PHASES = [
    Phase("steady", 2, 15, needed=None, wanted=None),  # Nothing says yet what a member can take.
    Phase("falling_behind", 2, 20, needed=5, wanted=5),
    Phase("falling_behind", 7, 70, needed=None, wanted=None),  # Just after the rebalance.
    Phase("catching_up", 7, 70, needed=5, wanted=5),
    Phase("steady", 7, 45, needed=None, wanted=5),  # Keeping up is no reason to shrink.
    Phase("stalled", 7, 0, needed=None, wanted=None),
    Phase(None, 7, 45, needed=None, wanted=None),
    Phase("caught_up", 7, 15, needed=None, wanted=2),
]


def series(name, values, labels=""):
    text = " ".join("stale" if value is None else str(value) for value in values)
    return {"series": f'kafka_consumergroup_{name}{{consumergroup="billing"{labels}}}', "values": text}


def inputs():
    minutes = [phase for phase in PHASES for _ in range(MINUTES)]
    commits = accumulate(60 * phase.output for phase in minutes)
    exported = [commit if phase.status else None for commit, phase in zip(commits, minutes, strict=True)]
    yield series("current_offset_sum", exported, ',topic="orders"')
    yield series("members", [phase.members if phase.status else None for phase in minutes])
    yield series("members_needed", [phase.needed for phase in minutes])
    for status in {phase.status for phase in PHASES} - {None}:
        values = [1 if phase.status == status else None for phase in minutes]
        yield series("status", values, f',topic="orders",status="{status}"')


def test_the_members_wanted_follow_the_traffic_and_are_absent_in_doubt(tmp_path):
    checks = [
        {
            "expr": "sum(consumergroup:members_wanted)",
            "eval_time": f"{MINUTES * number - 1}m",
            "exp_samples": [] if phase.wanted is None else [{"labels": "{}", "value": phase.wanted}],
        }
        for number, phase in enumerate(PHASES, 1)
    ]
    story = {"interval": "1m", "input_series": list(inputs()), "promql_expr_test": checks}
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(autoscaling("groups")))
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": [story]}))

    result = promtool("test", "rules", tmp_path / "test.yml")

    assert result.returncode == 0, result.stdout
