"""The phrases that the rules are written in. `<<name>>` is a setting, filled in by generate.py or by Helm."""

from dataclasses import dataclass

WINDOW = "<<windowSeconds>>s"
TWO_WINDOWS = "<<twoWindowsSeconds>>s"
CONFIRM = "<<confirmSeconds>>s"
ACTIVE = "<<activeSeconds>>s"

# A group's series may come from any replica or shard. The exporter's own health is judged shard by shard.
ACROSS_REPLICAS = "without (<<replicaLabels>>)"
ACROSS_EXPORTERS = "without (shard, <<replicaLabels>>)"

# lagexporter_* series lack the --kafka.labels of the kafka_* series, so these two meet on a fixed list.
SAME_CLUSTER = "on (job, namespace, kafka_cluster)"


@dataclass(frozen=True)
class Record:
    name: str
    why: str
    expr: str


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    summary: str
    description: str
    expr: str
    pending: str | None = CONFIRM


def series(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join([*matchers, '<<selector>>'])}}}"


def all_of(*terms: str) -> str:
    return "\nand ".join(terms)


def any_of(*terms: str) -> str:
    return "\nor ".join(terms)


def block(expr: str) -> str:
    """Parentheses, laid out for reading."""
    if "\n" not in expr:
        return f"({expr})"
    return "(\n" + "\n".join(f"  {line}" for line in expr.splitlines()) + "\n)"


def above_for(metric: str, limit: object, span: str = WINDOW) -> str:
    """Above the limit now, before the span began, and whenever it was seen in between.

    Unlike `for:`, a missing sample neither restarts the clock nor counts as evidence.
    """
    return all_of(
        f"{metric} > {limit}",
        f"min_over_time({metric}[{span}]) > {limit}",
        f"last_over_time({metric}[{span}] offset {span}) > {limit}",
    )


def zero_for(metric: str, span: str = WINDOW) -> str:
    """As `above_for`, for a series that is never negative and has to be 0."""
    return all_of(
        f"{metric} == 0",
        f"max_over_time({metric}[{span}]) == 0",
        f"last_over_time({metric}[{span}] offset {span}) == 0",
    )


def latched(name: str, *, starts: str, ends: str, scope: str) -> str:
    """True from when the alert fires until there is evidence that it is over, or it leaves the scope.

    Series vanish in a failed poll, and start afresh after a restart. Neither is such evidence.
    """
    firing = series("ALERTS", f'alertname="{name}"', 'alertstate="firing"')
    held = f"max without (<<alertLabels>>) ({firing})\nunless {block(ends)}"
    return all_of(block(any_of(block(starts), block(held))), scope)
