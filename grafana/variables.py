"""The dashboards' variables, and the matchers that use them.

One value goes into a raw string, which takes all but a backtick. Several make a regex, in Grafana's own escaping:
any other breaks on a dot when Grafana adds a label to the query, as for a table's "Filter for value". That
escaping cannot write a double quote or a line break. A menu does not offer what its matcher cannot take.
"""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableRefresh, VariableSort

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")

# What tells clusters apart. Any of them may be absent.
CLUSTER_LABELS = "job, namespace, kafka_cluster"

# Matchers that the user types. Grafana's ad hoc filters would be added to every series, also to those that
# have no policy's labels. It comes last, since it may be empty.
_FILTERS = "${filters:raw}"


@dataclass(frozen=True)
class Variable:
    name: str
    label: str
    several: bool

    @property
    def matcher(self) -> str:
        if self.several:
            return f'{self.label}=~"${{{self.name}}}"'
        return f"{self.label}=`${{{self.name}:raw}}`"

    def offered_from(self, metric: str, earlier: list["Variable"], *last: str) -> dashboard.QueryVariable:
        unwritable = r"[\\x22\\n]" if self.several else r"\\x60"
        selector = _select(metric, earlier, f'{self.label}!~"(?s).*{unwritable}.*"', *last)
        query = f"label_values({selector}, {self.label})"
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
        board.with_variable(
            dashboard.TextBoxVariable("filters")
            .label("Filters")
            .default_value("")
            .current(VariableOption(text="", value=""))
            .description('Label matchers, such as env="prod", tier="gold"')
        )
        for variable, metric, earlier in [
            (self._team, "kafka_consumergroup_info", []),
            (self._group, "kafka_consumergroup_info", [self._team]),
            (self._topic, "kafka_consumergroup_status", [self._group]),
        ]:
            board.with_variable(variable.offered_from(metric, [*self._cluster, *earlier], _FILTERS))

    def of_cluster(self, metric: str) -> str:
        """Whatever the filters say."""
        return _select(metric, self._cluster)

    def of_exporters(self, metric: str, query: str = "{}") -> str:
        """`query` on an exporter's own series, which stand for its `{}`."""
        return self._where_filters_fit(metric, self._cluster, query)

    def of_processes(self, metric: str) -> str:
        """For series that name no cluster, since one process may serve several."""
        processes = self._where_filters_fit(metric, self._cluster[:-1], "{}")
        return f"({processes} and on (job, instance) {self.of_cluster('lagexporter_up')})"

    def _where_filters_fit(self, metric: str, variables: list[Variable], query: str) -> str:
        """Filters that fit no exporter are about groups. They must not hide one that is down, and has none."""
        fitting = f"last_over_time({_select('lagexporter_up', self._cluster, _FILTERS)}[1d])"
        filtered, every = _select(metric, variables, _FILTERS), _select(metric, variables)
        return f"({query.format(filtered)}\nor {query.format(every)} unless on () {fitting})"

    def of_partitions(self, metric: str, query: str = "{}") -> str:
        """A topic's series lack a policy's labels. Filters on those leave what the group's own exporter says."""
        variables = [*self._cluster, self._topic]
        filtered, every = _select(metric, variables, _FILTERS), _select(metric, variables)
        # Exporters of two environments may have one job and instance.
        unmistakable = f"count by (job, instance) ({self.of_cluster('lagexporter_up')}) == 1"
        own = f"({self.of_group('info')} and on (job, instance) {unmistakable})"
        return f"({query.format(filtered)}\nor {query.format(every)} and on (job, instance) {own})"

    def of_group(self, gauge: str, *matchers: str) -> str:
        return _select(f"kafka_consumergroup_{gauge}", [*self._cluster, *self._groups], *matchers, _FILTERS)

    def of_topics(self, gauge: str, *matchers: str) -> str:
        variables = [*self._cluster, *self._groups, self._topic]
        return _select(f"kafka_consumergroup_{gauge}", variables, *matchers, _FILTERS)


def _select(metric: str, variables: list[Variable], *matchers: str) -> str:
    return f"{metric}{{{', '.join([*(each.matcher for each in variables), *matchers])}}}"
