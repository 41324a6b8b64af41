"""Alerts about the exporter itself: while one of them fires, silence about consumers proves nothing."""

from .promql import (
    ACROSS_REPLICAS,
    ACTIVE,
    FOUR_WINDOWS,
    TWO_WINDOWS,
    WINDOW,
    Alert,
    above_for,
    all_of,
    any_of,
    at_most_for,
    block,
    firing,
    highest,
    latched,
    series,
)
from .records import COMPLETE, DENIED, GROUPS_VANISHED, UNSCRAPED, UP, UPTIME, VANISHED

_CLUSTER = (
    '{{ or $labels.kafka_cluster $labels.job "Kafka" }}{{ with $labels.shard }} (shard {{ . }}){{ end }}'
)
_SEEN_LATELY = f"last_over_time({UP}[{TWO_WINDOWS}])"
_POLL_AGE = f"time() - max {ACROSS_REPLICAS} ({series('lagexporter_last_success_timestamp_seconds')})"
_TOO_OLD = 'version=~"0[.][0-2][.].*"'
"""Releases that lack a metric which the rules read."""


def _lately(name: str) -> str:
    """Through a restart or a failed poll."""
    return f"last_over_time({name}[{WINDOW}])"


def _of_one_process(selector: str, equals: int) -> str:
    """Held through a failed scrape. Such a series has no `kafka_cluster`, which the rules' selector may name."""
    last_seen = any_of(selector, f"{_lately(selector)} and on (job, instance) up == 0")
    return f"{block(last_seen)} == {equals}\nand on (job, instance) {_lately(series('lagexporter_up'))}"


ALERTS = [
    Alert(
        "KafkaLagExporterAbsent",
        "critical",
        "No lagexporter is being scraped.",
        f"Prometheus gets no lagexporter metrics for {_CLUSTER}, so nothing watches its consumers.",
        any_of(
            VANISHED,
            f"(absent({series('lagexporter_up')}) unless on () last_over_time({UP}[{ACTIVE}]))",
        ),
        pending=WINDOW,
    ),
    Alert(
        "KafkaLagExporterTargetDown",
        "warning",
        "One of several lagexporters cannot be scraped.",
        f"Prometheus cannot scrape {{{{ $labels.instance }}}}, one of the exporters for {_CLUSTER}.",
        f"({UNSCRAPED})\nand ignoring (<<replicaLabels>>) {UP}",
        pending=WINDOW,
    ),
    Alert(
        "KafkaLagExporterDown",
        "critical",
        "lagexporter cannot reach Kafka.",
        f"No exporter for {_CLUSTER} has reached the cluster for <<windowSeconds>> s.",
        latched("KafkaLagExporterDown", starts=at_most_for(UP, 0), ends=f"{UP} == 1", scope=_SEEN_LATELY),
    ),
    Alert(
        "KafkaLagExporterStale",
        "critical",
        "lagexporter serves old numbers.",
        f"The last good poll of {_CLUSTER} is more than <<staleSeconds>> s old, yet none has failed.",
        # It starts only while polls succeed, and is then held until one is new.
        all_of(
            block(any_of(f"{_POLL_AGE} > bool <<staleSeconds>>", firing("KafkaLagExporterStale"))) + " == 1",
            f"({UP} == 1 or {firing('KafkaLagExporterStale')})",
            _SEEN_LATELY,
        ),
    ),
    Alert(
        "KafkaLagExporterIncomplete",
        "warning",
        "lagexporter reads only a part of the cluster.",
        f"For <<twoWindowsSeconds>> s, many polls of {_CLUSTER} have failed in part or in whole.",
        latched(
            "KafkaLagExporterIncomplete",
            starts=all_of(
                # Two windows, each mostly bad: neither a rolling restart nor an outage that is over.
                f"avg_over_time({COMPLETE}[{WINDOW}]) <= 0.6",
                f"avg_over_time({COMPLETE}[{WINDOW}] offset {WINDOW}) <= 0.6",
                f"last_over_time({COMPLETE}[{WINDOW}] offset {TWO_WINDOWS})",
                f"min_over_time({COMPLETE}[<<confirmSeconds>>s]) == 0",
                f"max_over_time({UP}[<<confirmSeconds>>s]) == 1",
            ),
            ends=above_for(COMPLETE, 0),
            scope=_SEEN_LATELY,
        ),
    ),
    Alert(
        "KafkaLagExporterGroupsDenied",
        "warning",
        "lagexporter may not read some groups.",
        f"ACLs deny it {{{{ $value }}}} of the groups of {_CLUSTER}, so nothing watches those.",
        f"{_lately(DENIED)} > 0",
        pending=WINDOW,
    ),
    Alert(
        "KafkaLagExporterGroupsVanished",
        "critical",
        "All consumer groups have vanished.",
        f"{_CLUSTER} answers, but no longer shows any group on any topic. An ACL or a filter may hide them.",
        GROUPS_VANISHED,
        pending=WINDOW,
    ),
    Alert(
        "KafkaLagExporterClustersMixed",
        "critical",
        "Exporters of different clusters pass for replicas.",
        f"The exporters for {_CLUSTER} read {{{{ $value }}}} clusters, so one can hide another's trouble."
        " Give each its own --kafka.name.",
        f"count without (cluster_id) ({highest(_lately(series('lagexporter_cluster_info')))}) > 1",
        # A move to a new cluster overlaps for a window and a little more.
        pending=TWO_WINDOWS,
    ),
    Alert(
        "KafkaLagExporterRestarting",
        "warning",
        "lagexporter keeps restarting.",
        f"For <<fourWindowsSeconds>> s, no exporter for {_CLUSTER} has lasted <<twoWindowsSeconds>> s."
        " Pages may be late or missing.",
        all_of(
            f"max_over_time({UPTIME}[{FOUR_WINDOWS}]) < <<twoWindowsSeconds>>",
            # In a slow loop, the span holds now two restarts and now three.
            f"(resets({UPTIME}[{FOUR_WINDOWS}]) > 2 or {firing('KafkaLagExporterRestarting')})",
            # A new installation is young for a good reason.
            f"last_over_time({UPTIME}[{FOUR_WINDOWS}] offset {FOUR_WINDOWS})",
        ),
    ),
    # These three name the process, since replicas can differ in them.
    Alert(
        "KafkaLagExporterOutdated",
        "warning",
        "lagexporter is older than its rules.",
        "{{ $labels.instance }} runs version {{ $labels.version }}, which lacks metrics that the alerts need.",
        _of_one_process(f"lagexporter_build_info{{{_TOO_OLD}}}", equals=1),
        pending=TWO_WINDOWS,
    ),
    Alert(
        "KafkaLagExporterReloadFailed",
        "warning",
        "lagexporter cannot load its settings.",
        "{{ $labels.instance }} keeps its last good settings, and may not start again. Its page says why.",
        _of_one_process("lagexporter_config_last_reload_successful", equals=0),
        page="/",
    ),
    Alert(
        "KafkaLagExporterPolicyFileInvalid",
        "warning",
        "A team's policy file is bad.",
        "{{ $labels.instance }} cannot load {{ $labels.file }}. Its log says why.",
        _of_one_process("lagexporter_policy_file_valid", equals=0),
    ),
]
