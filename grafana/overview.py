"""Which groups need attention, and whether the exporter can be believed."""

from grafana_foundation_sdk.builders import dashboard, stat, table
from grafana_foundation_sdk.models import dashboard as model

from . import causes, statuses
from .panels import (
    DASH,
    GROUP_UID,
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
)
from .variables import CLUSTER_LABELS, Scope

SCOPE = Scope(several=True)
GROUP = f"{CLUSTER_LABELS}, consumergroup"

GROUPS = f"group by ({GROUP}) ({SCOPE.of_topics('status')})"
RANK = statuses.worst(SCOPE, GROUP)
AGE = f"max by ({GROUP}) ({SCOPE.of_topics('lag_seconds')})"
# On time only if that is known for every topic with an objective.
_LATE, _OBJECTIVES = (
    f"max by ({GROUP}, topic) ({SCOPE.of_topics(each)})" for each in ("late", "objective_seconds")
)
IS_LATE = f"max by ({GROUP}) ({_LATE} == 1)"
LATENESS = f"{IS_LATE}\nor max by ({GROUP}) ({_LATE}) unless on ({GROUP}) ({_OBJECTIVES} unless {_LATE})"
# kafka_exporter has a lag_sum too, but not the count that proves it whole.
TOTAL_LAG = (
    f"sum by ({GROUP}) (max by ({GROUP}, topic) ({SCOPE.of_topics('lag_sum')}))\n"
    f"and min by ({GROUP}) ({SCOPE.of_group('unknown_partitions')}) == 0"
)
_NOT_DRAINING = SCOPE.of_topics("status", 'status!~"caught_up|catching_up|warming_up"')
CATCH_UP = (
    f"max by ({GROUP}) ({SCOPE.of_topics('catch_up_seconds')})\nunless group by ({GROUP}) ({_NOT_DRAINING})"
)

_ROW_TO_GROUP = f"/d/{GROUP_UID}?${{datasource:queryparam}}&${{__url_time_range}}" + "".join(
    f"&var-{variable}=${{__data.fields.{label}:percentencode}}"
    for variable, label in [
        ("job", "job"),
        ("namespace", "namespace"),
        ("cluster", "kafka_cluster"),
        ("group", "consumergroup"),
    ]
)


def _groups() -> table.Panel:
    # Grafana sorts by one field, so lateness and the age go into the status as a fraction.
    order = f"{RANK}\n+ ({IS_LATE} * 0.5 or {GROUPS} * 0)\n+ (0.4 - 0.4 / (1 + {AGE} / 3600) or {GROUPS} * 0)"
    return (
        grid(
            "Groups, worst first",
            "Each group's worst status over its topics, then the late ones, then the oldest backlog. "
            "A dash means unknown, or that the figure does not apply. Click a group for its partitions.",
            GROUPS,
            [order, TOTAL_LAG, AGE, CATCH_UP, LATENESS, causes.first(SCOPE, GROUP)],
        )
        .with_transformation(step("sortBy", sort=[{"field": "Value #A", "desc": True}]))
        .with_transformation(
            headers(
                {
                    "consumergroup": "Group",
                    "Value #A": "Status",
                    "Value #B": "Total lag",
                    "Value #C": "Age",
                    "Value #D": "Time to catch up",
                    "Value #E": "Objective",
                    "Value #F": "Cause",
                    "kafka_cluster": "Cluster",
                    "namespace": "Namespace",
                    "job": "Job",
                }
            )
        )
        .override_by_name("Group", [setting("links", [{"title": "Open this group", "url": _ROW_TO_GROUP}])])
        .override_by_name(
            "Status",
            [setting("mappings", statuses.words()), setting("custom.cellOptions", {"type": "color-text"})],
        )
        .override_by_name(
            "Objective",
            [setting("mappings", [LATE, DASH]), setting("custom.cellOptions", {"type": "color-text"})],
        )
        .override_by_name("Cause", [setting("mappings", [*causes.words(), DASH])])
        .override_by_name("Total lag", [setting("unit", "locale")])
        .override_by_name("Age", [setting("unit", "s")])
        .override_by_name("Time to catch up", [setting("unit", "s")])
        .span(24)
        .height(12)
    )


