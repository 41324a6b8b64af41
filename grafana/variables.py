"""The dashboards' variables, and the matchers that use them.

Values go into PromQL's raw strings. Grafana's default escaping depends on a feature toggle, and mangles names
with a quote or a line break. A raw string takes all but a backtick, so such names are not offered.
"""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableRefresh, VariableSort

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")

# What tells clusters apart. Any of them may be absent.
CLUSTER_LABELS = "job, namespace, kafka_cluster"


@dataclass(frozen=True)
class Variable:
    name: str
    label: str
    several: bool

    @property
    def matcher(self) -> str:
        if self.several:
            return f"{self.label}=~`${{{self.name}:regex}}`"
        return f"{self.label}=`${{{self.name}:raw}}`"

    def offered_from(self, metric: str, earlier: list["Variable"]) -> dashboard.QueryVariable:
        matchers = ", ".join([*(each.matcher for each in earlier), f'{self.label}!~"(?s).*\\\\x60.*"'])
        query = f"label_values({metric}{{{matchers}}}, {self.label})"
        built = (
            dashboard.QueryVariable(self.name)
            .label(self.name.capitalize())
            .datasource(DATASOURCE)
            .query(query)
            .definition(query)
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(VariableSort.ALPHABETICAL_ASC)
            .allow_custom_value(False)
        )
        if self.several:
            # Unlike the list of values, this also matches where the label is absent.
            built.multi(True).include_all(True).all_value("(?s).*")
            built.current(VariableOption(text="All", value="$__all"))
        return built


class Scope:
    """What a dashboard shows: any number of clusters and groups, or one of each."""

    def __init__(self, *, several: bool) -> None:
        self._cluster = [
            Variable("job", "job", several),
            Variable("namespace", "namespace", several),
            Variable("cluster", "kafka_cluster", several),
        ]
        self._team = Variable("team", "team", several=True)
        # With one group the team only shortens the list, so that its graphs go on through a change of team.
        self._groups = [self._team] if several else []
        self._group = Variable("group", "consumergroup", several)
        self._groups.append(self._group)
        self._topic = Variable("topic", "topic", several=True)

    def add_variables(self, board: dashboard.Dashboard) -> None:
        board.with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        for index, variable in enumerate(self._cluster):
            board.with_variable(variable.offered_from("lagexporter_up", self._cluster[:index]))
        board.with_variable(self._team.offered_from("kafka_consumergroup_info", self._cluster))
        board.with_variable(
            self._group.offered_from("kafka_consumergroup_info", [*self._cluster, self._team])
        )
        board.with_variable(
            self._topic.offered_from("kafka_consumergroup_status", [*self._cluster, self._group])
        )
        board.with_variable(dashboard.AdHocVariable("filters").label("Filters").datasource(DATASOURCE))

    def of_cluster(self, metric: str) -> str:
        return _select(metric, self._cluster)

    def of_partitions(self, metric: str) -> str:
        return _select(metric, [*self._cluster, self._topic])

    def of_group(self, gauge: str, *matchers: str) -> str:
        return _select(f"kafka_consumergroup_{gauge}", [*self._cluster, *self._groups], *matchers)

    def of_topics(self, gauge: str, *matchers: str) -> str:
        return _select(
            f"kafka_consumergroup_{gauge}", [*self._cluster, *self._groups, self._topic], *matchers
        )


def _select(metric: str, variables: list[Variable], *matchers: str) -> str:
    return f"{metric}{{{', '.join([*(each.matcher for each in variables), *matchers])}}}"
