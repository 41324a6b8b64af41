"""Alerts about one group on one topic."""

from collections.abc import Callable

from . import wording
from .promql import (
    CLUSTER,
    CONFIRM,
    FOUR_WINDOWS,
    TWO_WINDOWS,
    WINDOW,
    Alert,
    above_for,
    all_of,
    any_of,
    at_most_for,
    firing,
    flag,
    gauge,
    latched,
    latched_on_exporters,
    per_topic,
)
from .records import (
    BATCH,
    BLIND,
    IN_USE,
    LAG,
    LEFT,
    LEFT_FOR_GOOD,
    LOSING,
    STUCK,
    TROUGH,
    UNCOMMITTED_BACKLOG,
    UNCOMMITTED_PARTITIONS,
    WATCHED,
    sign,
)
from .signs import AGE, AGE_AT_MOST, DRAINING, RETENTION, RETENTION_LIMIT

_CONSUMED = f"{IN_USE}\nunless ({LEFT_FOR_GOOD})"
# A team that is paged for its objective hears of the loss too, even if nobody saw the group run.
_WANTED = f"{IN_USE} or {firing('KafkaConsumerLate')}"


def alert(
    name: str,
    severity: str,
    summary: str,
    finding: str,
    *details: str,
    latch: Callable[..., str] = latched,
    starts: str,
    ends: str,
    scope: str = _CONSUMED,
    pending: str | None = CONFIRM,
) -> Alert:
    expr = latch(name, starts=starts, ends=ends, scope=scope)
    return Alert(name, severity, summary, wording.description(finding, details), expr, pending, wording.PAGE)


def _stuck_as(kind: int, rival: str) -> str:
    """Not with `for:`, which a crash loop would restart each time that it turns the one kind into the other."""
    confirmed = f"min_over_time({STUCK}[{CONFIRM}]) > 0 and {STUCK} offset {CONFIRM} > 0"
    return f"{STUCK} == {kind}\nand {confirmed}\nunless {firing(rival)}"


def _grew(now: str, before: str) -> str:
    return f"{now} > {before} * (1 + <<risingGrowthPercent>> / 100)"


_MOVING_AGAIN = at_most_for(STUCK, 0, CONFIRM)
_BLOCKED = gauge("blocked_offsets")
_OBJECTIVE = gauge("objective_seconds")

