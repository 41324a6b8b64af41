"""What a wait asks for."""

import re
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

from lagexporter.model.selection import is_topic_name

_WHOLE_NUMBER = re.compile(r"[0-9]{1,19}")
_LONGEST_GROUP_ID = 32767


class TargetError(ValueError):
    """The question is malformed or ambiguous. The message is one sentence that names the option."""


class At(NamedTuple):
    topic: str
    partition: int
    offset: int

    @classmethod
    def parse(cls, text: str) -> "At":
        topic, *numbers = text.split(":")
        if len(numbers) != 2 or not all(map(_WHOLE_NUMBER.fullmatch, numbers)):
            raise TargetError(f"at must be TOPIC:PARTITION:OFFSET, not {text[:80]!r}")
        return cls(topic, int(numbers[0]), int(numbers[1]))


def parse_count(option: str, text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text):
        raise TargetError(f"{option} must be a whole number, 0 or more, not {text[:80]!r}")
    return int(text)


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value >= 0


def check_group_id(group: str) -> None:
    """The client would cut an id short at a NUL, and so answer for another group, and crashes on a surrogate."""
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
    hold: float = 0.0
    timeout: float = 0.0

    def __post_init__(self) -> None:
        check_group_id(self.group)
        for topic in self.named_topics:
            if not is_topic_name(topic):
                raise TargetError(f"topic {str(topic)[:80]!r} is not a legal topic name")
        for option in ("partition", "offset", "max_lag"):
            if (count := getattr(self, option)) is not None and not _is_count(count):
                raise TargetError(f"{option} must be a whole number, 0 or more, not {count!r}")
        for option in ("hold", "timeout", *["max_lag_seconds"] * (self.max_lag_seconds is not None)):
            seconds = getattr(self, option)
            if not (isinstance(seconds, int | float) and isfinite(seconds) and seconds >= 0):
                raise TargetError(f"{option} must be a number of seconds, 0 or more, not {seconds!r}")
        if not all(_is_count(at.partition) and _is_count(at.offset) for at in self.at):
            raise TargetError("at must give a partition and an offset as whole numbers, 0 or more")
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
    def limits_lag(self) -> bool:
        return self.max_lag is not None or self.max_lag_seconds is not None

    @property
    def asks_for_commits(self) -> bool:
        return self.offset is not None or bool(self.at)
