"""Reads the settings file while somebody may be writing it. Most beginnings of a YAML file are valid YAML."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.files import read_bytes

_SETTING = "--config.file"
STILL_FOR = 1.0
"""Seconds for which the file must not have changed, before it is believed."""
_MOST_TRIES = 5
_NO_CONTENT = re.compile(rb"\s*(---|\.\.\.)?\s*(#.*)?")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Look(NamedTuple):
    content: bytes | None
    """None if the file cannot be read."""
    stamp: object = None


class SettingsFile:
    def __init__(self, path: Path, load: Callable[[], Settings]) -> None:
        """`load` reads the file, and lays the flags and variables over it."""
        self._path, self._load = path, load
        self._last, self._since = self._read(), time.monotonic()
        self._in_force = self._last.content or b""
        self._tried: _Look | None = None  # None, as it may have changed since the start read it.

    def has_news(self) -> bool:
        """Goes by the content behind the path, so it sees a swapped symbolic link, and ignores a `touch`."""
        look = self._look()
        return self._tried is None or look.content != self._tried.content

    def settings(self) -> Settings:
        """Blocks until the file stands still. Raises SettingsError."""
        for _ in range(_MOST_TRIES):
            look = self._tried = self._look()
            time.sleep(max(self._since + STILL_FOR - time.monotonic(), 0))
            if self._look() != look:
                continue
            self._refuse_unfinished(look.content)
            settings = self._load()
            if self._look() == look:  # Or `load` may have read another file than the one that stood still.
                return settings
        raise SettingsError(f"{_SETTING}: {self._path} keeps changing")

    def accept(self) -> None:
        """The last result of `settings` is now in force."""
        assert self._tried is not None
        self._in_force = self._tried.content or b""

    def _refuse_unfinished(self, content: bytes | None) -> None:
        if content is not None and (lack := unfinished(self._in_force, content)):  # Of None, `load` says why.
            raise SettingsError(f"{_SETTING}: {self._path} {lack}")

    def _look(self) -> _Look:
        if (look := self._read()) != self._last:
            self._last, self._since = look, time.monotonic()
        return look

    def _read(self) -> _Look:
        try:
            content, status = read_bytes(self._path, _SETTING), self._path.stat()
        except (SettingsError, OSError):
            return _Look(None)
        return _Look(content, (status.st_ino, status.st_mtime_ns))


def unfinished(in_force: bytes, content: bytes) -> str | None:
    """Why the content is not what its writer meant, valid though it may be."""
    if _is_empty(content) and not _is_empty(in_force):
        return "is empty; to drop all its settings, write {}"
    return "is cut off within a line; end it with a line break" if _is_cut_from(in_force, content) else None


def _is_empty(content: bytes) -> bool:
    return all(
        _NO_CONTENT.fullmatch(line.strip()) for line in content.removeprefix(_BYTE_ORDER_MARK).splitlines()
    )


def _is_cut_from(whole: bytes, part: bytes) -> bool:
    """As a full disk leaves it. One that ends between two lines looks just like an edit."""
    if not (whole.endswith(b"\n") and whole.startswith(part)) or part.endswith(b"\n") or not part:
        return False
    rest_of_line = whole[len(part) :].partition(b"\n")[0]
    return bool(rest_of_line.strip())
