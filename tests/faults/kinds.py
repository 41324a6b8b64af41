"""The faults. Each does its harm, lets the exporters poll through it, and undoes what Kafka cannot."""

import contextlib
import time
from functools import partial

import psutil

from tests.faults import health, sharing
from tests.faults.judge import is_whole
from tests.faults.watcher import on_each
from tests.faults.workers import connections, kill_as_coordinator_moves, stopped_in_mid_poll, suspended
from tests.faults.world import RESTING_GROUPS
from tests.support.exporter import alive
from tests.support.pki import replace
from tests.support.secure import jwt
from tests.support.waiting import until


def write_token(path):
    return replace(path, jwt(lifetime=24 * 3600))


class Faults:
    KINDS = (
        "kill_broker",
        "freeze_broker",
        "rolling_restart",
        "leader_election",
        "replace_cluster",
        "churn_topic",
        "churn_group",
        "kill_worker",
        "freeze_worker",
        "renew_token",
        "move_coordinator_and_kill_worker",
    )
    SHARE_KINDS = ("lose_share_coordinator",)

    def __init__(self, world, watchers, random, token_file, start_patient):
        """`start_patient` gives a further daemon and its watcher, for the length of a `with` block."""
        self._token_file, self._start_patient = token_file, start_patient
        self._world, self._lab = world, world.lab
        self._watchers, self._random = watchers, random
        self._daemons = [watcher.daemon for watcher in watchers]

    def kill_broker(self):
        node = self._random.choice(self._lab.nodes)
        node.kill()
        self._after_polls(self._random.randint(1, 2))
        self._lab.start()

    def freeze_broker(self):
        node = self._random.choice(self._lab.nodes)
        with self._frozen(node):
            self._after_polls(self._random.randint(1, 3))

    def rolling_restart(self):
        """Ends, as a real one does, with the leaders going back to their preferred brokers."""
        for node in self._random.sample(self._lab.nodes, len(self._lab.nodes)):
            node.stop()
            self._lab.start()
            health.in_sync(self._lab)
        health.elect_preferred_leaders(self._lab)

    def leader_election(self):
        if not health.misplaced(self._lab):  # there would be nothing to elect
            node = self._random.choice(self._lab.nodes)
            with self._frozen(node):
                health.wait_until_fenced(self._lab, node)
        health.elect_preferred_leaders(self._lab)

    def replace_cluster(self):
        self._world.replace_cluster()

    def churn_topic(self):
        """Twice under one name, with other partitions and offsets."""
        for _ in range(2):
            self._world.add_topic("passing", self._random.randint(1, 4), copies=3)
            self._world.add_commits(self._random.choice(RESTING_GROUPS), "passing")
            self._after_polls(2)
            self._world.delete_topic("passing")
            self._after_polls(2)

    def churn_group(self):
        groups = [f"passing-{number}" for number in self._random.sample(range(1000), 3)]
        for group in groups:
            self._world.add_commits(group, "replicated")
        self._after_polls(2)
        for group in groups:
            self._world.delete_group(group)

    def kill_worker(self):
        """Sometimes its successor too, which ends that poll."""
        twice = self._random.random() < 0.5

        def kill(watcher):
            before = set(watcher.daemon.children())
            stopped_in_mid_poll(watcher.daemon).kill()
            if twice:
                for successor in until(lambda: set(watcher.daemon.children()) - before, every=0.005):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        successor.kill()
                watcher.after(1)  # the loss is the fault's, and no lateness in recovering

        on_each(self._watchers, kill)

    def freeze_worker(self):
        workers = [stopped_in_mid_poll(daemon) for daemon in self._daemons]
        until(lambda: not any(map(alive, workers)))  # nobody thaws them: each daemon has to notice

    def renew_token(self):
        with_the_old = set().union(*(until(partial(connections, daemon)) for daemon in self._daemons))
        write_token(self._token_file)
        until(lambda: not any(connections(daemon) & with_the_old for daemon in self._daemons))

    def move_coordinator_and_kill_worker(self):
        group = self._random.choice(RESTING_GROUPS)
        self._world.advance_commits(group, "replicated")
        self._after_polls(2)
        kill_as_coordinator_moves(self._daemons, self._lab, group)
        self._after_polls(1)
        self._lab.start()

    def lose_share_coordinator(self):
        """And with it the worker and its token.

        After many seconds Kafka answers as if the group had never started on those partitions. Only a daemon
        with a long timeout hears that, and only what it saw before can tell it better.
        """
        node = self._lab.nodes[sharing.LONE_COORDINATOR - 1]
        with self._start_patient() as (patient, watcher):
            until(lambda: is_whole(watcher.after(1)[-1]))
            with suspended(patient):  # So that one slow poll meets all three.
                for worker in patient.children():
                    worker.kill()
                node.kill()
                write_token(self._token_file)
                health.wait_until_fenced(self._lab, node)
            until(lambda: not is_whole(watcher.after(1)[-1]))
        self._lab.start()

    def _after_polls(self, count):
        on_each(self._watchers, lambda watcher: watcher.after(count))

    @contextlib.contextmanager
    def _frozen(self, node):
        keys = self._world.keys_held_by(node)
        frozen_at = time.monotonic()
        node.freeze()
        try:
            yield
        finally:
            for watcher in self._watchers:
                watcher.thawing(keys, frozen_at)
            node.thaw()
