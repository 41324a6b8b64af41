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
    flag,
    gauge,
    highest,
    per_topic,
    series,
)
from .signs import AGE_AT_MOST, LOST, MIRRORS, SIGNS, TIME_TO_LOSS, all_signs, status

RECORDS: list[Record] = []


def record(name: str, why: str, expr: str) -> str:
    """Add a rule, and return the selector that reads it."""
    RECORDS.append(Record(name, why, expr))
    return series(name)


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
_STARTED = f"process_start_time_seconds and on (job, instance) {series('lagexporter_up')}"
UPTIME = record(
    "lagexporter:uptime_seconds",
    "Of the oldest replica.",
    f"time() - min {ACROSS_REPLICAS} "
    + block(f"{series('lagexporter_up')} * 0\n+ ignoring (kafka_cluster) group_left () ({_STARTED})"),
)
DENIED = record(
    "lagexporter:denied_groups",
    "Groups that an ACL hides.",
    "max without (result, <<replicaLabels>>) " + block(series("lagexporter_groups", 'result="denied"')),
)
VANISHED = record(
    "lagexporter:vanished",
    "Present if no replica is left. Older samples may have a label that has since become a replica label.",
    f"max {ACROSS_REPLICAS} (last_over_time({UP}[{ACTIVE}]))\nunless {UP}",
)
_CHOSEN = gauge("status", "consumergroup=~<<include>>", "consumergroup!~<<exclude>>")
_REACHED = f"{series('lagexporter_up')} == 1"
# A mirror comes from the settings, so it stays when an ACL hides every group.
_LISTED = f"{_CHOSEN} unless ignoring (status, topic, state, type) {MIRRORS}"
SEES_GROUPS = record(
    "lagexporter:sees_groups",
    "0 if Kafka answers every shard, and shows no group on any topic.",
    highest(f"{_REACHED} and on (job, instance, kafka_cluster) ({_LISTED})\nor ({_REACHED}) * 0")
    + f" unless ignoring (shard) ({UP} == 0 or {VANISHED})",
)
GROUPS_VANISHED = f"last_over_time({SEES_GROUPS}[{WINDOW}]) < max_over_time({SEES_GROUPS}[{ACTIVE}])"
UNSCRAPED = f"max_over_time({series('lagexporter_up')}[{ACTIVE}]) and on (job, instance) up == 0"
_NEWLY_DENIED = f"{DENIED} > min_over_time({DENIED}[{ACTIVE}])"
BLIND = record(
    "lagexporter:blind",
    "Present while a group that is missing from the metrics may still exist.",
    f"group by ({CLUSTER}) "
    + block(any_of(f"{COMPLETE} == 0", VANISHED, UNSCRAPED, GROUPS_VANISHED, _NEWLY_DENIED)),
)

WATCHED = series("lagexporter_topic:seen_timestamp_seconds")
# When a policy changes a group's labels, its series end and new ones take their place.
_SUBJECT = f"({CLUSTER}, consumergroup, topic)"
_NEW = f"({WATCHED} unless {WATCHED} offset {TWO_WINDOWS})"
_MUTED = flag("alerts", "none")
_SEEN = any_of(
    per_topic(f"{_CHOSEN} * time()\nunless ignoring (status) {_MUTED}\nor {_MUTED} * -1", "status"),
    f"{WATCHED} > time() - <<activeSeconds>> and on ({CLUSTER}) {BLIND}",
    f"{WATCHED} > time() - <<twoWindowsSeconds>>"
    f"\n  unless {WATCHED} < on {_SUBJECT} group_left ()\n    max by {_SUBJECT} {_NEW}",
)
record(
    "lagexporter_topic:seen_timestamp_seconds",
    "The groups and topics that can alert. One is dropped when whole polls no longer show it, or show new labels.",
    f"{block(_SEEN)} >= 0",
)

_SIGNS = "lagexporter_topic:sign"
record(
    _SIGNS,
    "Signs of trouble, whichever replica shows them.",
    f"{all_signs()}\nand ignoring (_sign) {WATCHED}",
)


def sign(name: str, over: str = "") -> str:
    """Present while the sign is, or if it was at any time in a span."""
    assert name in SIGNS
    selected = series(_SIGNS, f'_sign="{name}"')
    return f"max without (_sign) ({f'last_over_time({selected}[{over}])' if over else selected})"


BATCH = series("lagexporter_topic:batch")
record(
    "lagexporter_topic:batch",
    "Present if a policy says `alerts: late`.",
    any_of(sign("batch"), f"{BATCH} and {WATCHED} < time()"),
)

