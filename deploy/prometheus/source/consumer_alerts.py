"""Alerts about one group on one topic."""

from .promql import (
    CONFIRM,
    SAME_CLUSTER,
    TWO_WINDOWS,
    WINDOW,
    Alert,
    above_for,
    all_of,
    any_of,
    block,
    latched,
    zero_for,
)
from .records import (
    AGE,
    AGE_AT_MOST,
    AHEAD,
    BLIND,
    GROWING,
    IN_USE,
    LAG,
    LOSING,
    RETENTION,
    STOPPED,
    STUCK,
    TROUGH,
    UNCOMMITTED_BACKLOG,
    UNCOMMITTED_PARTITIONS,
    WATCHED,
)


def alert(
    name: str,
    severity: str,
    summary: str,
    description: str,
    *,
    starts: str,
    ends: str,
    scope: str = all_of(WATCHED, IN_USE),
    pending: str | None = CONFIRM,
) -> Alert:
    subject = (
        'Group {{ printf "%q" $labels.consumergroup }} on topic {{ $labels.topic }}'
        "{{ with $labels.kafka_cluster }} in {{ . }}{{ end }}"
    )
    expr = latched(name, starts=starts, ends=ends, scope=scope)
    return Alert(name, severity, summary, f"{subject} {description}", expr, pending)


_MOVING_AGAIN = block(zero_for(STUCK, CONFIRM))
_OWNERLESS_SHARE = f"avg_over_time({STOPPED}[{WINDOW}])"
_RETENTION_LIMIT = f"{RETENTION} * <<retentionUsedPercent>> / 100"

ALERTS = [
    alert(
        "KafkaConsumerLagRising",
        "critical",
        "A consumer group keeps falling behind.",
        "is falling behind: the troughs of its lag rose through three windows of <<windowSeconds>> s.",
        starts=all_of(
            GROWING,
            f"{GROWING} offset {WINDOW}",
            # A load that arrived over several minutes, and now drains, also has rising troughs.
            f"deriv({LAG}[{WINDOW}]) > 0",
            # Scrapes that drift against the commits turn a saw-tooth into a ramp, but its age stays low.
            f"min_over_time({AGE}[{WINDOW}]) > <<risingMinAgeSeconds>>",
            LAG,
        ),
        ends=any_of(f"{TROUGH} <= {TROUGH} offset {WINDOW}", f"{LAG} <= <<risingMinLag>>"),
    ),
    alert(
        "KafkaConsumerStalled",
        "critical",
        "A consumer owns a partition and makes no progress on it.",
        "has a member that owns a partition with backlog, and its commit does not move.",
        starts=all_of(above_for(STUCK, 0), f"{_OWNERLESS_SHARE} < 0.5"),
        ends=any_of(_MOVING_AGAIN, block(above_for(STOPPED, 0))),
    ),
    alert(
        "KafkaConsumerStopped",
        "critical",
        "Nothing consumes a topic that was in use.",
        "has backlog on a partition that no member owns, and its commit does not move.",
        starts=all_of(above_for(STUCK, 0), f"{_OWNERLESS_SHARE} >= 0.5"),
        ends=any_of(_MOVING_AGAIN, block(zero_for(STOPPED))),
    ),
    alert(
        "KafkaConsumerNeverCommits",
        "critical",
        "A consumer has never committed, and its backlog grows.",
        "has partitions without any commit, and their backlog grows.",
        starts=all_of(
            f"min_over_time({UNCOMMITTED_BACKLOG}[{WINDOW}])"
            f" > last_over_time({UNCOMMITTED_BACKLOG}[{WINDOW}] offset {TWO_WINDOWS}) > 0",
            f"min_over_time({UNCOMMITTED_BACKLOG}[{TWO_WINDOWS}]) > 0",
            # A consumer that crashes on its first record has no series between its attempts.
            f"({UNCOMMITTED_BACKLOG} or ({WATCHED} unless {SAME_CLUSTER} {BLIND}))",
        ),
        ends=any_of(
            f"{UNCOMMITTED_BACKLOG} == 0",
            # A quiet partition may stay without a commit when the one that grew has got its own.
            f"{UNCOMMITTED_PARTITIONS} < max_over_time({UNCOMMITTED_PARTITIONS}[{TWO_WINDOWS}])",
        ),
    ),
    alert(
        "KafkaConsumerBacklogOld",
        "warning",
        "A consumer's backlog is older than the objective.",
        "has unread records older than <<maxAgeSeconds>> s, and is not about to drain them.",
        starts=above_for(AGE, "<<maxAgeSeconds>>")
        + f"\nunless predict_linear({LAG}[{TWO_WINDOWS}], <<drainSeconds>>) <= 0",
        ends=f"{AGE_AT_MOST} <= <<maxAgeSeconds>>",
    ),
    alert(
        "KafkaConsumerRetentionAtRisk",
        "critical",
        "Retention will soon delete unread records.",
        "has unread records that have used over <<retentionUsedPercent>>% of the topic's retention time.",
        starts=f"{AGE} > {_RETENTION_LIMIT}",
        ends=any_of(
            f"{AGE_AT_MOST} <= {_RETENTION_LIMIT}",
            f"{AGE_AT_MOST} == 0",
            # The topic no longer deletes by time.
            f"({AGE} and {AGE} offset {WINDOW} unless count_over_time({RETENTION}[{TWO_WINDOWS}]))",
        ),
    ),
    alert(
        "KafkaConsumerRecordsLost",
        "critical",
        "Records were deleted before a consumer read them.",
        "has a commit below the start of the log: records were deleted before it read them.",
        # The consumer hides the loss with its next commit, so one sighting has to be enough.
        starts=f"{LOSING} == 1",
        ends=zero_for(LOSING),
        pending=None,
    ),
    alert(
        "KafkaConsumerCommitAhead",
        "warning",
        "A commit is beyond the end of the log.",
        "has a commit beyond the end of the log, so records will be skipped or the position reset.",
        starts=above_for(AHEAD, 0),
        ends=f"{AHEAD} == 0",
    ),
    alert(
        "KafkaConsumerAbandoned",
        "info",
        "A consumer group seems to be abandoned.",
        "has backlog, and no member or new commit was seen in the last <<activeSeconds>> s.",
        starts=above_for(STUCK, 0),
        ends=_MOVING_AGAIN,
        scope=f"({WATCHED} unless {IN_USE})",
    ),
]
