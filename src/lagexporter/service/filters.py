"""Warnings about filters that leave nothing. Only a poll can tell, and an empty scrape looks like no lag."""

from collections.abc import Iterator

from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.selection import NameFilter
from lagexporter.settings import ClusterSettings, Settings


def empty_filters(snapshot: Snapshot, cluster: ClusterSettings, settings: Settings) -> Iterator[str]:
    if not snapshot.complete:
        return
    reading = snapshot.reading
    where = " in this shard" if settings.shard.count > 1 else ""
    if (
        reading.filtered_groups
        and not reading.groups
        and _is_set(cluster.group.filter, cluster.group.exclude)
    ):
        yield f"--group.filter and --group.exclude leave no group{where}"
    if not reading.topics and _is_set(cluster.topic.filter, cluster.topic.exclude):
        yield f"--topic.filter and --topic.exclude leave no topic{where}"
    chosen = settings.metrics.detail_groups
    if chosen and snapshot.groups and not any(map(NameFilter(chosen).keeps, snapshot.groups)):
        yield f"--metrics.detail-groups matches no group{where}"


def _is_set(include: str, exclude: str) -> bool:
    return NameFilter(include, exclude) != NameFilter()
