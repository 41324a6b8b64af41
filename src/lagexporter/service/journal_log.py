"""One log line for each change in the journal, but no flood."""

from collections import Counter
from collections.abc import Iterable

from structlog.typing import FilteringBoundLogger

from lagexporter.lag.journal import Change
from lagexporter.views.journal import facts_of

_PERIOD = 600
_MOST_LINES, _MOST_OF_A_GROUP = 200, 20
"""In a period."""


class JournalLog:
    def __init__(self, log: FilteringBoundLogger) -> None:
        self._log = log
        self._began = 0.0
        self._lines: Counter[str] = Counter()
        self._told_of_more = False

    def tell(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if not 0 <= change.time - self._began < _PERIOD:
                self._began, self._lines, self._told_of_more = change.time, Counter(), False
            if self._lines[change.group] < _MOST_OF_A_GROUP and self._lines.total() < _MOST_LINES:
                self._lines[change.group] += 1
                self._log.info(_event(change), **{k: v for k, v in facts_of(change).items() if v is not None})
            elif not self._told_of_more:
                self._told_of_more = True
                self._log.info("too many changes to log each one; `lagexporter changes` has them")


def _event(change: Change) -> str:
    if change.loss:
        return "group is losing records"
    if change.status is None:
        return "group no longer has the topic"
    return "group in trouble" if change.trouble else "group out of trouble"
