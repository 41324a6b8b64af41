"""Faults in a seeded order on three brokers, under live traffic, with every poll held against the truth.

Each kind comes once on each path of the group calls. CONTRIBUTING.md has the command for a long run.
The seed fixes the faults and the data, but not Kafka's timing.
"""

import os
import time
from random import Random

import pytest

from lagexporter.lab import Lab
from tests.faults import health
from tests.faults.judge import is_whole
from tests.faults.kinds import Faults
from tests.faults.truth import Truth
from tests.faults.watcher import Watcher
from tests.faults.world import World

COUNT = int(os.environ.get("FAULTS") or len(Faults.KINDS))
SEED = int(os.environ.get("FAULT_SEED") or 1)
QUICK_FAILOVER = {
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 400,
    "replica.fetch.backoff.ms": 200,
    "auto.leader.rebalance.enable": "false",
}


def schedule(random):
    """Shuffled rounds of all the kinds."""
    kinds = []
    while len(kinds) < COUNT:
        kinds += random.sample(Faults.KINDS, len(Faults.KINDS))
    return kinds[:COUNT]


def assert_whole_within_two_polls(world, watcher):
    for _ in range(3):
        placement = world.wait_until_recovered()
        watcher.recovered()
        scrapes = watcher.after(2)
        if is_whole(scrapes[-1]):
            return
        if health.in_sync(world.lab) == placement:  # or else an overloaded broker lost its place again
            break
    own = [line for line in scrapes[-1].text.splitlines() if line.startswith("lagexporter_")]
    pytest.fail("\n".join(["not whole two polls after the cluster recovered", *own]))


def workers_lost(daemon):
    return daemon.scrape().value("lagexporter_worker_restarts_total")


@pytest.mark.parametrize("path", ["direct", "admin-client"])
@pytest.mark.timeout(600 + 120 * COUNT)
@pytest.mark.cluster
def test_no_fault_makes_the_exporter_lie_or_stay_blind(exporter, record_property, path):
    random, truth, began = Random(SEED), Truth(), time.monotonic()
    with Lab(3, properties=QUICK_FAILOVER) as lab, World(lab, truth, random) as world:
        flags = "--kafka.timeout=3s", "--status.window=10s", f"--kafka.group-calls={path}"
        daemon = exporter("--kafka.server", lab.bootstrap, *flags)
        lost_to_kafka = 0
        with Watcher(daemon, truth, began) as watcher:
            world.populate()
            assert_whole_within_two_polls(world, watcher)
            faults = Faults(world, daemon, watcher, random)
            for number, kind in enumerate(schedule(random), 1):
                print(f"{time.monotonic() - began:5.0f} s  seed {SEED}, fault {number}: {kind}", flush=True)
                lost_before = workers_lost(daemon)
                getattr(faults, kind)()
                assert_whole_within_two_polls(world, watcher)
                if not kind.endswith("_worker"):
                    lost_to_kafka += workers_lost(daemon) - lost_before
            world.wait_for_traffic()

    partial = sum(not is_whole(scrape) for scrape in watcher.polls.values())
    restarts = workers_lost(daemon)
    record_property(
        "summary",
        f"{path}: {COUNT} faults in {time.monotonic() - began:.0f} s; {watcher.scrapes} scrapes, the slowest in "
        f"{watcher.slowest:.3f} s; {len(watcher.polls)} polls judged, {partial} of them not whole; "
        f"{watcher.judge.excused} excused after {len(watcher.judge.thaws)} thaws; {restarts:.0f} workers lost, "
        f"{lost_to_kafka:.0f} of them to faults of Kafka; {truth.duplicates} records written twice",
    )
    assert path == "admin-client" or lost_to_kafka == 0
    if len(Faults.KINDS) <= COUNT:  # the faults were felt
        assert partial
        assert restarts >= 2
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log()
