"""Reading a client.properties. What its keys mean is the business of connect/java.py."""

from pathlib import Path

from lagexporter.settings.errors import SettingsError
from lagexporter.settings.fields import check_text
from lagexporter.settings.files import read_text

SETTING = "--kafka.config-file"


def read_properties(path: Path) -> dict[str, str]:
    import javaproperties  # its XML half is slow to import

    try:
        pairs = javaproperties.loads(read_text(path, SETTING))
    except ValueError:
        raise SettingsError(f"{SETTING}: {path} has a bad \\u escape; write a backslash as \\\\") from None
    try:
        # Kafka's own clients trim values too.
        return {check_text(key.strip().lower()): check_text(value.strip()) for key, value in pairs.items()}
    except ValueError as error:
        raise SettingsError(f"{SETTING}: {path} {error}") from None
