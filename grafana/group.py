"""One group: the table of kafka-consumer-groups.sh, and how it came to be."""

from grafana_foundation_sdk.builders import dashboard, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models.common import LineInterpolation

from . import causes, statuses
from .panels import (
    GROUP_UID,
    KEPT,
    LATE,
    OVERVIEW_UID,
    board,
    figure,
    graph,
    grid,
    headers,
    link,
    setting,
    step,
    time_spent_late,
    timeline,
)
from .variables import Scope

SCOPE = Scope(several=False)
ROW = "consumergroup, topic, partition"
_DASHED_RED = [
    setting("custom.lineStyle", {"fill": "dash", "dash": [10, 10]}),
    setting("color", {"mode": "fixed", "fixedColor": "red"}),
]

# Replicas poll at different moments. Figures from just one of them add up; a whole poll beats a newer one.
_BEST_EXPORTER = (
    f"topk(1, ({SCOPE.of_cluster('lagexporter_last_success_timestamp_seconds')}"
    f" + {SCOPE.of_cluster('lagexporter_poll_complete')} * 60)"
    f" and on (job, instance) {SCOPE.of_group('info')})"
)


def _one(expr: str, by: str) -> str:
    """The series of that one exporter, with only these labels."""
    return f"max by ({by}) (({expr}) and on (job, instance) {_BEST_EXPORTER})"


# A share group's offset trails what it has acknowledged, so offset plus lag is not its log end.
_SHARE_GROUP = SCOPE.of_group("info", 'type="share"')
_LOG_ENDS = SCOPE.of_partitions("kafka_topic_partition_current_offset")
_INPUT = SCOPE.of_partitions("kafka_topic_partition_current_offset", "deriv({}[$__rate_interval])")


def _unless_share(expr: str, instead: str) -> str:
    return f"{expr} unless on () {_SHARE_GROUP}\nor ({instead}) and on () {_SHARE_GROUP}"


def _over_committed(per_partition: str) -> str:
    """The sum of one of the topic's own figures, over the partitions on which the group has an offset."""
    committed = SCOPE.of_topics("current_offset")
    return (
        f"sum by (topic) (max by (topic, partition) ({per_partition}) and on (topic, partition) {committed})"
    )


def _per_topic(gauge: str) -> str:
    return _one(SCOPE.of_topics(gauge), "topic")


def _partitions() -> table.Panel:
    commit, lag = SCOPE.of_topics("current_offset"), SCOPE.of_topics("lag")
    log_end = (
        f"max by (topic, partition) ({_LOG_ENDS})\n"
        f"* on (topic) group_left (consumergroup) group by (consumergroup, topic) ({SCOPE.of_topics('status')})"
    )
    # The topic's own series may come from another shard's poll, so they are only for what this cannot give.
    # Lag is never negative, which hides the end from a commit that is beyond it.
    exact_lag = f"{lag} > 0 or ({lag} and ignoring (partition) {SCOPE.of_topics('ahead_offsets')} == 0)"
    exact_end = f"{_one(f'{commit} + ({exact_lag})', ROW)} unless on () {_SHARE_GROUP}"
    return (
        grid(
            "Partitions",
            "What kafka-consumer-groups.sh --describe prints. A dash is a partition without a commit, or one "
            "that could not be read. Empty for groups exported with --metrics.detail=topic.",
            f"{_one(commit, ROW)}\nor {log_end}",
            [_one(commit, ROW), f"{exact_end}\nor {log_end}", _one(lag, ROW)],
        )
        .with_transformation(
            step("convertFieldType", conversions=[{"targetField": "partition", "destinationType": "number"}])
        )
        # Each sort is by one field, and keeps the order of ties.
        .with_transformation(step("sortBy", sort=[{"field": "partition"}]))
        .with_transformation(step("sortBy", sort=[{"field": "topic"}]))
        .with_transformation(
            headers(
                {
                    "consumergroup": "GROUP",
                    "topic": "TOPIC",
                    "partition": "PARTITION",
                    "Value #A": "CURRENT-OFFSET",
                    "Value #B": "LOG-END-OFFSET",
                    "Value #C": "LAG",
                }
            )
        )
        .unit("none")
        .decimals(0)
    )


def _total() -> stat.Panel:
    """A panel of its own, since a table's footer would add up what is left when a partition is unreadable."""
    whole = f"{_one(SCOPE.of_group('unknown_partitions'), 'consumergroup')} == 0"
    return figure(
        "Total lag",
        "The sum of LAG. Unknown while a committed partition cannot be read, or if there is no commit.",
        "locale",
        f"sum({_per_topic('lag_sum')}) and on () {whole}",
    )


def _time_late() -> stat.Panel:
    return figure(
        "Time spent late",
        "For how long the backlog was older than the policy's objective, in the chosen time range.",
        "s",
        time_spent_late(SCOPE, "consumergroup"),
        red_from=1,
    ).no_value("none known")


def _timelines() -> list[statetimeline.Panel]:
    return [
        timeline(
            "Status",
            "The status on each topic. If replicas disagree, the worse one.",
            statuses.worst(SCOPE, "topic"),
            statuses.words(),
        ),
        timeline(
            "Cause",
            "Why the group is behind on each topic. Empty while it is not.",
            causes.first(SCOPE, "topic"),
            causes.words(),
        ),
        timeline(
            "Lateness",
            "Whether the backlog is older than the policy's objective. Empty without one, or while that is unknown.",
            _per_topic("late"),
            [LATE],
        ),
    ]


