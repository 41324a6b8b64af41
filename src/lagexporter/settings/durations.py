"""Go-style durations, and days: 500ms, 1m30s, 1d. A bare number is seconds."""

import re

from lagexporter.settings.errors import quoted

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_UNITS["d"] = 24 * _UNITS["h"]
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")
_LONGEST_TEXT = 64
_LONGEST_SECONDS = 2**63 / 1e9  # as in Go; timers overflow beyond it


def parse_duration(text: str) -> float:
    """Seconds, finite and not negative. Raises ValueError."""
    body = text.strip().removeprefix("+")
    parts = _PART.findall(body) if len(body) <= _LONGEST_TEXT else []
    if parts and "".join(number + unit for number, unit in parts) == body:
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    elif len(body) <= _LONGEST_TEXT and re.fullmatch(_NUMBER, body):
        seconds = float(body)
    else:
        raise ValueError(f"{quoted(text)} is not a duration such as 500ms, 15s, 1m30s, 2h or 1d")
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{quoted(text)} is too long a duration")
    return float(seconds)
