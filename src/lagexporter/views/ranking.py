"""One poll's groups, ready to be searched, ordered and paged. Each order and each entry's JSON is made once."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from math import isnan

from lagexporter.lag.snapshot import SEVERITY, GroupLag, Status
from lagexporter.views.documents import Document, group_summary


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def context_of(group: GroupLag) -> Document:
    """What the routes say about a group beyond what `describe --json` does."""
    return {
        "topic_names": _topic_names(group),
        "trend": [None if isnan(lag) else int(lag) for lag in group.trend],
    }


def _topic_names(group: GroupLag) -> list[str]:
    return sorted([*(row.log.name for row in group.topics), *group.unavailable_topics])


class Entry:
    __slots__ = ("_json", "group", "status", "text")

    def __init__(self, group: GroupLag) -> None:
        self.group = group
        self.status = group.status
        self.text = " ".join([group.name, *_topic_names(group)]).casefold()
        self._json: bytes | None = None

    def json(self) -> bytes:
        if self._json is None:
            self._json = encode(group_summary(self.group) | context_of(self.group))
        return self._json


def _most_lag(entry: Entry) -> int:
    return 1 if entry.group.total_lag is None else -entry.group.total_lag


def _oldest(entry: Entry) -> float:
    return -age.least if (age := entry.group.age) else 1.0


# Each order is a stable sort of another by one number. A sort holds the interpreter, and scrapes with it, and
# comparing tuples would take several times as long.
_REFINEMENTS: dict[str, tuple[str, Callable[[Entry], float]]] = {
    "status": ("lag", lambda entry: SEVERITY[entry.status]),
    "lag": ("name", _most_lag),
    "age": ("lag", _oldest),
}
ORDERS = (*_REFINEMENTS, "name")


class Ranking:
    """Not thread-safe."""

    def __init__(self, groups: Iterable[GroupLag]) -> None:
        entries = sorted((Entry(group) for group in groups), key=lambda entry: entry.group.name)
        counts = Counter(entry.status for entry in entries)
        self.statuses = {status.value: counts[status] for status in Status}
        self._orders = {"name": entries}

    def find(self, search: str, statuses: Sequence[Status], order: str) -> Sequence[Entry]:
        """The groups with one of the statuses, and with each word of `search` in their name or a topic's."""
        found = self._ordered(order)
        if statuses:
            wanted = set(statuses)
            found = [entry for entry in found if entry.status in wanted]
        for word in set(search.casefold().split()):
            found = [entry for entry in found if word in entry.text]
        return found

    def _ordered(self, order: str) -> list[Entry]:
        if order not in self._orders:
            base, key = _REFINEMENTS[order]
            self._orders[order] = sorted(self._ordered(base), key=key)
        return self._orders[order]
