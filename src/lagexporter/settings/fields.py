"""The kinds of value that settings take."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import re2
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from lagexporter.settings.durations import parse_duration
from lagexporter.settings.errors import quoted

_LONGEST_PATTERN = 256 * 1024  # As much as a settings file holds, and more than a flag or a variable.
# Matching takes memory by the square of their number, nested or not: 200 MB at the limit.
_MOST_CAPTURES = 2000
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Section(BaseModel):
    """A group of settings. Its docstring heads that group in --help and in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


def setting(
    default: Any,
    text: str,
    metavar: str = "",
    *,
    spelling: str = "",
    alias: str = "",
    repeated: bool = False,
    **constraints: Any,
) -> Any:
    """A field with what its flag needs. `spelling` replaces the last part of the generated name."""
    extra: dict[str, Any] = {"metavar": metavar, "spelling": spelling, "alias": alias, "repeated": repeated}
    return Field(default, description=text, json_schema_extra=extra, **constraints)


def _seconds(value: object) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return parse_duration(f"{value:f}" if isinstance(value, float) else str(value))


def _above_zero(seconds: float) -> float:
    if seconds < 0.001:
        raise ValueError("must be at least 1ms")
    return seconds


def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def _re2(pattern: str) -> str:
    if len(pattern) > _LONGEST_PATTERN:
        raise ValueError(f"is longer than the limit of {_LONGEST_PATTERN} characters")
    try:
        captures = compiled(pattern).groups
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ValueError(f"{quoted(pattern)} is not an RE2 regular expression: {reason[:100]}") from None
    if captures > _MOST_CAPTURES:
        raise ValueError(
            f"has more than {_MOST_CAPTURES} capturing brackets; write (?:a|b) in place of (a|b)"
        )
    return pattern


def check_text(value: str) -> str:
    # librdkafka and the file system cut a string at a NUL, and a lone surrogate crashes the former.
    if _NOT_TEXT.search(value):
        raise ValueError("must be UTF-8 text without a NUL")
    return value


def _not_empty(value: str) -> str:
    if not value:
        raise ValueError("must not be empty")
    return value


def _none_if_empty(value: object) -> object:
    """Helm charts pass `--flag=` for what is unset."""
    return None if value == "" else check_text(value) if isinstance(value, str) else value


def as_list(value: object) -> object:
    return ([value] if value else []) if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
Unsettable = BeforeValidator(_none_if_empty)

Text = Annotated[str, AfterValidator(check_text)]
Names = Annotated[list[Annotated[Text, AfterValidator(_not_empty)]], BeforeValidator(as_list)]
Duration = Annotated[float, BeforeValidator(_seconds)]
Period = Annotated[Duration, AfterValidator(_above_zero)]
Pattern = Annotated[Text, AfterValidator(_re2)]
OptionalPattern = Annotated[Pattern | None, Unsettable]
OptionalText = Annotated[str | None, Unsettable]
OptionalPath = Annotated[Path | None, Unsettable]
OptionalSecret = Annotated[SecretStr | None, Unsettable]
