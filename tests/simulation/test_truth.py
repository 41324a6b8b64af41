"""No age outside its bounds, no wait that passes early, and no wrong word on who is stuck.

CONTRIBUTING.md has the command for a long run.
"""

import os
from collections import Counter

import pytest

from tests.simulation.episode import STEPS, Episode

FIRST_SEED = int(os.environ.get("SIMULATION_SEED") or 0)
EPISODES = int(os.environ.get("SIMULATION_STEPS") or 5000) // STEPS


@pytest.mark.slow
def test_the_exporter_never_contradicts_the_truth(record_property):
    tally = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + EPISODES):
        try:
            Episode(seed, tally).run()
        except Exception as failure:
            failure.add_note(f"SIMULATION_SEED={seed}")
            raise
    record_property("summary", f"{EPISODES * STEPS:,} simulated steps; checked {dict(tally)}")
    assert all(
        tally[kind] for kind in ("ages", "ages with an upper bound", "waits passed", "stuck", "healthy")
    )
