"""Reading a client.properties. What its keys mean is the business of connect/java.py."""

from pathlib import Path

from lagexporter.settings.config_providers import resolve_references
from lagexporter.settings.errors import SettingsError
from lagexporter.settings.files import read_bytes

SETTING = "--kafka.config-file"


def read_properties(path: Path) -> dict[str, str]:
    """Bytes that are not UTF-8 stay as lone surrogates. They do no harm in a comment, or in a key that is ignored."""
    # Kafka's own clients trim values too.
    properties = {key.strip().lower(): value.strip() for key, value in _load(path, SETTING).items()}
    try:
        return resolve_references(properties, _load)
    except SettingsError as error:
        raise SettingsError(f"{SETTING}: {path}: {error}") from None


def _load(path: Path, setting: str) -> dict[str, str]:
    import javaproperties  # its XML half is slow to import

    text = read_bytes(path, setting).decode("utf-8-sig", "surrogateescape")
    if "\0" in text:  # In UTF-16 or a binary file every key would be unknown, and so ignored.
        raise SettingsError(f"{setting}: {path} is not UTF-8 text; save it as UTF-8")
    try:
        return javaproperties.loads(text)
    except ValueError:
        raise SettingsError(f"{setting}: {path} has a bad \\u escape; write a backslash as \\\\") from None