ALERTS = [
    alert(
        "KafkaConsumerLate",
        "critical",
        "A consumer group misses its objective.",
        "has unread records that are older than its objective.",
        wording.BACKLOG,
        wording.OBJECTIVE,
        wording.CAUSE,
        wording.STUCK_PARTITIONS,
        wording.IF_DROPPED,
        wording.IF_MIRROR,
        latch=latched_on_exporters,
        starts=f"{gauge('late')} == 1",
        ends=any_of(
            at_most_for(gauge("late"), 0, CONFIRM),
            f"max without (status) ({gauge('status')}) unless {_OBJECTIVE}",
        ),
        # In use or not: a job that has not run for days, or a dead listener, is what an objective is there to catch.
        scope=WATCHED,
        pending="<<intervalSeconds>>s",
    ),
    alert(
        "KafkaConsumerLagRising",
        "critical",
        "A consumer group keeps falling behind.",
        "is falling behind: the troughs of its lag rose through three windows of <<windowSeconds>> s.",
        wording.BACKLOG,
        wording.CAUSE,
        starts=all_of(
            _grew(TROUGH, f"{TROUGH} offset {WINDOW}"),
            _grew(f"{TROUGH} offset {WINDOW}", f"{TROUGH} offset {TWO_WINDOWS}"),
            # A load that arrived over several minutes, and now drains, also has rising troughs.
            f"deriv({LAG}[{WINDOW}]) > 0 and {LAG}",
            # Scrapes that drift against the commits turn a saw-tooth into a ramp, but its age stays low.
            sign("aged"),
        )
        # A stall has its own alert. This one would outlast it, and page just after the repair.
        + f"\nunless max_over_time({STUCK}[{TWO_WINDOWS}]) > 0",
        ends=f"{TROUGH} <= {TROUGH} offset {WINDOW} or {LAG} <= <<risingMinLag>>",
    ),
    alert(
        "KafkaConsumerStalled",
        "critical",
        "A consumer owns a partition and makes no progress on it.",
        "has a member that owns a partition with backlog, and its commit does not move.",
        wording.BACKLOG,
        wording.CAUSE,
        wording.STUCK_PARTITIONS,
        starts=_stuck_as(1, "KafkaConsumerStopped"),
        ends=any_of(_MOVING_AGAIN, above_for(STUCK, 1)),
        pending=None,
    ),
    alert(
        "KafkaConsumerStopped",
        "critical",
        "Nothing consumes a topic that was in use.",
        "has backlog on a partition that no member owns, and its commit does not move.",
        wording.BACKLOG,
        wording.CAUSE,
        wording.IF_MIRROR,
        starts=_stuck_as(2, "KafkaConsumerStalled"),
        ends=any_of(_MOVING_AGAIN, at_most_for(STUCK, 1)),
        pending=None,
    ),
    alert(
        "KafkaConsumerLeftTopic",
        "warning",
        "A consumer group no longer subscribes to a topic.",
        "has members, but none subscribes to this topic any more.",
        wording.BACKLOG,
        wording.DROPPED,
        starts=f"{LEFT} and {STUCK}",
        ends=f"{WATCHED} unless {LEFT}",
        scope=IN_USE,
    ),
    alert(
        "KafkaConsumerNeverCommits",
        "critical",
        "A consumer has never committed, and its backlog grows.",
        "has partitions without any commit, and their backlog grows.",
        wording.UNCOMMITTED,
        wording.CAUSE,
        wording.IF_MIRROR,
        starts=all_of(
            f"min_over_time({UNCOMMITTED_BACKLOG}[{WINDOW}])"
            f" > last_over_time({UNCOMMITTED_BACKLOG}[{WINDOW}] offset {TWO_WINDOWS}) > 0",
            f"min_over_time({UNCOMMITTED_BACKLOG}[{TWO_WINDOWS}]) > 0",
            # A consumer that crashes on its first record has no series between its attempts.
            f"({UNCOMMITTED_BACKLOG} or {WATCHED} unless on ({CLUSTER}) {BLIND})",
        )
        # At some time in between, every partition had a commit.
        + f"\nunless count_over_time({LAG}[{TWO_WINDOWS}]) > count_over_time({UNCOMMITTED_BACKLOG}[{TWO_WINDOWS}])"
        + f"\nunless ({LAG} unless {UNCOMMITTED_BACKLOG})\nunless {sign('taking_turns')}"
        # MirrorMaker looks for new topics every 10 minutes, and stores its first position a minute later.
        + f"\nunless ({sign('unmirrored')} unless {UNCOMMITTED_BACKLOG} offset {FOUR_WINDOWS})",
        ends=any_of(
            f"{LAG} unless {UNCOMMITTED_BACKLOG}",
            f"{UNCOMMITTED_BACKLOG} == 0",
            # A quiet partition may stay without a commit when the one that grew has got its own.
            f"{UNCOMMITTED_PARTITIONS} < max_over_time({UNCOMMITTED_PARTITIONS}[{TWO_WINDOWS}])",
        ),
    ),
    alert(
        "KafkaConsumerBacklogOld",
        "warning",
        "A consumer's backlog is old.",
        "has unread records older than <<maxAgeSeconds>> s, and is not about to drain them.",
        wording.BACKLOG,
        wording.CAUSE,
        latch=latched_on_exporters,
        starts=f"{above_for(AGE, '<<maxAgeSeconds>>')}\nunless {_OBJECTIVE}"
        + f"\nunless predict_linear({gauge('lag_sum')}[{TWO_WINDOWS}], <<drainSeconds>>) <= 0"
        + f"\nunless {DRAINING} < <<drainSeconds>>",
        ends=f"{AGE_AT_MOST} <= <<maxAgeSeconds>> or {_OBJECTIVE}",
    ),
    alert(
        "KafkaConsumerRetentionAtRisk",
        "critical",
        "Retention will soon delete unread records.",
        "has unread records that retention will soon delete.",
        wording.BACKLOG,
        wording.TIME_LEFT,
        wording.CAUSE,
        wording.IF_DROPPED,
        starts=sign("at_risk"),
        ends=per_topic(
            any_of(
                # Under retention.bytes a young backlog may be at risk too, and the time left is then absent.
                f"{AGE_AT_MOST} <= {RETENTION_LIMIT}"
                f"\n  and ({gauge('retention_left_seconds')} or {AGE} < <<windowSeconds>>)",
                f"{AGE_AT_MOST} == 0",
                # The topic does not delete by time.
                f"{AGE} and {AGE} offset {TWO_WINDOWS} unless count_over_time({RETENTION}[{TWO_WINDOWS}])",
            )
        )
        + f"\nunless {sign('at_risk', over=WINDOW)} unless {LOSING}",
        scope=f"({_WANTED} unless {BATCH})",
    ),
    alert(
        "KafkaConsumerRecordsLost",
        "critical",
        "Records were deleted before a consumer read them.",
        "has lost records: they were deleted before it read them.",
        wording.LOST,
        wording.CAUSE,
        wording.IF_DROPPED,
        # The consumer hides the loss with its next commit, so one sighting has to be enough.
        starts=LOSING,
        # Kafka deletes a segment at a time. While the risk lasts, the next one is no news.
        ends=f"{STUCK} and {STUCK} offset {WINDOW} unless count_over_time({LOSING}[{WINDOW}])"
        f"\nunless {firing('KafkaConsumerRetentionAtRisk')}",
        scope=f"({_WANTED} or {BATCH})",
        pending=None,
    ),
    alert(
        "KafkaConsumerCommitAhead",
        "warning",
        "A commit is beyond the end of the log.",
        "has a commit beyond the end of the log, so records will be skipped or the position reset.",
        latch=latched_on_exporters,
        starts=above_for(gauge("ahead_offsets"), 0),
        ends=f"{gauge('ahead_offsets')} == 0",
    ),
    alert(
        "KafkaConsumerAbandoned",
        "info",
        "A consumer group seems to be abandoned.",
        "has backlog, and no member or new commit was seen on it, or none in the last <<activeSeconds>> s.",
        starts=f"{STUCK} > 0",
        ends=_MOVING_AGAIN,
        scope=f"{WATCHED} unless {IN_USE} unless {BATCH}",
    ),
    alert(
        "KafkaTransactionHanging",
        "warning",
        "A producer's open transaction blocks a consumer.",
        "cannot read past a transaction that a producer has left open."
        " Find it with kafka-transactions.sh find-hanging.",
        wording.BACKLOG,
        wording.BLOCKED,
        latch=latched_on_exporters,
        starts=flag("cause", "open_transaction"),
        # A new exporter needs two polls to see that a commit is blocked.
        ends=at_most_for(_BLOCKED, 0, CONFIRM),
    ),
]
