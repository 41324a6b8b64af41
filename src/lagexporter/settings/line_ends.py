"""YAML's `>` and `|`, `echo` and files from Windows leave a line end on a value. Nobody means it."""

import re
from collections.abc import Iterator

# A broker's user or a key may have been made from the very same bytes, so a secret stays as it is.
_SECRET_PROPERTY = re.compile(r"password|passphrase|secret", re.I)
_ENDS = ("\n", "\r")


def as_on_one_line(path: str, value: object) -> object:
    """None if a line end is all that there is: as an empty pattern, it would match everything."""
    if path == "sasl.password":
        return value
    if isinstance(value, dict):
        return {_trim(key): item if _is_secret(path, key) else _trim(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if _is_secret(path, item) else _trim(item) for item in value]
    if value and isinstance(value, str) and not _is_secret(path, value):
        return _trim(value) or None
    return value


def secrets_with_line_end(path: str, value: object) -> Iterator[str]:
    """Their keys, or an empty one for the setting itself."""
    if path == "sasl.password" and str(value).endswith(_ENDS):
        yield ""
    elif path == "kafka.property":
        pairs = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        for pair in map(str, pairs if isinstance(pairs, list) else [pairs]):
            if _is_secret(path, pair) and pair.endswith(_ENDS):
                yield pair.partition("=")[0]


def without_line_end(text: str) -> str:
    """The spaces beside it go too, as they do around a value on one line of YAML."""
    return text.strip(" \t\r\n") if text.endswith(_ENDS) else text


def _trim(value: object) -> object:
    return without_line_end(value) if isinstance(value, str) else value


def _is_secret(path: str, key_or_pair: object) -> bool:
    return path == "kafka.property" and bool(_SECRET_PROPERTY.search(str(key_or_pair).partition("=")[0]))
