"""The cause is right in 90% of simulated incidents, and wrong in at most 1%. CONTRIBUTING.md has the full run."""

import os
from collections import Counter

import pytest

from tests.simulation.incidents import KINDS, confusion

FIRST_SEED = 10_000  # The rules were tuned on seeds below 1,000.
COUNT = int(os.environ.get("INCIDENTS") or 140)


def outcome(kind, verdict):
    if verdict == ("none" if kind == "healthy" else kind):
        return "right"
    return verdict if kind != "healthy" and verdict in ("unclear", "none") else "wrong"


def table(found):
    lines = ["| True cause | Right | `unclear` | No cause | Wrong |", "| --- | --- | --- | --- | --- |"]
    for kind in KINDS:
        verdicts = {verdict: count for (true, verdict), count in found.items() if true == kind}
        counts = [
            sum(n for v, n in verdicts.items() if outcome(kind, v) == each)
            for each in ("right", "unclear", "none")
        ]
        wrong = ", ".join(f"{n} `{v}`" for v, n in verdicts.items() if outcome(kind, v) == "wrong")
        lines.append(f"| `{kind}` | {' | '.join(map(str, counts))} | {wrong or 0} |")
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.timeout(600 + COUNT)
def test_causes_are_right_or_unclear():
    found = confusion(range(FIRST_SEED, FIRST_SEED + COUNT))
    print(table(found))

    outcomes = Counter(outcome(*pair) for pair in found.elements())
    assert outcomes["right"] >= 0.9 * COUNT
    assert outcomes["wrong"] <= 0.01 * COUNT
    assert {verdict for kind, verdict in found if kind == "healthy"} == {"none"}
