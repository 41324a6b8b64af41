"""Which groups and topics a read covers: the four filters, and this replica's shard."""

import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any

import re2

_TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


def is_topic_name(name: object) -> bool:
    """One illegal name spoils a whole request."""
    return isinstance(name, str) and _TOPIC_NAME.fullmatch(name) is not None


@dataclass(frozen=True)
class NameFilter:
    """kafka_exporter's rule: an unanchored RE2 search for `include` succeeds, and one for `exclude` fails."""

    include: str = ".*"
    exclude: str = "^$"

    @cached_property
    def _patterns(self) -> tuple[Any, Any]:
        return re2.compile(self.include), re2.compile(self.exclude)

    def keeps(self, name: str) -> bool:
        if (self.include, self.exclude) == (".*", "^$"):
            return name != ""
        include, exclude = self._patterns
        # The client cannot ask for the empty group id, whatever the filters say.
        return name != "" and include.search(name) is not None and exclude.search(name) is None

    def __getstate__(self) -> dict[str, str]:
        return {"include": self.include, "exclude": self.exclude}


@dataclass(frozen=True, slots=True)
class Shard:
    index: int = 0
    count: int = 1

    def owns(self, name: str) -> bool:
        """The hash is part of the contract: shards of different releases must agree during a rollout."""
        if self.count == 1:
            return True
        return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) % self.count == self.index


@dataclass(frozen=True, slots=True)
class Selection:
    groups: NameFilter
    topics: NameFilter
    shard: Shard = Shard()
