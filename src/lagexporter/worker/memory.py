"""Keeps, in the main process, what must outlive a worker and its connections. One serves all reads of a cluster."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from lagexporter.model.memory import GroupMemory, Pauses
from lagexporter.model.questions import LookUpTimes, Question, Read

Value = TypeVar("Value")

_MOST_SPARE_GROUPS = 10_000


class Memory:
    def __init__(self) -> None:
        self._groups, self._pauses = GroupMemory(), Pauses()
        self._lock = threading.Lock()

    def added_to(self, question: Question[Any]) -> Question[Any]:
        with self._lock:
            if isinstance(question, Read):
                names = self._groups.answered_by if question.list_groups else question.groups
                return replace(question, memory=self._groups_named(list(names)))
            if isinstance(question, LookUpTimes):
                return replace(question, pauses=self._pauses)
        return question

    def learn(self, asked: Question[Any], answer: Any) -> None:
        """`asked` is what `added_to` gave."""
        with self._lock:
            if isinstance(asked, Read) and answer.reached:
                _apply_changes(self._groups.answered_by, asked.memory.answered_by, answer.memory.answered_by)
                _apply_changes(
                    self._groups.share_starts, asked.memory.share_starts, answer.memory.share_starts
                )
                # Only once very many have piled up, since a poll may miss groups, and probes ask for others.
                if (
                    asked.list_groups
                    and len(self._groups.answered_by) > len(answer.groups) + _MOST_SPARE_GROUPS
                ):
                    self._groups = self._groups_named([group.name for group in answer.groups])
            elif isinstance(asked, LookUpTimes):
                self._pauses = self._pauses.joined(answer.pauses, time.monotonic())

    def _groups_named(self, names: list[str]) -> GroupMemory:
        answered_by, share_starts = self._groups.answered_by, self._groups.share_starts
        return GroupMemory(
            {name: answered_by[name] for name in names if name in answered_by},
            {name: share_starts[name] for name in names if name in share_starts},
        )


def _apply_changes(kept: dict[str, Value], before: Mapping[str, Value], after: Mapping[str, Value]) -> None:
    """Only the changes, so that a slow read does not undo what a faster one has learned meanwhile."""
    kept.update((name, value) for name, value in after.items() if before.get(name) != value)
    for name in before.keys() - after.keys():
        kept.pop(name, None)
