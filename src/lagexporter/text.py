"""Names and durations as people read them. A name must neither break a line nor steer a terminal or a shell."""

import re
import shlex
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"  # Hangul's fillers, which the page spells out.
_NO_ARGUMENT = re.compile(r"[\0\ud800-\udfff]|\n\Z")  # A shell drops the line breaks that end a $(...).
_UNITS = {"d": 86400, "h": 3600, "m": 60}


def printable(text: str) -> str:
    """The text with control characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def shell_word(text: str) -> str | None:
    """What a POSIX shell reads back as this text, or None if there is no such word.

    It holds nothing that `printable` or the page would spell out, as the shell would take that for another name.
    """
    if _NO_ARGUMENT.search(text):
        return None
    if all(" " <= character <= "~" or _is_letter_or_digit(character) for character in text):
        return shlex.quote(text)
    spelt = "".join(each if _is_letter_or_digit(each) else _in_octal(each) for each in text)
    return f"\"$(printf '{spelt}')\""  # Not every sh knows $'...'.


def _is_letter_or_digit(character: str) -> bool:
    return character.isalnum() and character not in _BLANK_LETTERS


def _in_octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode())


def first_few(names: Sequence[str], most: int) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f", and {more} more" if more > 0 else "")


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The one that a mistyped name may have meant, in any letter case."""
    by_lower = {each.lower(): each for each in names}
    close = [by_lower[match] for match in get_close_matches(name.lower(), by_lower, n=1)]
    return close[0] if close and close[0] != name else None


def exact_duration(seconds: float) -> str:
    """One word that a setting would take: 0.25s, 1m30s, 1d12h30s."""
    text = ""
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        text += f"{count:.0f}{unit}" if count else ""
    return f"{text}{seconds:g}s" if seconds or not text else text


def duration(seconds: float) -> str:
    """For what was measured. Two units at most, rounded down: 45s, 3m20s, 5h10m, 2d4h."""
    step = 3600 if seconds >= _UNITS["d"] else 60 if seconds >= _UNITS["h"] else 1
    return exact_duration(max(seconds, 0) // step * step)
