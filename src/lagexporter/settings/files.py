"""Reading the files that settings name. A fault is a SettingsError that names the setting and the file."""

import io
from functools import cache
from pathlib import Path

from lagexporter.settings.errors import SettingsError

KIB = 1024
MIB = 1024 * KIB
SETTINGS_LIMIT = 256 * KIB
CERTIFICATES_LIMIT = 2048 * KIB


def _read(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


_read_once = cache(_read)  # a pipe, such as the shell's <(...), has nothing to give a second time


def read_bytes(path: Path, setting: str, limit: int = SETTINGS_LIMIT) -> bytes:
    try:
        data = (_read_once if path.is_fifo() else _read)(path, limit + 1)
    except (OSError, ValueError) as error:
        raise SettingsError(f"{setting}: cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > limit:
        raise SettingsError(f"{setting}: {path} is larger than the limit of {limit // KIB} KiB")
    return data


def read_text(path: Path, setting: str, limit: int = SETTINGS_LIMIT) -> str:
    """UTF-8, with or without a byte-order mark. Every kind of line end becomes a newline."""
    data = read_bytes(path, setting, limit)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise SettingsError(f"{setting}: {path} is not UTF-8 text; save it as UTF-8") from None


def read_secret(path: Path, setting: str) -> str:
    """The file's one line. Spaces in it are kept: they may be part of a password."""
    lines = [line for line in read_text(path, setting).split("\n") if line.strip()]
    if len(lines) != 1:
        found = f"has {len(lines)} lines" if lines else "is empty"
        raise SettingsError(f"{setting}: {path} {found}; it must hold the secret alone, on one line")
    if "\0" in lines[0]:  # librdkafka would cut the secret there
        raise SettingsError(f"{setting}: {path} holds a NUL character")
    return lines[0]


def stamp_of(path: Path | str) -> object:
    """It differs once the file has been changed or replaced."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):  # ValueError: a NUL in the name
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
