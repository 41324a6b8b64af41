"""The clusters that the daemon watches, and the settings in force."""

from typing import NamedTuple

from lagexporter import logs
from lagexporter.service import changes
from lagexporter.service.cluster import Cluster, linked
from lagexporter.service.poller import Poller, Workers
from lagexporter.settings import ClusterSettings, Settings
from lagexporter.views.own_metrics import ClusterState, Served
from lagexporter.worker.supervisor import Worker


class Outcome(NamedTuple):
    """Names of settings, never their values."""

    changed: list[str]
    held_back: list[str]
    """These take a restart."""


class Fleet:
    """One thread calls `apply`. It replaces `settings` and `pollers` whole, so any thread may read them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.workers = Workers()
        clusters = linked([Cluster(each) for each in settings.each_cluster()], settings.mirrors)
        self.pollers = [Poller(cluster, settings, self.workers) for cluster in clusters]
        self.last_reload_successful = True
        self._was_ready = False

    @property
    def connection_notes(self) -> list[str]:
        return [note for poller in self.pollers for note in poller.cluster.connector.notes]

    def ready(self) -> bool:
        """Once any poll has ended. It stays so, as a pod that a reload made unready would lose scrapes."""
        return self._was_ready or any(poller.current().snapshot for poller in self.pollers)

    def served(self) -> Served:
        clusters = [
            ClusterState(p.current(), p.worker_restarts, p.waits.waiting, p.waits.reads, p.state_restored)
            for p in self.pollers
        ]
        return Served(clusters, self.last_reload_successful, self.settings.policy_files)

    def apply(self, wanted: Settings) -> Outcome:
        """All or nothing: after a SettingsError, nothing has changed."""
        settings, held_back = changes.reloadable(self.settings, wanted)
        # A worker of its own, since a check would replace the connections that the polls keep.
        with Worker() as worker:
            clusters = [self._checked(each, worker, held_back) for each in wanted.each_cluster()]

        before, after = [p.cluster.settings for p in self.pollers], [each.settings for each in clusters]
        changed = [*changes.of_process(self.settings, settings), *changes.of_clusters(before, after)]
        if changed:
            told = {*self.settings.notes, *self.connection_notes}
            self._switch(settings, linked(clusters, settings.mirrors))
            logs.say(note for note in (*settings.notes, *self.connection_notes) if note not in told)
        return Outcome(changed, held_back)

    def apply_policies(self, settings: Settings) -> Outcome:
        """For settings that differ from those in force only by included files, which no cluster can refuse."""
        if changed := changes.of_process(self.settings, settings):
            told = self.settings.notes
            self._switch(settings, [poller.cluster for poller in self.pollers])
            logs.say(note for note in settings.notes if note not in told)
        return Outcome(changed, [])

    def _checked(self, wanted: ClusterSettings, worker: Worker, held_back: list[str]) -> Cluster:
        former = next((p.cluster for p in self.pollers if p.cluster.name == wanted.kafka.name), None)
        if former and not changes.of_connection(former.settings, wanted):
            return former.with_settings(wanted)
        cluster = Cluster(wanted)
        # A file that has lost some lines must not make us send a password in the clear.
        if former and (lost := former.protections - cluster.protections):
            names = changes.of_connection(former.settings, wanted)
            held_back.append(f"{', '.join(names)} (going on without {' or '.join(sorted(lost))})")
            return former.with_settings(changes.with_connection(former.settings, wanted))
        cluster.validate(worker)
        return cluster

    def _switch(self, settings: Settings, clusters: list[Cluster]) -> None:
        leaving = {poller.cluster.name: poller for poller in self.pollers}
        pollers = []
        for cluster in clusters:
            if poller := leaving.pop(cluster.name, None):
                poller.reconfigure(cluster, settings)
            else:
                poller = Poller(cluster, settings, self.workers)
                poller.start()
            pollers.append(poller)
        self._was_ready = self.ready()
        self.settings, self.pollers = settings, pollers
        for poller in leaving.values():
            poller.stop()