def _rate(*terms: tuple[str, str]) -> str:
    """Per second, for a signed sum of gauges. rate() would take a reset of the offsets for a huge burst."""
    slope = " ".join(f"{sign} deriv({SCOPE.of_topics(gauge)}[$__rate_interval])" for sign, gauge in terms)
    # A partition's first commit makes the sums jump.
    jumped = f"changes({SCOPE.of_topics('uncommitted_partitions')}[$__rate_interval]) > 0"
    now = SCOPE.of_topics("lag_sum")
    return _one(f"round({slope.removeprefix('+ ')}, 0.001) >= 0 and {now} unless {jumped}", "topic")


def _graphs() -> list[timeseries.Panel]:
    commit, lag, ahead = (
        SCOPE.of_topics(each) for each in ("current_offset_sum", "lag_sum", "ahead_offsets")
    )
    oldest = f"{SCOPE.of_topics('lag_seconds')} + {SCOPE.of_topics('lag_uncertainty_seconds')} < Inf"
    share_input = _over_committed(_INPUT)
    share_output = f"{share_input} - {_one(f'deriv({lag}[$__rate_interval])', 'topic')}"
    rebalances, overtaken = SCOPE.of_group("rebalances_total"), SCOPE.of_topics("overtaken_total")
    return [
        graph(
            "Commit and log end",
            "Sums over each topic's committed partitions. The distance is the lag; a reset shows as a drop. "
            "A share group's offset trails, so there the distance is more than the lag.",
            "locale",
            {
                "{{topic}} commit": _one(commit, "topic"),
                "{{topic}} log end": _unless_share(
                    _one(f"{commit} + {lag} - {ahead}", "topic"), _over_committed(_LOG_ENDS)
                ),
            },
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        graph(
            "Lag by partition",
            "One line that leaves the others is a stuck or hot partition. By topic, with --metrics.detail=topic.",
            "short",
            {
                "{{topic}} {{partition}}": f"{_one(SCOPE.of_topics('lag'), 'topic, partition')}\n"
                f"or on (topic) {_per_topic('lag_sum')}"
            },
        ).min(0),
        graph(
            "Age of the oldest unread record",
            "The true age lies between the two bounds. The upper one has a gap while the exporter still searches. "
            "The dashed line is the policy's objective.",
            "s",
            {
                "{{topic}} at least": _per_topic("lag_seconds"),
                "{{topic}} at most": _one(oldest, "topic"),
                "{{topic}} objective": _per_topic("objective_seconds"),
            },
        )
        .min(0)
        .override_by_query("C", _DASHED_RED),
        graph(
            "Produced and consumed",
            "Offsets per second on the committed partitions. A reset of the commits leaves a gap. "
            "A consumer that commits seldom shows as spikes.",
            "suffix:/s",
            {
                "{{topic}} produced": _unless_share(
                    _rate(("+", "current_offset_sum"), ("+", "lag_sum"), ("-", "ahead_offsets")),
                    f"round({share_input}, 0.001) >= 0",
                ),
                "{{topic}} consumed": _unless_share(
                    _rate(("+", "current_offset_sum")), f"round({share_output}, 0.001) >= 0"
                ),
            },
        ).min(0),
        graph(
            "Time to catch up, or to lose records",
            "At present rates: until the backlog is gone, and until the log start passes a commit. "
            "Each is empty while it will not happen, or is unknown.",
            "s",
            {
                "{{topic}} caught up in": _per_topic("catch_up_seconds"),
                "{{topic}} loss in": _per_topic("time_to_loss_seconds"),
            },
        ).min(0),
        graph(
            "Overtaken by retention",
            "Polls per minute in which records were deleted unread, even where the next commit hid the loss.",
            "suffix:/min",
            {"{{topic}}": f"max by (topic) (rate({overtaken}[$__rate_interval])) * 60"},
        ).min(0),
        graph(
            "Members",
            "An idle member owns no partition: the group has more members than partitions. "
            "Needed is how many would keep up, and is known only while some member is busy.",
            "none",
            {
                "members": _one(SCOPE.of_group("members"), "consumergroup"),
                "idle": _one(SCOPE.of_group("idle_members"), "consumergroup"),
                "needed": _one(SCOPE.of_group("members_needed"), "consumergroup"),
            },
        )
        .line_interpolation(LineInterpolation.STEP_AFTER)
        .decimals(0)
        .min(0),
        graph(
            "Rebalances",
            "Rebalances per minute. For a classic group this is a lower bound.",
            "suffix:/min",
            {"rebalances": f"max(rate({rebalances}[$__rate_interval])) * 60"},
        ).min(0),
        graph(
            "Blocked by a transaction",
            "Offsets behind an open transaction at which the group's commit stands. Not for share groups.",
            "short",
            {"{{topic}}": _per_topic("blocked_offsets")},
        ).min(0),
        graph(
            "What lag does not show",
            "Records in partitions without a commit, deleted before they were read, or about to be skipped.",
            "short",
            {
                "{{topic}} uncommitted": _per_topic("uncommitted_backlog"),
                "{{topic}} lost": _per_topic("lost_offsets"),
                "{{topic}} ahead": _per_topic("ahead_offsets"),
            },
        ).min(0),
    ]


def build() -> dashboard.Dashboard:
    built = board(GROUP_UID, "Kafka consumer lag: group", __doc__, SCOPE)
    built.link(link("All groups", f"/d/{OVERVIEW_UID}?{KEPT}"))
    built.with_panel(_partitions().span(18).height(10))
    for number in _total(), _time_late():
        built.with_panel(number.span(3).height(10))
    for panel in [*_timelines(), *_graphs()]:
        built.with_panel(panel)
    return built
