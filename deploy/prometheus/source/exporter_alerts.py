"""Alerts about the exporter itself: while one of them fires, silence about consumers proves nothing."""

from .promql import (
    ACROSS_REPLICAS,
    ACTIVE,
    TWO_WINDOWS,
    WINDOW,
    Alert,
    above_for,
    all_of,
    any_of,
    at_most_for,
    latched,
    series,
)
from .records import COMPLETE, UNSCRAPED, UP, VANISHED

_CLUSTER = (
    '{{ or $labels.kafka_cluster $labels.job "Kafka" }}{{ with $labels.shard }} (shard {{ . }}){{ end }}'
)
_SEEN_LATELY = f"last_over_time({UP}[{TWO_WINDOWS}])"
_POLL_AGE = f"time() - max {ACROSS_REPLICAS} ({series('lagexporter_last_success_timestamp_seconds')})"

ALERTS = [
    Alert(
        "KafkaLagExporterAbsent",
        "critical",
        "No lagexporter is being scraped.",
        f"Prometheus gets no lagexporter metrics for {_CLUSTER}, so nothing watches its consumers.",
        any_of(
            f"({VANISHED})",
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
        latched(
            "KafkaLagExporterStale",
            starts=all_of(f"{_POLL_AGE} > <<staleSeconds>>", f"{UP} == 1"),
            ends=f"{_POLL_AGE} <= <<staleSeconds>>",
            scope=_SEEN_LATELY,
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
]