def _all_exporters(title: str, description: str, metric: str) -> stat.Panel:
    """Yes or no. An exporter that can no longer be scraped is a no."""
    selected = SCOPE.of_cluster(metric)
    expr = f"min({selected} or (up == 0 and on (job, instance) last_over_time({selected}[1d])))"
    answers = {
        "0": model.ValueMappingResult(text="no", color="red"),
        "1": model.ValueMappingResult(text="yes", color="green"),
    }
    return figure(title, description, "none", expr).mappings([model.ValueMap(options=answers)])


def _figures() -> list[stat.Panel]:
    last_success = SCOPE.of_cluster("lagexporter_last_success_timestamp_seconds")
    return [
        figure(
            "Groups that need attention",
            "Groups that are late, or whose worst status is not caught up, steady, catching up or warming up.",
            "none",
            f"sum({IS_LATE} or {RANK} >= bool {statuses.NEEDS_ATTENTION})",
            red_from=1,
        ),
        figure(
            "Late groups",
            "Groups whose backlog is older than their policy's objective.",
            "none",
            f"sum({LATENESS})",
            red_from=1,
        ).no_value("none known"),
        _all_exporters(
            "Kafka reached",
            "Whether every exporter is scraped, and its last poll reached Kafka.",
            "lagexporter_up",
        ),
        _all_exporters(
            "Everything read",
            "Whether the last poll of every exporter was whole. If not, groups or figures are missing below.",
            "lagexporter_poll_complete",
        ),
        figure(
            "Last good poll",
            "How long ago Kafka was reached, for the exporter that has waited longest.",
            "s",
            f"max(time() - ({last_success} > 0))",
            red_from=120,
        ),
    ]


def build() -> dashboard.Dashboard:
    built = board(OVERVIEW_UID, "Kafka consumer lag: overview", __doc__, SCOPE)
    built.link(link("One group", f"/d/{GROUP_UID}?${{datasource:queryparam}}"))
    for number, span in zip(_figures(), [6, 4, 4, 5, 5], strict=True):
        built.with_panel(number.span(span).height(4))
    built.with_panel(_groups())

    group = "{{consumergroup}} {{kafka_cluster}}"
    exporter = "{{instance}} {{kafka_cluster}}"
    errors = SCOPE.of_cluster("lagexporter_poll_errors_total")
    built.with_panel(
        graph(
            "Largest lag",
            "The ten groups with the most records to read, at each moment.",
            "short",
            {group: f"topk(10, {TOTAL_LAG})"},
        ).min(0)
    )
    built.with_panel(
        graph(
            "Oldest backlog",
            "The ten groups with the oldest unread record, at each moment. It is at least this old.",
            "s",
            {group: f"topk(10, {AGE})"},
        ).min(0)
    )
    built.with_row(dashboard.Row("The exporter"))
    for panel in [
        graph(
            "Poll duration",
            "How long each exporter's last poll took.",
            "s",
            {exporter: SCOPE.of_cluster("lagexporter_poll_duration_seconds")},
        ),
        graph(
            "Groups by result",
            "Groups that each exporter read, was denied, failed to read, or left out by its filters.",
            "short",
            {f"{{{{result}}}} {exporter}": SCOPE.of_cluster("lagexporter_groups")},
        ),
        graph(
            "Poll errors",
            "Errors per second, by the stage of the poll and the reason. The exporter's log has the details.",
            "ops",
            {f"{{{{stage}}}}: {{{{reason}}}} {exporter}": f"rate({errors}[$__rate_interval])"},
        ).no_value("No errors reported"),
    ]:
        built.with_panel(panel.min(0).span(8))
    return built
