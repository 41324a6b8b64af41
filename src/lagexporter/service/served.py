"""What a scrape or a push gets at this moment."""

from typing import NamedTuple

from lagexporter.service.fleet import Fleet
from lagexporter.views.own_metrics import ClusterState, own_metrics


class Served(NamedTuple):
    clusters: list[ClusterState]
    last_reload_successful: bool
    policy_files: dict[str, str | None]

    def own_metrics(self) -> str:
        return own_metrics(
            self.clusters, last_reload_successful=self.last_reload_successful, policy_files=self.policy_files
        )


def served_by(fleet: Fleet) -> Served:
    clusters = [
        ClusterState(p.current(), p.worker_restarts, p.waits.waiting, p.waits.reads, p.state_restored)
        for p in fleet.pollers
    ]
    return Served(clusters, fleet.last_reload_successful, fleet.settings.policy_files)
