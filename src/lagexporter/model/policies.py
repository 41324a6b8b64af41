"""The `policies:` list, and which of its entries match a name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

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

    def matching(self, name: str) -> list[int]:
        """The places of the patterns that match, in order."""
        found = self._set.Match(name) if self._places else None
        return sorted([*self._always, *(self._places[number] for number in found or ())])


@lru_cache(maxsize=3)  # A settings file's `group`, `topic` and `cluster` patterns.
def matcher_for(patterns: tuple[str | None, ...]) -> Matcher:
    """Compiled once, for the polls and the probes of every cluster."""
    return Matcher(patterns)


def captured(pattern: str | None, name: str) -> dict[str, str]:
    """What the pattern's named groups match, unless that is nothing."""
    match = re2.search(pattern, name) if pattern and "<" in pattern else None
    return {label: value for label, value in match.groupdict().items() if value} if match else {}
