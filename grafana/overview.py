"""Which groups need attention, and whether the exporter can be believed."""

from grafana_foundation_sdk.builders import dashboard, stat, table
from grafana_foundation_sdk.models import dashboard as model

from . import causes, statuses
from .panels import (
    DASH,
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
    listing,
    setting,
    step,
    time_spent_late,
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
_RELOADED = SCOPE.of_processes("lagexporter_config_last_reload_successful")
_POLICY_FILES = SCOPE.of_processes("lagexporter_policy_file_valid")

_ROW_TO_GROUP = f"/d/{GROUP_UID}?{KEPT}&${{__url_time_range}}" + "".join(
    f"&var-{variable}=${{__data.fields.{label}:percentencode}}"
    for variable, label in [
        ("job", "job"),
        ("namespace", "namespace"),
        ("cluster", "kafka_cluster"),
        ("group", "consumergroup"),
    ]
)
_OPENS_GROUP = setting("links", [{"title": "Open this group", "url": _ROW_TO_GROUP}])
_CLUSTER_HEADERS = {"kafka_cluster": "Cluster", "namespace": "Namespace", "job": "Job"}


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
                    **_CLUSTER_HEADERS,
                }
            )
        )
        .override_by_name("Group", [_OPENS_GROUP])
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


def _longest_late() -> table.Panel:
    return (
        listing(
            "Longest time late",
            "The ten groups that missed their policy's objective for longest, in the chosen time range.",
            f"topk(10, {time_spent_late(SCOPE, GROUP)} > 0)",
        )
        .with_transformation(step("sortBy", sort=[{"field": "Value", "desc": True}]))
        .with_transformation(headers({"consumergroup": "Group", "Value": "Late for", **_CLUSTER_HEADERS}))
        .override_by_name("Group", [_OPENS_GROUP])
        .override_by_name("Late for", [setting("unit", "s")])
    )


def _in_every_exporter(metric: str) -> str:
    """An exporter that can no longer be scraped is a no."""
    seen = SCOPE.of_exporters(metric, "last_over_time({}[1d])")
    return f"min({SCOPE.of_exporters(metric)} or (up == 0 and on (job, instance) {seen}))"


def _yes_or_no(title: str, description: str, expr: str) -> stat.Panel:
    answers = {
        "0": model.ValueMappingResult(text="no", color="red"),
        "1": model.ValueMappingResult(text="yes", color="green"),
    }
    return figure(title, description, "none", expr).mappings([model.ValueMap(options=answers)])


def _figures() -> list[stat.Panel]:
    last_success = SCOPE.of_exporters("lagexporter_last_success_timestamp_seconds")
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
        _yes_or_no(
            "Kafka reached",
            "Whether every exporter is scraped, and its last poll reached Kafka.",
            _in_every_exporter("lagexporter_up"),
        ),
        _yes_or_no(
            "Everything read",
            "Whether the last poll of every exporter was whole. If not, groups or figures are missing below.",
            _in_every_exporter("lagexporter_poll_complete"),
        ),
        _yes_or_no(
            "Settings loaded",
            "No while a reload has failed or a policy file is bad. The last good settings stay in force.",
            f"min({_RELOADED} or {_POLICY_FILES})",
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
    built.link(link("One group", f"/d/{GROUP_UID}?{KEPT}"))
    for number in _figures():
        built.with_panel(number.span(4).height(4))
    built.with_panel(_groups())

    group = "{{consumergroup}} {{kafka_cluster}}"
    exporter = "{{instance}} {{kafka_cluster}}"
    errors = SCOPE.of_exporters("lagexporter_poll_errors_total", "rate({}[$__rate_interval])")
    built.with_panel(
        graph(
            "Largest lag",
            "The ten groups with the most records to read, at each moment.",
            "short",
            {group: f"topk(10, {TOTAL_LAG})"},
            span=8,
        ).min(0)
    )
    built.with_panel(
        graph(
            "Oldest backlog",
            "The ten groups with the oldest unread record, at each moment. It is at least this old.",
            "s",
            {group: f"topk(10, {AGE})"},
            span=8,
        ).min(0)
    )
    built.with_panel(_longest_late().span(8).height(8))
    built.with_row(dashboard.Row("The exporter"))
    for panel in [
        graph(
            "Poll duration",
            "How long each exporter's last poll took.",
            "s",
            {exporter: SCOPE.of_exporters("lagexporter_poll_duration_seconds")},
        ),
        graph(
            "Groups by result",
            "Groups that each exporter read, was denied, failed to read, or left out by its filters.",
            "short",
            {f"{{{{result}}}} {exporter}": SCOPE.of_exporters("lagexporter_groups")},
        ),
        graph(
            "Poll errors",
            "Errors per second, by the stage of the poll and the reason. The exporter's log has the details.",
            "ops",
            {f"{{{{stage}}}}: {{{{reason}}}} {exporter}": errors},
        ).no_value("No errors reported"),
        graph(
            "Failed reloads",
            "1 while an exporter's settings, or a policy file that they include, are bad. Its log says why.",
            "none",
            {
                "settings {{instance}}": f"1 - {_RELOADED}",
                "{{file}} {{instance}}": f"1 - {_POLICY_FILES} > 0",
            },
        )
        .decimals(0)
        .max(1),
    ]:
        built.with_panel(panel.min(0).span(6))
    return built
