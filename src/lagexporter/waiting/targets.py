"""What a wait asks for, and how the command, the route and the Python call say it."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lagexporter.model.selection import is_topic_name

COUNTS = ("partition", "offset", "max_lag")
SWITCHES = ("exact", "ready")
DURATIONS = ("max_lag_seconds", "hold", "timeout")

_WHOLE_NUMBER = re.compile(r"[0-9]{1,19}")
_TAKING_POSITION = 2.0
_BEYOND_COUNTS = 10**19
_LONGEST_GROUP_ID = 32767


class TargetError(ValueError):
    """The question is malformed or ambiguous. The message is one sentence that names the option."""


class At(NamedTuple):
    topic: str
    partition: int
    offset: int


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < _BEYOND_COUNTS


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= sys.float_info.max


def shown(value: object) -> str:
    """A wrong argument, for a message. Of most only the type, as they may be huge or hold a password."""
    if isinstance(value, str):
        return repr(value[:80])
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < _BEYOND_COUNTS):
        return repr(value)
    return "so large a number" if isinstance(value, int) else f"of type {type(value).__name__}"


def listed(value: object, option: str, expected: str) -> tuple[Any, ...]:
    """The items of a list or the like. Text and mappings have items too, but nobody means those."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping):
        return tuple(value)
    raise TargetError(f"{option} must be {expected}, not {shown(value)}")


def check_group_id(group: object) -> None:
    """The client would cut an id short at a NUL, and so answer for another group, and crashes on a surrogate."""
    if not isinstance(group, str):
        raise TargetError(f"group must be one group id, as a string, not {shown(group)}")
    encodable = not any(0xD800 <= ord(character) <= 0xDFFF for character in group)
    if not group or "\0" in group or not encodable or len(group.encode()) > _LONGEST_GROUP_ID:
        raise TargetError("group must be a group id: UTF-8 text of 1 to 32,767 bytes, without NUL")


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    group: str
    topics: tuple[str, ...] = ()
    partition: int | None = None
    offset: int | None = None
    at: tuple[At, ...] = ()
    exact: bool = False
    max_lag: int | None = None
    max_lag_seconds: float | None = None
    ready: bool = False
    hold: float = 0.0
    timeout: float = 0.0

    def __post_init__(self) -> None:
        check_group_id(self.group)
        for topic in (*self.topics, *(at.topic for at in self.at)):
            if not isinstance(topic, str):
                raise TargetError(f"topic must be a topic's name, not {shown(topic)}")
            if not is_topic_name(topic):
                raise TargetError(f"topic {shown(topic)} is not a legal topic name")
        for option in COUNTS:
            if (count := getattr(self, option)) is not None and not _is_count(count):
                raise TargetError(f"{option} must be a whole number, 0 or more, not {shown(count)}")
        for option in ("hold", "timeout", *["max_lag_seconds"] * (self.max_lag_seconds is not None)):
            seconds = getattr(self, option)
            if not _is_seconds(seconds):
                raise TargetError(f"{option} must be a number of seconds, 0 or more, not {shown(seconds)}")
        if not all(_is_count(at.partition) and _is_count(at.offset) for at in self.at):
            raise TargetError("at must give a partition and an offset as whole numbers, 0 or more")
        for option in SWITCHES:
            if not (isinstance(switch := getattr(self, option), int) and switch in (False, True)):
                raise TargetError(f"{option} must be True or False, not {shown(switch)}")
        if self.partition is not None and self.offset is None:
            raise TargetError("partition says where offset applies, so give offset too")
        if self.offset is not None and len(set(self.topics)) > 1:
            raise TargetError("offset applies to one partition, so give one topic, or use at")
        if self.exact and self.offset is None and not self.at:
            raise TargetError("exact needs offset or at")

    @property
    def named_topics(self) -> set[str]:
        return {*self.topics, *(at.topic for at in self.at)}

    @property
    def must_hold(self) -> float:
        """A new owner needs a moment to take its position. A question that does not wait is about the present."""
        return self.hold or (_TAKING_POSITION if self.ready and self.timeout else 0.0)

    @property
    def limits_lag(self) -> bool:
        return self.max_lag is not None or self.max_lag_seconds is not None

    @property
    def asks_for_commits(self) -> bool:
        return self.offset is not None or bool(self.at)

    @property
    def backlog_topics(self) -> set[str]:
        """The named topics whose backlog counts: under a limit all, and else those that no commit is asked of."""
        covered = self.topics if self.offset is not None else [at.topic for at in self.at]
        return set(self.topics).difference(() if self.limits_lag else covered)

    @property
    def asks_for_backlog(self) -> bool:
        return self.limits_lag or (bool(self.backlog_topics) if self.asks_for_commits else not self.ready)


def make_target(
    group: str,
    *,
    topic: str | Sequence[str] = (),
    at: Sequence[tuple[str, int, int] | str] = (),
    **options: Any,
) -> Target:
    """From the names that users know. The other `options` are Target's own fields."""
    names = [topic] if isinstance(topic, str) else () if topic is None else topic
    topics = listed(names, "topic", "a name or a list of names")
    places = listed(at, "at", "a list of (topic, partition, offset)")
    return Target(group=group, topics=topics, at=tuple(map(_place, places)), **options)


def parse_target(
    given: Mapping[str, Any], parse_duration: Callable[[str], float], spell: Callable[[str], str] = str
) -> Target:
    """The same, from flags or a query, where numbers are still text. Names that are no target's are left alone.

    `spell` turns an option's name into what the user typed, for a message.
    """
    options = {name: given[name] for name in ("topic", "at", *SWITCHES, *COUNTS, *DURATIONS) if name in given}
    for name, text in options.items():
        if name in COUNTS and isinstance(text, str):
            options[name] = _count(spell(name), text)
        elif name in DURATIONS and isinstance(text, str):
            try:
                options[name] = parse_duration(text)
            except ValueError as error:
                raise TargetError(f"{spell(name)}: {error}") from None
    return make_target(given["group"], **options)


def _count(option: str, text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text):
        raise TargetError(f"{option} must be a whole number, 0 or more, not {text[:80]!r}")
    return int(text)


def _place(place: tuple[str, int, int] | str) -> At:
    if isinstance(place, str):
        topic, *numbers = place.split(":")
        if len(numbers) != 2 or not all(map(_WHOLE_NUMBER.fullmatch, numbers)):
            raise TargetError(f"at must be TOPIC:PARTITION:OFFSET, not {place[:80]!r}")
        return At(topic, int(numbers[0]), int(numbers[1]))
    if not isinstance(place, Sequence) or len(place) != len(At._fields) or not isinstance(place[0], str):
        raise TargetError("at must be a list of (topic, partition, offset), such as [('orders', 0, 5)]")
    return At(*place)
