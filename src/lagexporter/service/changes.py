"""What differs between two sets of settings, and what of it can change while the daemon runs."""

from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from lagexporter.settings import ClusterSettings, Settings
from lagexporter.settings.compatibility import IGNORED
from lagexporter.settings.errors import quoted
from lagexporter.settings.options import OPTIONS

_CLUSTER = frozenset(ClusterSettings.model_fields)
_LIVE = frozenset({"policies", "policy_files", "poll", "lag", "status", "metrics", "offset", "probe"})
_FIXED = Settings.model_fields.keys() - _CLUSTER - _LIVE - {"clusters", "mirrors", "notes"}
"""A new section takes a restart until it is listed above."""

_CONNECTION = ("kafka", "sasl", "tls")
_NOT_CONNECTION = ("labels", "isolation_level")
"""The fields of `kafka` that no client is made of."""


def reloadable(running: Settings, wanted: Settings) -> tuple[Settings, list[str]]:
    """`wanted`, except for what takes a restart. And the names of those of its changes that do."""
    kept = {section: getattr(running, section) for section in _FIXED}
    return wanted.model_copy(update=kept), list(_differing(running, wanted, _FIXED))


def of_process(old: Settings, new: Settings) -> list[str]:
    names = list(_differing(old, new, _LIVE))
    # These two mean something else when they are left out than when they are given with the default's value.
    if old.lag.tails != new.lag.tails:
        names.append("lag.read-tail")
    if old.lag.tolerates_records != new.lag.tolerates_records:
        names.append("lag.tolerance")
    if (old.policies, old.policy_files) != (new.policies, new.policy_files):
        names.append("policies")
    if old.mirrors != new.mirrors:
        names.append("mirrors")
    return list(dict.fromkeys(names))


def of_clusters(old: Sequence[ClusterSettings], new: Sequence[ClusterSettings]) -> Iterator[str]:
    before, after = ({cluster.kafka.name: cluster for cluster in each} for each in (old, new))
    for name, cluster in after.items():
        if name in before:
            yield from (key + _where(name) for key in _differing(before[name], cluster, _CLUSTER))
        else:
            yield f"{_cluster(name)} added"
    yield from (f"{_cluster(name)} removed" for name in before if name not in after)


def of_connection(old: ClusterSettings, new: ClusterSettings) -> list[str]:
    return [key + _where(new.kafka.name) for key in _differing(with_connection(old, new), new, _CONNECTION)]


def with_connection(old: ClusterSettings, new: ClusterSettings) -> ClusterSettings:
    """`new`, but connecting as `old` does."""
    kafka = old.kafka.model_copy(update={name: getattr(new.kafka, name) for name in _NOT_CONNECTION})
    return new.model_copy(update={"kafka": kafka, "sasl": old.sasl, "tls": old.tls})


def _differing(old: ClusterSettings, new: ClusterSettings, sections: Collection[str]) -> Iterator[str]:
    for path, option in OPTIONS.items():
        value = attrgetter(path)
        if path.partition(".")[0] in sections and path not in IGNORED and value(old) != value(new):
            yield option.key


def _cluster(name: str | None) -> str:
    return f"cluster {quoted(name)}" if name else "the cluster without a name"


def _where(name: str | None) -> str:
    return f" of {_cluster(name)}" if name else ""
