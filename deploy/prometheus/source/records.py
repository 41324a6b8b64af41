"""Recording rules: one series for each cluster, or each group and topic, whichever replica reported it.

They are evaluated in order, so a rule sees this round's value of those above it, and its own last value.
"""

from .promql import (
    ACROSS_EXPORTERS,
    ACROSS_REPLICAS,
    ACTIVE,
    SAME_CLUSTER,
    WINDOW,
    Record,
    all_of,
    any_of,
    block,
    series,
)

RECORDS: list[Record] = []


def record(name: str, why: str, expr: str) -> str:
    """Add a rule, and return the selector that reads it."""
    RECORDS.append(Record(name, why, expr))
    return series(name)


def gauge(name: str, *matchers: str) -> str:
    return series(f"kafka_consumergroup_{name}", *matchers)


def highest(expr: str) -> str:
    return f"max {ACROSS_EXPORTERS} {block(expr)}"


def lowest(expr: str) -> str:
    return f"min {ACROSS_EXPORTERS} {block(expr)}"


def in_status(pattern: str, *matchers: str) -> str:
    return f"max without (status, shard, <<replicaLabels>>) ({gauge('status', pattern, *matchers)})"


UP = record(
    "lagexporter:up",
    "1 if any replica reached Kafka in its last poll.",
    f"max {ACROSS_REPLICAS} ({series('lagexporter_up')})",
)
COMPLETE = record(
    "lagexporter:complete",
    "1 if every replica read everything in its last poll.",
    f"min {ACROSS_REPLICAS} ({series('lagexporter_poll_complete')})",
)
VANISHED = f"last_over_time({UP}[{ACTIVE}]) unless {UP}"
UNSCRAPED = f"max_over_time({series('lagexporter_up')}[{ACTIVE}]) and on (job, instance) up == 0"
BLIND = record(
    "lagexporter:blind",
    "Present while a group that is missing from the metrics may still exist.",
    f"group {ACROSS_EXPORTERS} {block(any_of(f'{COMPLETE} == 0', block(VANISHED), block(UNSCRAPED)))}",
)

_LAST_SEEN = series("lagexporter_topic:seen_timestamp_seconds")
WATCHED = record(
    "lagexporter_topic:seen_timestamp_seconds",
    "The groups and topics that can alert. One is dropped when whole polls no longer show it.",
    any_of(
        in_status("consumergroup=~<<include>>", "consumergroup!~<<exclude>>") + " * time()",
        f"{_LAST_SEEN} > time() - <<twoWindowsSeconds>>",
        f"({_LAST_SEEN} > time() - <<activeSeconds>> and {SAME_CLUSTER} {BLIND})",
    ),
)

_PARTITIONS_NOW = record(
    "lagexporter_topic:partitions",
    "Per topic. It may come from another shard than the groups that read the topic.",
    highest(series("kafka_topic_partitions")),
)
_PARTITIONS = f"ignoring (consumergroup) group_left () last_over_time({_PARTITIONS_NOW}[1h])"
_COMMITTED = record(
    "lagexporter_topic:committed_offsets", "The sum of the commits.", highest(gauge("current_offset_sum"))
)
UNCOMMITTED_PARTITIONS = record(
    "lagexporter_topic:uncommitted_partitions",
    "Partitions without a commit.",
    highest(gauge("uncommitted_partitions")),
)
UNCOMMITTED_BACKLOG = record(
    "lagexporter_topic:uncommitted_backlog",
    "The records in them.",
    highest(gauge("uncommitted_backlog")),
)
_UNASSIGNED = record(
    "lagexporter_topic:unassigned_partitions",
    "Committed partitions that no member owns.",
    lowest(gauge("unassigned_partitions")),
)
_IN_USE_NOW = any_of(
    f"{_UNASSIGNED} == 0",
    # The lowest recent count, since the topic's shard may see new partitions before the group's does.
    f"({_UNASSIGNED} + {UNCOMMITTED_PARTITIONS})"
    f" < ignoring (consumergroup) group_left () min_over_time({_PARTITIONS_NOW}[1h])",
    # The sum also changes when Kafka expires the commit of one partition.
    f"({_COMMITTED} != last_over_time({_COMMITTED}[1h] offset 1s)"
    f" unless {UNCOMMITTED_PARTITIONS} > min_over_time({UNCOMMITTED_PARTITIONS}[1h]))",
)
IN_USE = record(
    "lagexporter_topic:used_timestamp_seconds",
    "When a member last owned the topic, or its commits moved. Absent once it counts as abandoned.",
    any_of(
        f"{block(_IN_USE_NOW)} * 0 + time()",
        f"last_over_time({series('lagexporter_topic:used_timestamp_seconds')}[1h])"
        " > time() - <<activeSeconds>>",
    ),
)

