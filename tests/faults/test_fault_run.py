"""Faults in a seeded order on three brokers, under live traffic, with every poll held against the truth.

Each kind comes once on each path of the group calls. CONTRIBUTING.md has the command for a long run.
The seed fixes the faults and the data, but not Kafka's timing.
"""

import contextlib
import itertools
import os
import time
from random import Random

import pytest

from lagexporter.lab import Lab, clients
from tests.faults import health, sharing
from tests.faults.judge import is_whole
from tests.faults.kinds import Faults, write_token
from tests.faults.truth import Truth
from tests.faults.watcher import Watcher
from tests.faults.world import World
from tests.support.secure import SECURITY, token_file

COUNT = int(os.environ.get("FAULTS") or 0)
SECONDS = int(os.environ.get("FAULT_SECONDS") or 0)
SEED = int(os.environ.get("FAULT_SEED") or 1)
QUICK_FAILOVER = {
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 400,
    "replica.fetch.backoff.ms": 200,
    "auto.leader.rebalance.enable": "false",
}
TOKEN_LOGIN = {
    "listener.name.token.sasl.enabled.mechanisms": "OAUTHBEARER",
    "listener.name.token.oauthbearer.sasl.jaas.config": (
        f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker;"
    ),
}
SHARE_STATE = {"share.coordinator.state.topic.num.partitions": sharing.STATE_PARTITIONS}
PATH_IN_USE = "lagexporter_group_calls_info"


def schedule(kinds, began):
    """Shuffled rounds of all the kinds: one, unless a count or a time is given."""
    random = Random(SEED)
    endless = (kind for _ in itertools.count() for kind in random.sample(kinds, len(kinds)))
    if SECONDS:
        return itertools.takewhile(lambda _: time.monotonic() < began + SECONDS, endless)
    return itertools.islice(endless, COUNT or len(kinds))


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


def assert_stops_cleanly(daemon):
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log()


def workers_lost(daemon):
    return daemon.scrape().value("lagexporter_worker_restarts_total")


@pytest.mark.parametrize("path", ["auto", "admin-client"])
@pytest.mark.timeout(600 + (SECONDS or 120 * (COUNT or len(Faults.KINDS))))
@pytest.mark.cluster
def test_no_fault_makes_the_exporter_lie_or_stay_blind(exporter, record_property, tmp_path, path):
    random, truth, began = Random(SEED), Truth(), time.monotonic()
    shares = path == "auto" and clients.HAS_SHARE_CONSUMER
    kinds = Faults.KINDS + (Faults.SHARE_KINDS if shares else ())
    token = write_token(tmp_path / "token")
    lab = Lab(3, listeners={"TOKEN": "SASL_PLAINTEXT"}, properties=QUICK_FAILOVER | TOKEN_LOGIN | SHARE_STATE)
    flags = [f"--kafka.server={lab.address('TOKEN')}", *token_file(token), f"--kafka.group-calls={path}"]

    @contextlib.contextmanager
    def start_patient():
        patient = exporter(*flags, "--kafka.timeout=60s")
        with Watcher(patient, truth, began) as its_watcher:
            yield patient, its_watcher
        assert_stops_cleanly(patient)

    with lab, World(lab, truth, random, shares=shares) as world:
        daemon = exporter(*flags, "--kafka.timeout=3s", "--status.window=10s")
        done, lost_to_kafka = [], 0
        with Watcher(daemon, truth, began) as watcher:
            world.populate()
            assert_whole_within_two_polls(world, watcher)
            faults = Faults(world, daemon, watcher, random, token, start_patient)
            for kind in schedule(kinds, began):
                done.append(kind)
                print(
                    f"{time.monotonic() - began:5.0f} s  seed {SEED}, fault {len(done)}: {kind}", flush=True
                )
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
        f"{path}, seed {SEED}: {len(done)} faults in {time.monotonic() - began:.0f} s; {watcher.scrapes} scrapes, "
        f"the slowest in {watcher.slowest:.3f} s; {len(watcher.polls)} polls judged, {partial} of them not whole; "
        f"{watcher.judge.excused} excused after {len(watcher.judge.thaws)} thaws; {restarts:.0f} workers lost, "
        f"{lost_to_kafka:.0f} of them to faults of Kafka; {truth.duplicates} records written twice",
    )
    if path == "auto":
        assert lost_to_kafka == 0
        assert not any(each.find(PATH_IN_USE, path="admin-client") for each in watcher.polls.values())
    if set(done) == set(kinds):  # the faults were felt
        assert partial
        assert restarts >= 3
    assert_stops_cleanly(daemon)
