"""Faults in a seeded order on three brokers, under live traffic, with every poll held against the truth.

Each kind comes once, while a daemon on each path of the group calls looks on.
CONTRIBUTING.md has the command for a long run.
The seed fixes the faults and the data, but not Kafka's timing.
"""

import contextlib
import itertools
import os
import time
from collections import Counter
from random import Random

import pytest

from lagexporter.lab import Lab, clients
from tests.faults import health, sharing
from tests.faults.judge import is_whole
from tests.faults.kinds import Faults, write_token
from tests.faults.truth import Truth
from tests.faults.watcher import Watcher, on_each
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


def assert_whole_within_two_polls(world, watchers):
    def second_poll(watcher):
        watcher.recovered()
        return watcher.after(2)[-1]

    for _ in range(3):
        placement = world.wait_until_recovered()
        partial = [scrape for scrape in on_each(watchers, second_poll) if not is_whole(scrape)]
        if not partial:
            return
        if health.in_sync(world.lab) == placement:  # or else an overloaded broker lost its place again
            break
    own = [line for line in partial[0].text.splitlines() if line.startswith("lagexporter_")]
    pytest.fail("\n".join(["not whole two polls after the cluster recovered", *own]))


def assert_stops_cleanly(daemon):
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log()


def workers_lost(daemon):
    return daemon.scrape().value("lagexporter_worker_restarts_total")


def partial_polls(watcher):
    return sum(not is_whole(scrape) for scrape in watcher.polls.values())


def in_words(watcher, lost_to_kafka):
    return (
        f"{watcher.scrapes} scrapes, the slowest in {watcher.slowest:.3f} s; "
        f"{len(watcher.polls)} polls judged, {partial_polls(watcher)} of them not whole; "
        f"{watcher.judge.excused} excused after {len(watcher.judge.thaws)} thaws; "
        f"{workers_lost(watcher.daemon):.0f} workers lost, {lost_to_kafka:.0f} of them to faults of Kafka"
    )


@pytest.mark.timeout(600 + (SECONDS or 120 * (COUNT or len(Faults.KINDS))))
@pytest.mark.cluster
@pytest.mark.long
def test_no_fault_makes_the_exporter_lie_or_stay_blind(exporter, record_property, tmp_path):
    random, truth, began = Random(SEED), Truth(), time.monotonic()
    shares = clients.HAS_SHARE_CONSUMER
    kinds = Faults.KINDS + (Faults.SHARE_KINDS if shares else ())
    token = write_token(tmp_path / "token")
    lab = Lab(3, listeners={"TOKEN": "SASL_PLAINTEXT"}, properties=QUICK_FAILOVER | TOKEN_LOGIN | SHARE_STATE)
    login = f"--kafka.server={lab.address('TOKEN')}", *token_file(token)

    @contextlib.contextmanager
    def start_patient():
        patient = exporter(*login, "--kafka.timeout=60s")
        with Watcher(patient, truth, began) as its_watcher:
            yield patient, its_watcher
        assert_stops_cleanly(patient)

    def watching(*flags, left_out=()):
        daemon = exporter(*login, "--kafka.timeout=3s", "--status.window=10s", *flags)
        return Watcher(daemon, truth, began, left_out)

    done, lost_to_kafka = [], Counter()
    no_shares = f"--group.exclude={'|'.join(sharing.GROUPS)}"  # The AdminClient cannot read them.
    with (
        lab,
        World(lab, truth, random, shares=shares) as world,
        watching() as auto,
        watching("--kafka.group-calls=admin-client", no_shares, left_out=sharing.GROUPS) as admin_client,
    ):
        watchers = auto, admin_client
        world.populate()
        assert_whole_within_two_polls(world, watchers)
        faults = Faults(world, watchers, random, token, start_patient)
        for kind in schedule(kinds, began):
            done.append(kind)
            print(f"{time.monotonic() - began:5.0f} s  seed {SEED}, fault {len(done)}: {kind}", flush=True)
            lost_before = {watcher: workers_lost(watcher.daemon) for watcher in watchers}
            getattr(faults, kind)()
            assert_whole_within_two_polls(world, watchers)
            if not kind.endswith("_worker"):
                for watcher in watchers:
                    lost_to_kafka[watcher] += workers_lost(watcher.daemon) - lost_before[watcher]
        world.wait_for_traffic()

    run = f"seed {SEED}: {len(done)} faults in {time.monotonic() - began:.0f} s"
    record_property("summary", f"{run}; {truth.duplicates} records written twice")
    for path, watcher in ("auto", auto), ("admin-client", admin_client):
        record_property("summary", f"{path}: {in_words(watcher, lost_to_kafka[watcher])}")
    assert lost_to_kafka[auto] == 0
    assert not any(each.find(PATH_IN_USE, path="admin-client") for each in auto.polls.values())
    for watcher in watchers:
        if set(done) == set(kinds):  # the faults were felt
            assert partial_polls(watcher)
            assert workers_lost(watcher.daemon) >= 3
        assert_stops_cleanly(watcher.daemon)