IN_USE = series("lagexporter_topic:used_timestamp_seconds")
# Somebody has named each mirror in the settings, so it is meant to run.
_MIRRORED = f"{gauge('status')} * time() and ignoring (status, topic, state, type) {MIRRORS}"
_REMEMBERED = f"last_over_time({IN_USE}[1h])"
_INHERITED = (
    f"{_NEW} * 0\n  + on {_SUBJECT} group_left ()\n    max by {_SUBJECT} ({_REMEMBERED} unless {WATCHED})"
)
_LAST_USED = any_of(
    per_topic(any_of(_MIRRORED, gauge("last_used_timestamp_seconds")), "status"), _REMEMBERED, _INHERITED
)
_RAISED = series(
    "ALERTS", 'alertstate="firing"', 'alertname=~"KafkaConsumer.+"', 'alertname!="KafkaConsumerAbandoned"'
)
_SINCE = any_of(
    f"{WATCHED} * 0 - Inf and on {_SUBJECT} last_over_time({_RAISED}[1h])",
    f"{WATCHED} * 0 + time() - <<activeSeconds>>",
)
record(
    "lagexporter_topic:used_timestamp_seconds",
    "When the topic was last in use. Absent for a batch, and once that is long ago and no alert fires.",
    f"{block(_LAST_USED)} > {block(_SINCE)}\nunless {BATCH}",
)

LEFT = series("lagexporter_topic:left_timestamp_seconds")
LEFT_FOR_GOOD = f"{LEFT} and {LEFT} offset {CONFIRM}"
"""An application that stops its listeners one by one leaves a topic for a moment."""
_LEFT_LATELY = any_of(
    f"{sign('left')} * time()",
    f"{LEFT_FOR_GOOD}\n  unless {IN_USE} > {LEFT}",
)
record(
    "lagexporter_topic:left_timestamp_seconds",
    "Present if the group has dropped the topic. Once confirmed, it lasts until the topic is used again.",
    f"{block(_LEFT_LATELY)}\nand {WATCHED} unless {BATCH}",
)

LAG = record(
    "lagexporter_topic:lag", "Lag in records.", all_of(per_topic(gauge("lag_sum"), pick="min"), WATCHED)
)
TROUGH = record(
    "lagexporter_topic:lag_trough",
    "The lowest lag in the window, which ignores the saw-tooth of commits. Only if it is high, and half was seen.",
    all_of(
        f"min_over_time({LAG}[{WINDOW}]) > <<risingMinLag>>",
        f"count_over_time({LAG}[{WINDOW}]) * <<intervalSeconds>> * 2 > <<windowSeconds>>",
    ),
)

_STUCK = any_of(
    f"{status('stopped')} * 2",
    status("stalled"),
    f"{status('rewound', 'falling_behind', 'catching_up', 'steady')} * 0",
    # A backlog that retention has deleted was not read.
    f"{status('caught_up')} * 0\n  unless ignoring (status)"
    f" ({LOST} > 0 and ({gauge('unassigned_partitions')} > 0 or {TIME_TO_LOSS} == 0))",
    # These two can hide a stall, the second only after a restart. A young backlog rules that out.
    f"{status('ahead', 'uncommitted')} * 0\n  and ignoring (status) {AGE_AT_MOST} < <<windowSeconds>>",
)
STUCK = record(
    "lagexporter_topic:stuck",
    "0 if it moves, 1 if it is stalled, 2 if it is stopped. Absent if unknown.",
    all_of(per_topic(_STUCK, "status"), WATCHED),
)

_TOPIC = f"({CLUSTER}, topic)"  # which may be another shard's
_PARTITIONS = f"max by {_TOPIC} (last_over_time({series('kafka_topic_partitions')}[1h]))"
_MAYBE_MARKERS = f"{sign('lost')} <= on {_TOPIC} group_left ()\n  {_PARTITIONS}"
LOSING = record(
    "lagexporter_topic:losing",
    "Present if records were lost. One offset a partition may be a transaction marker, unless the group was stuck.",
    f"{sign('lost')} unless " + block(f"{_MAYBE_MARKERS}\nunless max_over_time({STUCK}[{WINDOW}]) > 0"),
)

UNCOMMITTED_PARTITIONS = record(
    "lagexporter_topic:uncommitted_partitions", "If there are any.", sign("uncommitted_partitions")
)
UNCOMMITTED_BACKLOG = record(
    "lagexporter_topic:uncommitted_backlog", "The records in them.", sign("uncommitted_backlog")
)
