"""Format 1 of the stored state. Users have such files, so a field may be added, with a default, but never changed.

A field means what the one of that name in `lag/` does. Its type converts it.
"""

import json
import marshal
from array import array
from collections.abc import Sequence
from functools import cache, partial
from math import inf, isinf
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainSerializer, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from lagexporter.lag.progress import NEVER
from lagexporter.lag.snapshot import CauseName, Status

FORMAT = 1
LARGEST = 128 << 20
_CLOCKS_DIFFER = 5.0
"""Seconds by which another machine's clock may be ahead."""


class BadStateError(Exception):
    """The message says in a few words what is wrong with it."""


class Clock:
    """Between steady times and stored ones, which are milliseconds before a cluster's `origin`."""

    def __init__(self, origin: int, shift: float, now: float = inf) -> None:
        """`shift` turns a steady time into the wall clock's, which `now` is by."""
        self._now = now
        # Nearly all times are those of a few polls.
        self.ago = cache(lambda time: None if isinf(time) else origin - round((time + shift) * 1000))
        self.time = cache(lambda ago: self.past((origin - ago) / 1000) - shift)

    def agos(self, times: Sequence[float]) -> list[int | None]:
        """By partition, or one for all."""
        return [self.ago(times[0])] if times.count(times[0]) == len(times) else list(map(self.ago, times))

    def past(self, time: float) -> float:
        if time > self._now + _CLOCKS_DIFFER:
            raise BadStateError("it holds a time in the future")
        return min(time, self._now)


def _with_null_as(null: float) -> AfterValidator:
    return AfterValidator(lambda ago, info: null if ago is None else info.context.time(ago))


def _by_default(value: object) -> Any:
    """For a field that is left out while it has this value."""
    return Field(default=value)


Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Offset = Annotated[int, Field(gt=-(1 << 62), lt=1 << 62)]
Amount = Annotated[float, Field(ge=0, lt=1e19)]
Offsets = Annotated[
    list[Offset], AfterValidator(partial(array, "q")), PlainSerializer(array.tolist, list[int])
]

_Ago = Annotated[int, Field(gt=-(10**13), lt=10**13)]
_AS_AGO = PlainSerializer(lambda time, info: info.context.ago(time), int | None)
Time = Annotated[_Ago, _with_null_as(NEVER), _AS_AGO]
TimeOrNever = Annotated[_Ago | None, _with_null_as(NEVER), _AS_AGO]

Standing = list[Annotated[_Ago | None, _with_null_as(inf)]] | Annotated[str, Field(pattern="^[01]+$")]
"""Digits serve a group that commits all the time: 1 for the row's `last_seen`, and 0 for no backlog."""


class StoredRarities(TypedDict):
    """What most rows lack."""

    share_lags: Annotated[Offsets | None, _by_default(None)]
    rewinds: Annotated[dict[Count, tuple[Offset, Time]] | None, _by_default(None)]
    pauses: Annotated[
        tuple[tuple[Time, Amount, Annotated[list[Count], PlainSerializer(list)]], ...], _by_default(())
    ]
    was_overdue: Annotated[bool, _by_default(False)]
    turns: Annotated[dict[Count, tuple[TimeOrNever, Count, Time]], _by_default({})]
    overtaken_at: Annotated[Time, _by_default(NEVER)]
    deletes_what_it_read: Annotated[bool, _by_default(False)]


class StoredRow(StoredRarities):
    """A group on a topic. A list of times is by partition, or has one for all."""

    group: str
    first_seen: Time
    last_seen: Time
    last_used: Annotated[Time | None, _by_default(None)]
    commits: Annotated[Offsets, Field(min_length=1)]
    moved_at: list[TimeOrNever]
    level_at: list[TimeOrNever]
    standing_since: Standing
    stalled_since: Standing
    prompt_commits: Annotated[Count, _by_default(0)]
    usual_input: Annotated[Amount | None, _by_default(None)]
    moments: list[Count]
    """For each mark, its place in the topic's `moments`."""
    reads: list[Offsets | Count | None]
    """For each mark, its `read`. Null for the same as `commits`. One number is the lag of a group that kept up."""


class StoredLog(TypedDict):
    id: str | None
    last_read: Time
    starts: Offsets
    high_watermarks: Offsets
    leaders: Offsets
    arrived: list[Offset]
    start_moves: dict[Count, Annotated[list[tuple[Time, Offset]], Field(min_length=1)]]
    proofs: dict[Count, list[tuple[Count, Count, bool, Offset]]]


class StoredTopic(StoredLog):
    """One with many groups has several entries."""

    topic: str
    moments: list[tuple[Time, list[Time], Offsets]]
    """What the marks of its groups mostly share: `taken`, `times` and `ends`."""
    rows: list[StoredRow]


class StoredMembers(TypedDict):
    epoch: Annotated[Offset | None, _by_default(None)]
    rebalancing: Annotated[bool, _by_default(False)]
    seats: Annotated[dict[str, tuple[Count, TimeOrNever]] | None, _by_default({})]
    upsets: Annotated[tuple[tuple[Time, Count], ...], _by_default(())]
    visits: Annotated[tuple[tuple[TimeOrNever, Time], ...], _by_default(())]
    last_left: Annotated[Time, _by_default(NEVER)]
    occupied_since: Annotated[Time, _by_default(NEVER)]
    empty_since: Annotated[Time, _by_default(inf)]


class StoredGroup(StoredMembers):
    group: str


class StoredChanges(TypedDict):
    group: str
    labels: tuple[tuple[str, str], ...]
    changes: list[
        tuple[Amount, str, Status | None, CauseName | None, bool, bool, Count | None, Amount | None]
    ]
    """Oldest first: epoch seconds, topic, status, cause, late, loss, lag and age."""


class StoredCluster(TypedDict):
    """Its lists are checked entry by entry as they are used, which takes far less memory."""

    name: str | None
    id: str | None
    origin: Count
    """The time of its last poll, in milliseconds since the epoch."""
    poll_gaps: list[Amount]
    topics: list[Any]
    groups: list[Any]
    changes: list[Any]


class StoredState(TypedDict):
    shard: tuple[Count, Count]
    """The index and the count."""
    clusters: list[StoredCluster]


_adapter = cache(TypeAdapter)


def as_stored(kind: type, record: object, clock: Clock) -> dict[str, Any]:
    """The record's fields of this kind, as plain values."""
    fields = {name: getattr(record, name) for name in kind.__annotations__}
    plain: dict[str, Any] = _adapter(kind).dump_python(fields, context=clock, exclude_defaults=True)
    return plain


def checked(kind: type, entry: object, clock: Clock | None = None) -> Any:
    try:
        entry = marshal.loads(entry) if isinstance(entry, bytes) else entry
        return _adapter(kind).validate_python(entry, context=clock)
    except ValidationError as error:
        place = ".".join(map(str, error.errors(include_input=False)[0]["loc"]))
        raise BadStateError(f"it is damaged at {place[:100] or 'an entry'}") from None


def _packed(entry: dict[str, Any]) -> object:
    """Until it is used. As objects, all topics together would leave the process a fifth larger for good."""
    return marshal.dumps(entry) if "topic" in entry and "rows" in entry else entry


def parse(data: bytes) -> StoredState:
    try:
        document = json.loads(data, object_hook=_packed)
    except (ValueError, RecursionError):
        raise BadStateError("it is cut off, or is not JSON") from None
    version = document.get("lagexporter_state") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise BadStateError("it is not an exporter's state")
    if version != FORMAT:
        raise BadStateError(f"it has format {version}, and this version reads format {FORMAT}")
    state: StoredState = checked(StoredState, document)
    return state
