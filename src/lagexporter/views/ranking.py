"""One poll's groups, ready to be searched, ordered and paged. Each order and each entry's JSON is made once."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from math import isnan
from typing import NamedTuple

from lagexporter.lag.snapshot import SEVERITY, GroupLag, Status
from lagexporter.views.documents import Document, group_summary, oldest_unread

_MOST_LABELS, _MOST_IN_A_MENU = 20, 200
_JOINERS = re.compile("[\u200c\u200d]")
_ESCAPE = re.compile(r"\\u\{((?:10|[0-9a-f])?[0-9a-f]{1,4})\}|\\([nrt])")
_IN_USE_SECONDS = 86400  # As for the alerts.
# A healthy group goes from one of these to another, with where in its commit interval a poll falls.
_HEALTHY = frozenset({Status.WARMING_UP, Status.STEADY, Status.CAUGHT_UP})
_HEALTHY_AGE_SECONDS = 60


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


def _spellings(name: str) -> list[str]:
    """A name is also found without its joiners, which few people type, and by the page's sign for a space."""
    if name.isascii() and " " not in name:
        return [name]
    return [spelt.replace(" ", "\N{OPEN BOX}") for spelt in (name, _JOINERS.sub("", name))]


def _unescaped(word: str) -> str:
    """With the invisible characters that the page spells out."""
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    return _ESCAPE.sub(lambda it: chr(int(it[1], 16)) if it[1] else controls[it[2]], word)


def _is_unused(group: GroupLag, now: float) -> bool:
    """Never for a group that could not be read in full, nor for a mirror, which the settings ask for."""
    if group.reading.type == "mirror":
        return False
    in_use = any(row.last_used and now - row.last_used < _IN_USE_SECONDS for row in group.topics)
    return group.reading.members == () and not in_use and group.status is not Status.UNKNOWN


class Entry:
    __slots__ = ("_json", "group", "late", "status", "text", "topics", "unused")

    def __init__(self, group: GroupLag, now: float) -> None:
        self.group, self.topics = group, _topic_names(group)
        self.status, self.late, self.unused = group.status, bool(group.late), _is_unused(group, now)
        self.text = " ".join([*_spellings(group.name), *self.topics]).casefold()
        self._json: bytes | None = None

    def label(self, name: str) -> str:
        return dict(self.group.labels).get(name, "")

    def json(self) -> bytes:
        if self._json is None:
            self._json = encode(group_summary(self.group) | context_of(self.group))
        return self._json


def _most_lag(entry: Entry) -> int:
    return 1 if entry.group.total_lag is None else -entry.group.total_lag


def _oldest(entry: Entry) -> float:
    return -age.least if (age := oldest_unread(entry.group)) else 1.0


def _need_of_attention(entry: Entry) -> int:
    """Healthy groups rank alike, so that they keep their places while their lag flickers."""
    if entry.status not in _HEALTHY:
        return SEVERITY[entry.status]
    if entry.late:
        return SEVERITY[Status.FALLING_BEHIND]
    old = (age := entry.group.age) is not None and age.least >= _HEALTHY_AGE_SECONDS
    return SEVERITY[entry.status if old else Status.CAUGHT_UP]


# Each order is a stable sort of another by one number. A sort holds the interpreter, and scrapes with it, and
# comparing tuples would take several times as long.
_REFINEMENTS: dict[str, tuple[str, Callable[[Entry], float]]] = {
    "status": ("lag", lambda entry: SEVERITY[entry.status]),
    "lag": ("name", _most_lag),
    "age": ("lag", _oldest),
    "attention": ("name", _need_of_attention),
}
ORDERS = (*_REFINEMENTS, "name")


class Search(NamedTuple):
    words: str
    labels: Mapping[str, Collection[str]]
    """For each name, the values that will do. The empty one stands for a group without that label."""
    statuses: Collection[Status]
    order: str
    topic: str | None
    late: bool | None
    unused: bool | None


class Found(NamedTuple):
    entries: Sequence[Entry]
    statuses: Mapping[str, int]
    """How many there would be, had the search asked for that status."""


class Ranking:
    """Not thread-safe."""

    def __init__(self, groups: Iterable[GroupLag], now: float) -> None:
        entries = sorted((Entry(group, now) for group in groups), key=lambda entry: entry.group.name)
        self.statuses = _count_statuses(entries)
        self.label_values = _label_values(entries)
        self.topic_names = _commonest(Counter(name for entry in entries for name in entry.topics))
        self._orders = {"name": entries}

    def find(self, search: Search) -> Found:
        found = everything = self._ordered(search.order)
        for word in set(search.words.casefold().split()):
            meant = _unescaped(word)
            found = [entry for entry in found if word in entry.text or meant in entry.text]
        if search.topic is not None:
            found = [entry for entry in found if search.topic in entry.topics]
        if search.late is not None:
            found = [entry for entry in found if entry.late is search.late]
        if search.unused is not None:
            found = [entry for entry in found if entry.unused is search.unused]
        for name, values in search.labels.items():
            found = [entry for entry in found if entry.label(name) in values]
        statuses = self.statuses if found is everything else _count_statuses(found)
        if search.statuses:
            found = [entry for entry in found if entry.status in search.statuses]
        return Found(found, statuses)

    def _ordered(self, order: str) -> list[Entry]:
        if order not in self._orders:
            base, key = _REFINEMENTS[order]
            self._orders[order] = sorted(self._ordered(base), key=key)
        return self._orders[order]


def _count_statuses(entries: Iterable[Entry]) -> dict[str, int]:
    counts = Counter(entry.status for entry in entries)
    return {status.value: counts[status] for status in Status}


def _label_values(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """Only the commonest values, since a label that is taken from the name may have one for each group."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        for name, value in entry.group.labels:
            counts[name][value] += 1
    return {name: _commonest(counts[name]) for name in sorted(counts)[:_MOST_LABELS]}


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(value for value, _ in counts.most_common(_MOST_IN_A_MENU))
