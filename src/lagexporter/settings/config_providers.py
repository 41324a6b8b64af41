"""`${provider:path:key}` in a client.properties, for the three config providers that come with Kafka."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from lagexporter.settings.errors import SettingsError, key_only
from lagexporter.settings.files import read_text

LoadProperties = Callable[[Path, str], dict[str, str]]

_KEY = "config.providers"
_PACKAGE = "org.apache.kafka.common.config.provider."
_REFERENCE = re.compile(r"\$\{(?P<provider>[^}:]*):(?:(?P<path>[^}:]*):)?(?P<name>[^}]*)\}")
# Elsewhere a reference that leads nowhere stays as it is written, as it does in Java.
_NEEDED = ("bootstrap.servers", "sasl.", "security.", "ssl.")


def resolve_references(properties: dict[str, str], load: LoadProperties) -> dict[str, str]:
    """The properties with their references filled in, and without the providers' own keys."""
    providers = {name.strip() for name in properties.get(_KEY, "").split(",")} - {""}

    def fill(key: str, reference: re.Match[str]) -> str:
        if reference["provider"] not in providers:
            return reference[0]
        try:
            return _look_up(reference, properties, load, key_only(key))
        except SettingsError:
            if key.startswith(_NEEDED):
                raise
            return reference[0]

    return {
        key: _REFERENCE.sub(lambda reference, key=key: fill(key, reference), value).strip()  # type: ignore[misc]
        for key, value in properties.items()
        if not key.startswith(_KEY)
    }


def _look_up(reference: re.Match[str], properties: dict[str, str], load: LoadProperties, setting: str) -> str:
    provider, path, name = (
        f"{_KEY}.{reference['provider'].lower()}",
        reference["path"] or "",
        reference["name"],
    )
    kind = properties.get(f"{provider}.class", "")
    if kind == _PACKAGE + "EnvVarConfigProvider":
        value = _variable(name, properties.get(f"{provider}.param.allowlist.pattern", ".*"), provider)
    elif kind == _PACKAGE + "FileConfigProvider":
        value = load(_allowed(Path(path), properties, provider), setting).get(name)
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
