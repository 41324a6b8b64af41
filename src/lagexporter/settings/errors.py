"""The one error that bad settings raise, and how text from outside is made fit for it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from lagexporter.text import printable

CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"


class SettingsError(Exception):
    """A setting is wrong. The message is one printable line that names it, and holds no secret."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 80 else text[:80] + "...")


def key_only(text: str) -> str:
    """An unknown key without what follows it: in a mistyped `password=x` or `password:x`, the secret."""
    return re.split(r"[=:\s]", text.strip(), maxsplit=1)[0][:80]


def suggestion(unknown: str, known: Iterable[str]) -> str:
    close = get_close_matches(unknown, list(known), n=1, cutoff=0.8)
    return f"; did you mean {close[0]}?" if close else ""


def curly_hint(text: object) -> str:
    """Word processors and chat programs put them in."""
    has_some = set(CURLY_QUOTES) & set(str(text))
    return "; curly quotes are not quotes to YAML, so use straight ones" if has_some else ""


def reason_of(message: str) -> str:
    """One of pydantic's messages, in our words."""
    reason = message.removeprefix("Value error, ").replace("Input should", "must")
    return reason.partition(", unable to")[0].replace("a valid boolean", "true or false")
