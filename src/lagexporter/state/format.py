"""Format 1 of the stored state. Users have such files, so a field may be added, with a default, but never changed.

It is one JSON object. A cluster's lists are left unchecked until each entry is used, as that takes far less memory.
"""

import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lagexporter.lag.snapshot import CauseName, Status

FORMAT = 1
LARGEST = 128 << 20
TOO_LARGE = f"it is larger than the limit of {LARGEST >> 20} MiB"

Ago = Annotated[int, Field(gt=-(10**13), lt=10**13)]
"""Milliseconds before the cluster's `origin`."""
EachAgo = Ago | list[Ago | None] | None
"""By partition, or one for all. Null is never."""
Digits = Annotated[str, Field(pattern="^[01]+$")]
"""By partition, 1 for the row's `last_seen` and 0 for never."""
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Offset = Annotated[int, Field(gt=-(1 << 62), lt=1 << 62)]
Amount = Annotated[float, Field(ge=0, lt=1e19)]
Name = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class BadStateError(Exception):
    """The message says in a few words what is wrong with it."""


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class StoredRow(Stored):
    """A group on a topic."""

    group: Name
    first_seen: Ago
    last_seen: Ago
    commits: list[Offset]
    moments: list[Count]
    """Places in the topic's `moments`, oldest first."""
    read: list[Offset | list[Offset] | None]
    """How far it had read at each of those. Null is `commits`. One number is the lag of a group that kept up."""
    moved: EachAgo
    level: EachAgo
    standing: EachAgo | Digits
    stalled: EachAgo | Digits
    last_used: Ago | None
    prompt_commits: Count
    usual_input: Amount | None
    share_lags: list[Offset] | None = None
    rewinds: list[tuple[Count, Offset, Ago]] = []
    """The partition, the commit that it left, and when."""
    pauses: list[tuple[Ago, float, list[Count]]] = []
    """When a wait for a commit ended, its seconds, and the member's partitions."""
    turns: list[tuple[Count, Ago | None, Count, Ago]] = []
    """A waiting partition, when its owner last worked elsewhere, the rounds without it, and when the last began."""
    was_overdue: bool = False
    overtaken: Ago | None = None
    deletes_what_it_read: bool = False


class StoredTopic(Stored):
    """A topic with many groups has several entries."""

    topic: str
    id: str | None
    polled: Ago
    starts: list[Offset]
    ends: list[Offset] = Field(min_length=1)
    arrived: list[Annotated[Count, Field(ge=1)]]
    """By partition, what one poll brought. A lag that is stored as one number is spread by this."""
    start_moves: list[tuple[Count, Annotated[list[tuple[Ago, Offset]], Field(min_length=1)]]]
    leaders: list[Offset]
    proofs: list[tuple[Count, Count, Count, bool, Offset]]
    """The partition, from and to where it holds no record, whether one follows, and the log end then."""
    moments: list[tuple[Ago, Ago | list[Ago], list[Offset]]]
    """When rates were sampled, and by partition the time of the owner's last commit and the log end then."""
    rows: list[StoredRow]


class StoredMembers(Stored):
    group: Name
    empty_since: Ago | None
    occupied_since: Ago | None = None
    last_left: Ago | None = None
    epoch: Offset | None = None
    rebalancing: bool = False
    seats: list[tuple[str, Count, Ago | None]] | None = []
    """A member's id, the number of its partitions, and when it took the place of another."""
    upsets: list[tuple[Ago, Count]] = []
    visits: list[tuple[Ago | None, Ago]] = []


class StoredChanges(Stored):
    group: Name
    labels: tuple[tuple[str, str], ...]
    changes: list[
        tuple[Amount, str, Status | None, CauseName | None, bool, bool, Count | None, Amount | None]
    ]
    """Oldest first: epoch seconds, topic, status, cause, late, loss, lag and age."""


class StoredCluster(Stored):
    name: str | None
    id: str | None
    origin: Count
    """The time of its last poll, in milliseconds since the epoch."""
    poll_gaps: list[Amount]
    topics: list[Any]
    members: list[Any]
    changes: list[Any]


class StoredState(Stored):
    shard: tuple[Count, Count]
    """The index and the count."""
    clusters: list[StoredCluster]


_Stored = TypeVar("_Stored", bound=Stored)


def parse(data: bytes) -> StoredState:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        raise BadStateError("it is cut off, or is not JSON") from None
    version = document.get("lagexporter_state") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise BadStateError("it is not an exporter's state")
    if version != FORMAT:
        raise BadStateError(f"it has format {version}, and this version reads format {FORMAT}")
    return checked(StoredState, document)


def checked(model: type[_Stored], value: object) -> _Stored:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        place = ".".join(map(str, error.errors(include_input=False)[0]["loc"]))
        raise BadStateError(f"it is damaged at {place or 'an entry'}") from None
