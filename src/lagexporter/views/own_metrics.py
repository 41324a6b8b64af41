"""The exporter's metrics about itself."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Metric, generate_latest

from lagexporter import __version__, stderr
from lagexporter.views.published import OVERDUE, Published

OPTIONAL = CollectorRegistry()
"""For the metrics of parts that are loaded only when a setting asks for them."""


class ClusterState(NamedTuple):
    published: Published
    worker_restarts: int
    waits: int
    probe_reads: int
    state_restored: bool = False


_FAMILIES = {
    "up": ("gauge", "1 if the last poll reached the cluster, and the next is not overdue."),
    "poll_complete": (
        "gauge",
        "1 if the last poll reached the cluster and nothing failed. A denial is no failure.",
    ),
    "groups": ("gauge", "Groups in the last poll, by what became of them."),
    "cluster_info": ("gauge", "1 for the id of the cluster that the last poll reached."),
    "last_success_timestamp_seconds": ("gauge", "When the last poll that reached the cluster ended."),
    "poll_duration_seconds": ("gauge", "How long the last poll took."),
    "polls_total": ("counter", "Polls that have ended."),
    "poll_errors_total": ("counter", "Polls in which a stage failed, by stage and reason."),
    "timestamp_lookups_total": (
        "counter",
        "Partitions asked for an offset by timestamp, to tell the age of a backlog.",
    ),
    "timestamp_lookup_errors_total": ("counter", "Those of the look-ups by timestamp that failed."),
    "group_calls_info": ("gauge", "1 for the path that group calls take: direct or admin-client."),
    "worker_restarts_total": ("counter", "Worker processes that died or fell silent."),
    "state_restored": ("gauge", "1 if this process began with the state of an earlier one."),
    "probe_waits": ("gauge", "Probe requests that are being answered."),
    "probe_reads_total": ("counter", "Reads of a group made for probes."),
}


def _samples(state: ClusterState) -> Iterator[tuple[str, dict[str, str], float]]:
    published, snapshot = state.published, state.published.snapshot
    yield "up", {}, bool(snapshot and snapshot.up)
    yield "poll_complete", {}, bool(snapshot and snapshot.complete)
    for result, count in published.group_counts.items():
        yield "groups", {"result": result}, count
    if snapshot and snapshot.up and snapshot.reading.cluster_id:
        yield "cluster_info", {"cluster_id": snapshot.reading.cluster_id}, 1
    if published.last_success is not None:
        yield "last_success_timestamp_seconds", {}, published.last_success
    if snapshot and snapshot.explanation != OVERDUE:
        yield "poll_duration_seconds", {}, published.duration
    yield "polls_total", {}, published.polls
    for (stage, reason), count in sorted(published.errors.items()):
        yield "poll_errors_total", {"stage": stage, "reason": reason}, count
    yield "timestamp_lookups_total", {}, published.lookups
    yield "timestamp_lookup_errors_total", {}, published.failed_lookups
    yield "group_calls_info", {"path": published.group_calls}, 1
    yield "worker_restarts_total", {}, state.worker_restarts
    yield "state_restored", {}, state.state_restored
    yield "probe_waits", {}, state.waits
    yield "probe_reads_total", {}, state.probe_reads


@dataclass(frozen=True, slots=True)
class _Collector:
    clusters: Sequence[ClusterState]
    last_reload_successful: bool
    policy_files: Mapping[str, str | None]

    def collect(self) -> Iterator[Metric]:
        metrics = {
            name: Metric(f"lagexporter_{name.removesuffix('_total')}", text, kind)
            for name, (kind, text) in _FAMILIES.items()
        }
        for state in self.clusters:
            cluster = {"kafka_cluster": state.published.cluster} if state.published.cluster else {}
            for name, labels, value in _samples(state):
                metrics[name].add_sample(f"lagexporter_{name}", labels | cluster, value)
        yield from metrics.values()
        build = Metric("lagexporter_build_info", "The exporter's version.", "gauge")
        build.add_sample(build.name, {"version": __version__, "python_version": platform.python_version()}, 1)
        yield build
        reloaded = Metric(
            "lagexporter_config_last_reload_successful",
            "0 while the settings file is bad, and the last good settings stay in force.",
            "gauge",
        )
        reloaded.add_sample(reloaded.name, {}, self.last_reload_successful)
        yield reloaded
        valid = Metric("lagexporter_policy_file_valid", "0 for an included policy file that is bad.", "gauge")
        for file, fault in self.policy_files.items():
            valid.add_sample(valid.name, {"file": file}, fault is None)
        yield valid
        dropped = Metric(
            "lagexporter_log_lines_dropped", "Lines that standard error did not take.", "counter"
        )
        dropped.add_sample(f"{dropped.name}_total", {}, stderr.dropped_lines())
        yield dropped
        yield from OPTIONAL.collect()
        yield from max((state.published.process for state in self.clusters), key=lambda taken: taken[0])[1]


def own_metrics(
    clusters: Sequence[ClusterState],
    *,
    last_reload_successful: bool = True,
    policy_files: Mapping[str, str | None] | None = None,
) -> str:
    return generate_latest(_Collector(clusters, last_reload_successful, policy_files or {})).decode()
