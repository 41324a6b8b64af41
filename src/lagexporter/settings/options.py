"""The model as a flat table: one row for each setting, under the dotted path that all its names come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from lagexporter.settings.compatibility import IGNORED, REFUSED
from lagexporter.settings.fields import Section
from lagexporter.settings.model import ENV_PREFIX, Log, Settings
from lagexporter.text import exact_duration

COMPATIBILITY_HEADING = "Only for kafka_exporter's sake"


@dataclass(frozen=True, slots=True)
class Option:
    path: str
    flag: str
    alias: str
    heading: str
    description: str
    metavar: str
    default: str
    is_switch: bool
    repeated: bool
    optional: bool

    @property
    def variable(self) -> str:
        return ENV_PREFIX + self.path.replace(".", "__").upper()

    @property
    def key(self) -> str:
        return self.flag.removeprefix("--")


def _shown(default: object, metavar: str) -> str:
    if isinstance(default, float) and metavar == "DURATION":
        return exact_duration(default)
    return str(default).lower() if isinstance(default, str | int) else ""


def _walk(model: type[BaseModel], prefix: str = "") -> Iterator[Option]:
    heading = str((Log if model is Settings else model).__doc__)  # only --verbosity has no section
    for name, field in model.model_fields.items():
        path = prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _walk(field.annotation, f"{path}.")
        elif isinstance(field.json_schema_extra, dict):
            extra: dict[str, Any] = field.json_schema_extra
            if path in IGNORED:
                description = f"Ignored: {IGNORED[path]}."
            elif path in REFUSED:
                description = f"Refused: {REFUSED[path]}."
            else:
                description = field.description or ""
            yield Option(
                path=path,
                flag="--" + (prefix + (extra.get("spelling") or name)).replace("_", "-"),
                alias=extra.get("alias", ""),
                heading=heading if field.description else COMPATIBILITY_HEADING,
                description=description,
                metavar=extra["metavar"],
                default=_shown(field.default, extra["metavar"]) if field.description else "",
                is_switch=field.annotation is bool,
                repeated=extra.get("repeated", False),
                optional=field.default is None,
            )


OPTIONS = {option.path: option for option in _walk(Settings)}


def by_heading() -> dict[str, list[Option]]:
    groups: dict[str, list[Option]] = {}
    for option in sorted(OPTIONS.values(), key=lambda option: option.heading == COMPATIBILITY_HEADING):
        groups.setdefault(option.heading, []).append(option)
    return groups
