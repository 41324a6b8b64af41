"""Reading a client.properties. What its keys mean is the business of connect/java.py."""

from pathlib import Path

from lagexporter.settings.errors import SettingsError
from lagexporter.settings.files import read_text

SETTING = "--kafka.config-file"


def read_properties(path: Path) -> dict[str, str]:
    import javaproperties  # its XML half is slow to import

    try:
        pairs = javaproperties.loads(read_text(path, SETTING))
        # Kafka's own clients trim values too.
        properties = {key.strip().lower(): value.strip() for key, value in pairs.items()}
        text = "".join([*properties, *properties.values()])
        text.encode()
    except ValueError:
        text = "\0"
    if "\0" in text:
        raise SettingsError(f"{SETTING}: {path} has a bad \\u escape; write a backslash as \\\\")
    return properties
