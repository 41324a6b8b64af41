"""The kinds of panel that both dashboards use. In all of them, missing data is a gap or a dash, never 0."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    BigValueGraphMode,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from .variables import DATASOURCE, Scope

OVERVIEW_UID = "lagexporter-overview"
GROUP_UID = "lagexporter-group"
# What a link to the other dashboard takes along.
KEPT = "${datasource:queryparam}&${filters:queryparam}"

DASH = model.SpecialValueMap(
    options=model.DashboardSpecialValueMapOptions(
        match=model.SpecialValueMatch.NULL_AND_NAN, result=model.ValueMappingResult(text="-", color="text")
    )
)


LATE = model.ValueMap(
    options={
        "0": model.ValueMappingResult(text="on time", color="green"),
        "1": model.ValueMappingResult(text="late", color="red"),
    }
)


def board(uid: str, title: str, description: str, scope: Scope) -> dashboard.Dashboard:
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["kafka", "lagexporter"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
    )
    scope.add_variables(built)
    return built


def link(title: str, url: str) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(title).type(model.DashboardLinkType.LINK).url(url).keep_time(True)


def range_query(expr: str, legend: str, ref_id: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref_id).expr(expr).legend_format(legend).range()


def graph(
    title: str, description: str, unit: str, lines: Mapping[str, str], span: int = 12
) -> timeseries.Panel:
    """`lines` maps each legend to its query."""
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .targets([range_query(lines[each], each, ascii_uppercase[index]) for index, each in enumerate(lines)])
        .unit(unit)
        .span_nulls(False)
        .show_points(VisibilityMode.AUTO)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(LegendDisplayMode.LIST)
            .placement(LegendPlacement.BOTTOM)
        )
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING))
        .span(span)
        .height(8)
    )


def timeline(title: str, description: str, expr: str, words: list[model.ValueMapping]) -> statetimeline.Panel:
    """A band for each topic."""
    return (
        statetimeline.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .with_target(range_query(expr, "{{topic}}"))
        .unit("none")
        .mappings(words)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text"))
        .legend(common.VizLegendOptions().show_legend(False))
        .span_nulls(False)
        .span(24)
        .height(5)
    )


def figure(
    title: str, description: str, unit: str, expr: str, *, red_from: float | None = None
) -> stat.Panel:
    """One number, as it is now: a range query would go on showing the last one that there was."""
    steps = [model.Threshold(color="text")]
    if red_from is not None:
        steps.append(model.Threshold(value=red_from, color="red"))
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(expr).instant())
        .unit(unit)
        .no_value("unknown")
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def time_spent_late(scope: Scope, by: str) -> str:
    """Seconds in the dashboard's time range. A group's topics tend to be late together, so they do not add up.

    It is summed step by step, since the increase of any one series ends with its pod.
    """
    share = f"avg by ({by}, topic) (rate({scope.of_topics('late_seconds_total')}[$__rate_interval]))"
    steps = "[$__range:$__interval]"
    # When Grafana adds a label to the query, it takes $__interval_ms for a metric's name.
    step_seconds = f"scalar(idelta(vector(time()){steps}))"
    return f"sum_over_time((max by ({by}) ({share})){steps}) * {step_seconds}"


def grid(title: str, description: str, rows: str, columns: list[str]) -> table.Panel:
    """A table with a row for each series of `rows`, and the fields `Value #A`, `Value #B`, ... for `columns`.

    Each query is filled up with NaN, since Grafana drops or renames the column of one that returns nothing.
    """
    filled = [f"({column})\nor ({rows}) * NaN" for column in columns]
    return listing(title, description, *filled).mappings([DASH]).with_transformation(step("merge"))


def listing(title: str, description: str, *exprs: str) -> table.Panel:
    """A table of the series as they are now. The field of a sole query is `Value`."""
    queries = [
        prometheus.Dataquery()
        .ref_id(ascii_uppercase[index])
        .expr(expr)
        .format(PromQueryFormat.TABLE)
        .instant()
        for index, expr in enumerate(exprs)
    ]
    return table.Panel().title(title).description(description).datasource(DATASOURCE).targets(list(queries))


def step(kind: str, **options: Any) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=kind, options=options)


def headers(names: Mapping[str, str]) -> model.DataTransformerConfig:
    """Order and rename the fields of a table."""
    order = {field: index for index, field in enumerate(names)}
    return step("organize", excludeByName={"Time": True}, indexByName=order, renameByName=dict(names))


def setting(name: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(id_val=name, value=value)
