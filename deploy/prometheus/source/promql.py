"""The phrases that the rules are written in. `<<name>>` is a setting, filled in by generate.py or by Helm."""

from dataclasses import dataclass

WINDOW = "<<windowSeconds>>s"
TWO_WINDOWS = "<<twoWindowsSeconds>>s"
FOUR_WINDOWS = "<<fourWindowsSeconds>>s"
CONFIRM = "<<confirmSeconds>>s"
ACTIVE = "<<activeSeconds>>s"

# A group's series may come from any replica or shard. The exporter's own health is judged shard by shard.
ACROSS_REPLICAS = "without (<<replicaLabels>>)"
_EXPORTERS = "shard, <<replicaLabels>>"

# Series that differ in --kafka.labels or in a policy's labels can meet only on a fixed list.
CLUSTER = "job, namespace, kafka_cluster"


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
    page: str | None = None
    """Where the status page shows the subject, as a path under the exporter's URL."""


def series(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join([*matchers, '<<selector>>'])}}}"


def gauge(name: str, *matchers: str) -> str:
    return series(f"kafka_consumergroup_{name}", *matchers)


def flag(name: str, word: str) -> str:
    """Present while a gauge such as `cause` has this word in the label of its own name."""
    matcher = f'{name}="{word}"'
    return f"max without ({name}) ({gauge(name, matcher)})"


def all_of(*terms: str) -> str:
    return "\nand ".join(terms)


def any_of(*terms: str) -> str:
    return "\nor ".join(terms)


def block(expr: str) -> str:
    """Parentheses, laid out for reading."""
    return _indented(expr) if "\n" in expr else f"({expr})"


def _indented(expr: str) -> str:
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


def at_most_for(metric: str, limit: object, span: str = WINDOW) -> str:
    """The opposite of `above_for`."""
    return all_of(
        f"{metric} <= {limit}",
        f"max_over_time({metric}[{span}]) <= {limit}",
        f"last_over_time({metric}[{span}] offset {span}) <= {limit}",
    )


def highest(expr: str, *dropped: str) -> str:
    """One series, whichever exporters report it."""
    return f"max without ({', '.join([*dropped, _EXPORTERS])}) {_indented(expr)}"


def per_topic(expr: str, *dropped: str, pick: str = "max") -> str:
    """The same for a group's series. Where the scrape target has a team, Prometheus has renamed the policy's."""
    owned = "label_replace" + _indented(f'{expr}, "team", "$1", "exported_team", "(.+)"')
    return f"{pick} without ({', '.join([*dropped, 'exported_team', _EXPORTERS])}) ({owned})"


def firing(name: str) -> str:
    """With the labels that the alert's expression gave it."""
    alerts = series("ALERTS", f'alertname="{name}"', 'alertstate="firing"')
    return f"max without (<<alertLabels>>) ({alerts})"


def latched(name: str, *, starts: str, ends: str, scope: str) -> str:
    """True from when the alert fires until there is evidence that it is over, or it leaves the scope.

    Series vanish in a failed poll, and start afresh after a restart. Neither is such evidence.
    """
    held = f"{firing(name)} unless {block(ends)}"
    return all_of(block(any_of(starts, held)), scope)


def latched_on_exporters(name: str, *, starts: str, ends: str, scope: str) -> str:
    """The same, where both conditions read the exporters' own series, so that replicas are merged only once."""
    verdict = per_topic(any_of(f"{block(starts)} * 0 + 1", f"{block(ends)} * 0"))
    return all_of(f"{block(any_of(verdict, firing(name)))} == 1", scope)
