"""Reading a client.properties. What its keys mean is the business of connect/java.py."""

import os
import re
from functools import partial
from pathlib import Path

from lagexporter.settings.errors import SettingsError, key_only
from lagexporter.settings.files import read_bytes, read_text

SETTING = "--kafka.config-file"

_KEY = "config.providers"
_PACKAGE = "org.apache.kafka.common.config.provider."
_REFERENCE = re.compile(r"\$\{(?P<provider>[^}:]*):(?:(?P<path>[^}:]*):)?(?P<name>[^}]*)\}")
# Elsewhere a reference that leads nowhere stays as it is written, as it does in Java.
_NEEDED = ("bootstrap.servers", "sasl.", "security.", "ssl.")


def read_properties(path: Path) -> dict[str, str]:
    """Bytes that are not UTF-8 stay as lone surrogates. They do no harm in a comment, or in a key that is ignored."""
    # Kafka's own clients trim values too.
    properties = {key.strip().lower(): value.strip() for key, value in _load(path, SETTING).items()}
    try:
        return _resolved(properties)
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


def _resolved(properties: dict[str, str]) -> dict[str, str]:
    """With each `${provider:path:key}` of Kafka's own three providers filled in, and without the providers' keys."""
    providers = {name.strip() for name in properties.get(_KEY, "").split(",")} - {""}

    def fill(key: str, reference: re.Match[str]) -> str:
        if reference["provider"] not in providers:
            return reference[0]
        try:
            return _look_up(reference, properties, key_only(key))
        except SettingsError:
            if key.startswith(_NEEDED):
                raise
            return reference[0]

    return {
        key: _REFERENCE.sub(partial(fill, key), value).strip()
        for key, value in properties.items()
        if not key.startswith(_KEY)
    }


def _look_up(reference: re.Match[str], properties: dict[str, str], setting: str) -> str:
    provider = f"{_KEY}.{reference['provider'].lower()}"
    path, name = reference["path"] or "", reference["name"]
    kind = properties.get(f"{provider}.class", "")
    if kind == _PACKAGE + "EnvVarConfigProvider":
        value = _variable(name, properties.get(f"{provider}.param.allowlist.pattern", ".*"), provider)
    elif kind == _PACKAGE + "FileConfigProvider":
        value = _load(_allowed(Path(path), properties, provider), setting).get(name)
    elif kind == _PACKAGE + "DirectoryConfigProvider":
        # Within a longer value, such as a JAAS line, the file's line end would become part of a password.
        value = read_text(_allowed(Path(path, name), properties, provider), setting).rstrip("\n")
    else:
        raise SettingsError(
            f"{provider}.class: {kind[:120] or 'what it names'} runs only in Java; "
            "Kafka's own File, Directory and EnvVar providers work here"
        )
    if value is None:
        raise SettingsError(f"{setting}: {provider} has no value for {name[:80]}")
    return value


def _variable(name: str, allowed: str, provider: str) -> str | None:
    try:
        return os.environ.get(name) if re.fullmatch(allowed, name) else None
    except re.error:
        raise SettingsError(f"{provider}.param.allowlist.pattern: is not a regular expression") from None


def _allowed(path: Path, properties: dict[str, str], provider: str) -> Path:
    key = f"{provider}.param.allowed.paths"
    folders = [each.strip() for each in properties.get(key, "").split(",") if each.strip()]
    if folders and not any(Path(os.path.normpath(path)).is_relative_to(each) for each in folders):
        raise SettingsError(f"{key}: does not include {path}")
    return path
