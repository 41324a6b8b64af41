"""Topics and groups whose lag is known, so that every program's answer can be checked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.writer import Writer

_HISTORY = 100  # records in each partition at the start
_HISTORY_SECONDS = 6 * 3600
_STEP = 10  # records added to each partition by a move

Lags = dict[tuple[str, str, int], int]


class Fleet:
    def __init__(
        self, writer: Writer, name: str, topics: int, partitions: int, topics_a_group: int = 2
    ) -> None:
        self.name, self.partitions, self.topics_a_group = name, partitions, topics_a_group
        self.topics = [f"{name}-topic-{number:03}" for number in range(topics)]
        self.groups = range(0)
        self._writer = writer
        self._end, self._moves, self._behind = _HISTORY, 0, False
        writer.create(self.topics, partitions)
        began = time.time() - _HISTORY_SECONDS
        writer.append(self.topics, [began + _HISTORY_SECONDS * n / _HISTORY for n in range(_HISTORY)])

    @property
    def rows(self) -> int:
        return len(self.groups) * self.topics_a_group * self.partitions

    def group_name(self, group: int) -> str:
        return f"{self.name}-group-{group:05}"

    def set_groups(self, groups: range) -> None:
        """Create and delete groups until just these exist."""
        self._writer.delete(self.group_name(group) for group in self.groups if group not in groups)
        self._commit([group for group in groups if group not in self.groups])
        self.groups = groups

    def move(self) -> None:
        """Move every log end and every commit forward. Each group is then behind by part of this step."""
        self._writer.append(self.topics, [time.time()] * _STEP)
        self._end, self._moves, self._behind = self._end + _STEP, self._moves + 1, False
        self._commit(list(self.groups))

    def fall_behind(self) -> None:
        """Scatter the commits over records that are up to six hours old."""
        self._behind = True
        self._commit(list(self.groups))

    @contextmanager
    def live_members(self, groups: int) -> Iterator[None]:
        try:
            for group in self.groups[:groups]:
                self._writer.join(self.group_name(group), list(self._commits(group)))
            yield
        finally:
            self._writer.dismiss_members()

    def lags(self) -> Lags:
        return {
            (name, topic, partition): self._end - commit
            for group, name in zip(self.groups, map(self.group_name, self.groups), strict=True)
            for topic, commits in self._commits(group).items()
            for partition, commit in enumerate(commits)
        }

    def _commit(self, groups: list[int]) -> None:
        self._writer.commit((self.group_name(group), self._commits(group)) for group in groups)

    def _commits(self, group: int) -> dict[str, list[int]]:
        top, spread = (_HISTORY, _HISTORY) if self._behind else (self._end, _STEP)
        commits = {}
        for nth in range(self.topics_a_group):
            turn, topic = divmod(group * self.topics_a_group + nth, len(self.topics))
            mix = 7 * turn + topic + self._moves  # Lags differ by group, topic, partition and move.
            commits[self.topics[topic]] = [top - (mix + p) % spread for p in range(self.partitions)]
        return commits