LAG = record("lagexporter_topic:lag", "Lag in records.", lowest(gauge("lag_sum")))
TROUGH = record(
    "lagexporter_topic:lag_trough",
    "The lowest lag in the window, which ignores the saw-tooth of commits. Absent unless half was seen.",
    all_of(
        f"min_over_time({LAG}[{WINDOW}])",
        f"count_over_time({LAG}[{WINDOW}]) * <<intervalSeconds>> * 2 > <<windowSeconds>>",
    ),
)
GROWING = record(
    "lagexporter_topic:lag_growing",
    "Present if the trough is clearly above that of the window before, which was above the floor.",
    all_of(
        f"{TROUGH} > {TROUGH} offset {WINDOW} * (1 + <<risingGrowthPercent>> / 100)",
        f"{TROUGH} offset {WINDOW} > <<risingMinLag>>",
    ),
)

AGE = record(
    "lagexporter_topic:age_at_least_seconds",
    "The oldest unread record is at least this old. Alerts start on this bound.",
    highest(gauge("lag_seconds")),
)
AGE_AT_MOST = record(
    "lagexporter_topic:age_at_most_seconds",
    "And at most this old. Alerts end on this bound, which is +Inf while a new exporter searches.",
    lowest(f"{gauge('lag_seconds')} + {gauge('lag_uncertainty_seconds')}"),
)
RETENTION = record(
    "lagexporter_topic:retention_seconds",
    "How long the topic keeps records.",
    highest(gauge("retention_seconds")),
)

_MOVING = in_status('status=~"caught_up|rewound|falling_behind|catching_up|steady"')
# These two can hide a stall, the second only after a restart. A young backlog rules that out.
_MASKED = in_status('status=~"ahead|uncommitted"')
STUCK = record(
    "lagexporter_topic:stuck",
    "1 if stalled or stopped, 0 if not, absent while the exporter cannot tell.",
    any_of(
        in_status('status=~"stalled|stopped"'),
        f"{_MOVING} * 0",
        f"({_MASKED} * 0 and {AGE_AT_MOST} < <<windowSeconds>>)",
    ),
)
STOPPED = record(
    "lagexporter_topic:stopped",
    "1 if stuck without an owner.",
    any_of(in_status('status="stopped"'), f"{STUCK} * 0"),
)

_LOST = record(
    "lagexporter_topic:lost_offsets", "Deleted before they were read.", highest(gauge("lost_offsets"))
)
LOSING = record(
    "lagexporter_topic:losing",
    "1 if records were lost. One offset a partition may be a transaction marker, unless the group was stuck.",
    any_of(
        f"({_LOST} > bool 0 and max_over_time({STUCK}[{WINDOW}]) == 1)",
        f"{_LOST} > bool {_PARTITIONS}",
        f"{_LOST} > bool 0",
    ),
)
AHEAD = record(
    "lagexporter_topic:ahead_offsets", "Commits beyond the log end.", highest(gauge("ahead_offsets"))
)
