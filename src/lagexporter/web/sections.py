"""A section of Prometheus's web configuration file. Its values are still text, and every error names the key."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from lagexporter.settings import SettingsError
from lagexporter.settings.errors import key_only, quoted, suggestion
from lagexporter.settings.line_ends import without_line_end

_Choice = TypeVar("_Choice")
_SWITCH = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)


class Section:
    def __init__(self, values: object, where: str, keys: Collection[str]) -> None:
        if values and not isinstance(values, dict):
            raise SettingsError(f"{where}: must be a section")
        self.where = where
        self.values: dict[str, Any] = values if isinstance(values, dict) else {}
        self.notes: list[str] = []
        for key in self.values:
            if key not in keys:
                name = key_only(str(key))
                hint = suggestion(name, keys) or f"; only {', '.join(keys)} are"
                raise SettingsError(f"{where}: {name} is not supported{hint}")

    def error(self, key: str, reason: str) -> SettingsError:
        return SettingsError(f"{self.where}.{key}: {reason}")

    def note(self, key: str, text: str) -> None:
        self.notes.append(f"{self.where}.{key} {text}")

    def text(self, key: str) -> str:
        """Empty if the key is not set."""
        value = self.values.get(key) or ""
        if not isinstance(value, str):
            raise self.error(key, "must be one value, not a list or a section")
        return without_line_end(value)

    def texts(self, key: str) -> list[str]:
        values = self.values.get(key) or []
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise self.error(key, "must be a list")
        return list(map(without_line_end, values))

    def switch(self, key: str) -> bool | None:
        word = self.text(key).lower()
        if word and word not in _SWITCH:
            raise self.error(key, "must be true or false")
        return _SWITCH.get(word)

    def choice(self, key: str, choices: Mapping[str, _Choice], default: str) -> _Choice:
        return self._chosen(key, self.text(key) or default, choices)

    def choices(self, key: str, choices: Mapping[str, _Choice]) -> list[_Choice]:
        return [self._chosen(key, value, choices) for value in self.texts(key)]

    def _chosen(self, key: str, value: str, choices: Mapping[str, _Choice]) -> _Choice:
        if value not in choices:
            raise self.error(key, f"{quoted(value)} is not supported; use {' or '.join(choices)}")
        return choices[value]
