"""The `policies:` list, and which of its entries match a name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import re2

_MATCHER_BYTES = 48 << 20


@dataclass(frozen=True, slots=True)
class Entry:
    """A pattern that is None matches every name."""

    group: str | None = None
    topic: str | None = None
    cluster: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    """The other keys that it sets."""
    file: str | None = None
    """The included file that it is from. It then counts only where the last entry without one matches."""


class Matcher:
    """Tries all patterns in one pass over a name. Raises re2.error if they are too large together."""

    def __init__(self, patterns: Sequence[str | None]) -> None:
        self._always = [at for at, pattern in enumerate(patterns) if pattern is None]
        self._places = [at for at, pattern in enumerate(patterns) if pattern is not None]
        options = re2.Options()
        options.max_mem, options.log_errors = _MATCHER_BYTES, False
        self._set = re2.Set.SearchSet(options)
        for at in self._places:
            self._set.Add(patterns[at])
        self._set.Compile()

    def matching(self, name: str | None) -> list[int]:
        """The places of the patterns that match, in order. Only a missing pattern matches None."""
        found = self._set.Match(name) if self._places and name is not None else None
        return sorted([*self._always, *(self._places[number] for number in found or ())])


_compiled: WeakValueDictionary[tuple[str | None, ...], Matcher] = WeakValueDictionary()


def matcher_for(patterns: tuple[str | None, ...]) -> Matcher:
    """Compiled once, for the polls and the probes of every cluster. The settings keep it for as long as they last."""
    return _compiled.get(patterns) or _compiled.setdefault(patterns, Matcher(patterns))


class Matchers:
    """All entries' patterns for one key. Each file's are compiled apart, so that no file's size harms another."""

    def __init__(self, entries: Sequence[Entry], key: str) -> None:
        places: dict[int | None, dict[str | None, list[int]]] = {None: {None: []}}
        including = None
        for at, entry in enumerate(entries):
            places.setdefault(including if entry.file else None, {}).setdefault(entry.file, []).append(at)
            including = including if entry.file else at
        self._lists = {
            under: [
                (each, matcher_for(tuple(getattr(entries[at], key) for at in each)))
                for each in files.values()
            ]
            for under, files in places.items()
        }

    def matching(self, name: str | None, under: int | None = None) -> Iterator[int]:
        """The places of the entries that match, in order."""
        for places, matcher in self._lists.get(under, ()):
            for number in matcher.matching(name):
                yield places[number]
                yield from self.matching(name, places[number])


def captured(pattern: str | None, name: str) -> dict[str, str]:
    """What the pattern's named groups match, unless that is nothing."""
    match = re2.search(pattern, name) if pattern and "<" in pattern else None
    return {label: value for label, value in match.groupdict().items() if value} if match else {}
