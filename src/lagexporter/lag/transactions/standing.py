"""Where groups stand still short of a log end. Only there is it worth asking why."""

from collections.abc import Iterable, Mapping
from itertools import compress
from operator import eq

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import positions, readable
from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.lag.topic_history import TopicHistory

Standing = Mapping[str, Mapping[int, list[int]]]
"""By topic and partition, the positions, highest first."""


def standing_positions(measured: Measured, topics: Mapping[str, TopicHistory]) -> Standing:
    standing = {}
    for name, rows in measured.rows.items():
        known = topics[name].groups if name in topics else {}
        places: set[tuple[int, int]] = set()
        for group, row in rows.items():
            places.update(_unmoved(row, known[group].commits if group in known else ()))
        by_partition: dict[int, list[int]] = {}
        ends = measured.reading.topics[name].high_watermarks.tolist()
        for partition, position in sorted(places, reverse=True):
            if position < ends[partition]:
                by_partition.setdefault(partition, []).append(position)
        if by_partition:
            standing[name] = by_partition
    return standing


def _unmoved(row: TopicOffsets, last_commits: Iterable[int]) -> Iterable[tuple[int, int]]:
    """With nothing to compare, as in a single probe, a commit is taken to stand still."""
    if row.share_lags is not None:  # Its start offset does not tell what it has read.
        return ()
    same = list(map(eq, row.commits, last_commits))
    same += [True] * (len(row.commits) - len(same))
    if True not in same:
        return ()
    places = compress(enumerate(positions(row)), same)
    return places if row.wholly_read else [place for place in places if readable(row, place[0])]
