"""Recording rules: what has to be remembered across replicas and restarts. All else is read from the exporter.

They are evaluated in order, so a rule sees this round's value of those above it, and its own last value.
"""

from .promql import (
    ACROSS_REPLICAS,
    ACTIVE,
    CLUSTER,
    CONFIRM,
    TWO_WINDOWS,
    WINDOW,
    Record,
    all_of,
    any_of,
    block,
    gauge,
    highest,
    lowest,
    series,
)

RECORDS: list[Record] = []


def record(name: str, why: str, expr: str) -> str:
    """Add a rule, and return the selector that reads it."""
    RECORDS.append(Record(name, why, expr))
    return series(name)


def _status(*names: str) -> str:
    return gauge("status", f'status=~"{"|".join(names)}"')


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
# What was recorded before a label was added to the replica labels still has that label.
VANISHED = f"max {ACROSS_REPLICAS} (last_over_time({UP}[{ACTIVE}]))\nunless {UP}"
UNSCRAPED = f"max_over_time({series('lagexporter_up')}[{ACTIVE}]) and on (job, instance) up == 0"
BLIND = record(
    "lagexporter:blind",
    "Present while a group that is missing from the metrics may still exist.",
    f"group by ({CLUSTER}) {block(any_of(f'{COMPLETE} == 0', VANISHED, UNSCRAPED))}",
)

WATCHED = series("lagexporter_topic:seen_timestamp_seconds")
# When a policy changes a group's labels, its series end and new ones take their place.
_SUBJECT = f"({CLUSTER}, consumergroup, topic)"
_NEW = f"({WATCHED} unless {WATCHED} offset {TWO_WINDOWS})"
_SEEN = any_of(
    highest(gauge("status", "consumergroup=~<<include>>", "consumergroup!~<<exclude>>"), "status")
    + " * time()",
    f"{WATCHED} > time() - <<activeSeconds>> and on ({CLUSTER}) {BLIND}",
    f"{WATCHED} > time() - <<twoWindowsSeconds>>"
    f"\n  unless {WATCHED} < on {_SUBJECT} group_left ()\n    max by {_SUBJECT} {_NEW}",
)
record(
    "lagexporter_topic:seen_timestamp_seconds",
    "The groups and topics that can alert. One is dropped when whole polls no longer show it, or show new labels.",
    block(_SEEN) + "\nunless " + highest(gauge("alerts", 'alerts="none"'), "alerts"),
)

BATCH = series("lagexporter_topic:batch")
record(
    "lagexporter_topic:batch",
    "Present if a policy says `alerts: late`.",
    any_of(
        all_of(highest(gauge("alerts", 'alerts="late"'), "alerts"), WATCHED),
        f"{BATCH} and {WATCHED} < time()",
    ),
)

IN_USE = series("lagexporter_topic:used_timestamp_seconds")
_REMEMBERED = f"last_over_time({IN_USE}[1h])"
_LAST_USED = any_of(
    highest(gauge("last_used_timestamp_seconds")),
    _REMEMBERED,
    f"{_NEW} * 0\n  + on {_SUBJECT} group_left ()\n    max by {_SUBJECT} ({_REMEMBERED} unless {WATCHED})",
)
record(
    "lagexporter_topic:used_timestamp_seconds",
    "When the topic was last in use, kept through restarts and new labels. Absent if it is abandoned, or a batch's.",
    f"{block(_LAST_USED)} > time() - <<activeSeconds>>\nand {WATCHED} unless {BATCH}",
)

LEFT = series("lagexporter_topic:left_timestamp_seconds")
LEFT_FOR_GOOD = f"{LEFT} and {LEFT} offset {CONFIRM}"
"""An application that stops its listeners one by one leaves a topic for a moment."""
_LEFT_LATELY = any_of(
    highest(gauge("cause", 'cause="left_topic"'), "cause") + " * time()",
    f"{LEFT_FOR_GOOD}\n  unless {IN_USE} > {LEFT}",
)
record(
    "lagexporter_topic:left_timestamp_seconds",
    "Present if the group has dropped the topic. Once confirmed, it lasts until the topic is used again.",
    f"{block(_LEFT_LATELY)}\nand {WATCHED} unless {BATCH}",
)

LAG = record("lagexporter_topic:lag", "Lag in records.", all_of(lowest(gauge("lag_sum")), WATCHED))
TROUGH = record(
    "lagexporter_topic:lag_trough",
    "The lowest lag in the window, which ignores the saw-tooth of commits. Only if it is high, and half was seen.",
    all_of(
        f"min_over_time({LAG}[{WINDOW}]) > <<risingMinLag>>",
        f"count_over_time({LAG}[{WINDOW}]) * <<intervalSeconds>> * 2 > <<windowSeconds>>",
    ),
)

AGE = gauge("lag_seconds")
"""The oldest unread record is at least this old. Alerts start on this bound."""
AGE_AT_MOST = f"{AGE} + {gauge('lag_uncertainty_seconds')}"
"""Alerts end on this one, which is +Inf while a new exporter searches."""

RETENTION = gauge("retention_seconds")
RETENTION_LIMIT = f"{RETENTION} * <<retentionUsedPercent>> / 100"
_LOST = gauge("lost_offsets")

# On a short retention the records are gone before the status says `stopped`, and each of those would page.
_STOPPED_EARLY = all_of(
    f"{gauge('unassigned_partitions')} > 0",
    f"{gauge('stalled_seconds')} > {RETENTION_LIMIT} / 2",
    f"({AGE} > {RETENTION_LIMIT} or {_LOST} > 0)",
)
_STUCK = any_of(
    f"{_status('stopped')} * 2",
    gauge("status", 'status!="stalled"') + f" * 2 and ignoring (status) {block(_STOPPED_EARLY)}",
    _status("stalled"),
    f"{_status('caught_up', 'rewound', 'falling_behind', 'catching_up', 'steady')} * 0",
    # These two can hide a stall, the second only after a restart. A young backlog rules that out.
    f"{_status('ahead', 'uncommitted')} * 0\n  and ignoring (status) {AGE_AT_MOST} < <<windowSeconds>>",
)
STUCK = record(
    "lagexporter_topic:stuck",
    "0 if it moves, 1 if it is stalled, 2 if it is stopped, or ownerless as retention nears. Absent if unknown.",
    all_of(highest(_STUCK, "status"), WATCHED),
)

_TOPIC = f"({CLUSTER}, topic)"  # which may be another shard's
_PARTITIONS = f"max by {_TOPIC} (last_over_time({series('kafka_topic_partitions')}[1h]))"
LOSING = record(
    "lagexporter_topic:losing",
    "Present if records were lost. One offset a partition may be a transaction marker, unless the group was stuck.",
    any_of(
        highest(f"{_LOST} > 0\nunless {_LOST} <= on {_TOPIC} group_left ()\n  {_PARTITIONS}"),
        all_of(highest(f"{_LOST} > 0"), f"max_over_time({STUCK}[{WINDOW}]) > 0"),
    ),
)

_ANY_UNCOMMITTED = f"{gauge('uncommitted_partitions')} > 0"
UNCOMMITTED_PARTITIONS = record(
    "lagexporter_topic:uncommitted_partitions",
    "Partitions without a commit, if there are any.",
    all_of(highest(_ANY_UNCOMMITTED), WATCHED),
)
UNCOMMITTED_BACKLOG = record(
    "lagexporter_topic:uncommitted_backlog",
    "The records in them.",
    all_of(highest(gauge("uncommitted_backlog")), UNCOMMITTED_PARTITIONS),
)
