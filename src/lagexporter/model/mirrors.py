"""MirrorMaker's positions, as they cross from the worker to the main process."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lagexporter.model.connection import ClientError
from lagexporter.model.reading import NO_COMMIT, Offsets, filled


class Bookmark(NamedTuple):
    """How far an offsets topic has been read."""

    cluster_id: str | None
    topic_id: str | None
    offsets: Offsets


class Copied(NamedTuple):
    """One connector on one source topic, by partition."""

    positions: Offsets
    """The next offset to copy, or NO_COMMIT."""
    flushed: Offsets
    """When each position was written, in epoch milliseconds. 0 where no record was read."""

    @classmethod
    def nothing(cls) -> "Copied":
        return cls(filled(0, 0), filled(0, 0))

    def put(self, partition: int, position: int, flushed: int) -> None:
        if (missing := partition + 1 - len(self.positions)) > 0:
            self.positions.extend(filled(NO_COMMIT, missing))
            self.flushed.extend(filled(0, missing))
        self.positions[partition], self.flushed[partition] = position, flushed


@dataclass(slots=True)
class News:
    """What an offsets topic holds beyond a bookmark. Without a new bookmark, it was not read to its end."""

    bookmark: Bookmark | None = None
    copied: dict[tuple[str, str], Copied] = field(default_factory=dict)
    """By connector and source topic."""
    from_the_start: bool = False
    """The old bookmark no longer fitted, so nothing that was read before holds."""
    failure: str | None = None
    client_errors: list[ClientError] = field(default_factory=list)
