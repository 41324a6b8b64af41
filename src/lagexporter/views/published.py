"""All that is served about one cluster. It is replaced in one step, so a scrape never mixes two polls."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from prometheus_client import Metric, ProcessCollector

from lagexporter.lag.journal import Changes
from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.reading import DENIED, Reading
from lagexporter.views.deflate import Segment

OVERDUE = "the next poll is overdue: the exporter was paused, or its poll is stuck"

_PROCESS = ProcessCollector(registry=None)


def process_metrics() -> tuple[float, Sequence[Metric]]:
    """With when they were taken. Not at each scrape: counting descriptors beside a poll can take half a second."""
    return time.monotonic(), list(_PROCESS.collect())


@dataclass(frozen=True)
class Published:
    cluster: str | None
    snapshot: Snapshot | None = None
    """None until the first poll has ended."""
    segments: Mapping[str, Segment] = field(default_factory=dict)
    changes: Changes = field(default_factory=dict)
    polls: int = 0
    duration: float = 0.0
    last_success: float | None = None
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)
    lookups: int = 0
    failed_lookups: int = 0
    group_calls: str = "direct"
    process: tuple[float, Sequence[Metric]] = field(default_factory=process_metrics)

    @cached_property
    def expired(self) -> "Published":
        """What is served in its place once it is too old: the counters, and nothing that the poll measured."""
        polled = self.snapshot.time if self.snapshot else time.time()
        snapshot = Snapshot(Reading(reached=False), {}, polled, OVERDUE)
        return replace(self, snapshot=snapshot, segments={}, process=(self.process[0], ()))

    @cached_property
    def group_counts(self) -> dict[str, int]:
        """Empty unless the poll reached the cluster."""
        if self.snapshot is None or not self.snapshot.up:
            return {}
        reading = self.snapshot.reading
        failures = Counter(group.failure for group in reading.groups)
        read, denied = failures[None], failures[DENIED]
        failed = len(reading.groups) - read - denied
        return {"read": read, "denied": denied, "failed": failed, "filtered": reading.filtered_groups}
