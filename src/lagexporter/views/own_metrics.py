"""The exporter's metrics about itself."""

import platform
from collections.abc import Iterator, Mapping, Sequence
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
    "build_info": ("gauge", "The exporter's version."),
    "config_last_reload_successful": (
        "gauge",
        "0 while the settings file is bad, and the last good settings stay in force.",
    ),
    "policy_file_valid": ("gauge", "0 for an included policy file that is bad."),
    "log_lines_dropped_total": ("counter", "Lines that standard error did not take."),
}
_Sample = tuple[str, dict[str, str], float]


def _of_cluster(state: ClusterState) -> Iterator[_Sample]:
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


class Served(NamedTuple):
    """What a scrape or a push gets at one moment."""

    clusters: Sequence[ClusterState]
    last_reload_successful: bool
    policy_files: Mapping[str, str | None]

    def own_metrics(self) -> str:
        return generate_latest(self).decode()

    def collect(self) -> Iterator[Metric]:
        metrics = {
            name: Metric(f"lagexporter_{name.removesuffix('_total')}", text, kind)
            for name, (kind, text) in _FAMILIES.items()
        }
        for name, labels, value in self._samples():
            metrics[name].add_sample(f"lagexporter_{name}", labels, value)
        yield from metrics.values()
        yield from OPTIONAL.collect()
        yield from max((state.published.process for state in self.clusters), key=lambda taken: taken[0])[1]

    def _samples(self) -> Iterator[_Sample]:
        for state in self.clusters:
            cluster = {"kafka_cluster": state.published.cluster} if state.published.cluster else {}
            yield from ((name, labels | cluster, value) for name, labels, value in _of_cluster(state))
        yield "build_info", {"version": __version__, "python_version": platform.python_version()}, 1
        yield "config_last_reload_successful", {}, self.last_reload_successful
        for file, fault in self.policy_files.items():
            yield "policy_file_valid", {"file": file}, fault is None
        yield "log_lines_dropped_total", {}, stderr.dropped_lines()
