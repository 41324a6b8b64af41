"""The `mirrors:` list of the settings file."""

import re
from collections.abc import Collection, Mapping

from pydantic import ValidationError

from lagexporter.model.selection import is_topic_name
from lagexporter.settings.errors import SettingsError, quoted, reason_of, suggestion
from lagexporter.settings.model import Mirror
from lagexporter.settings.policies import known_items

MOST_MIRRORS = 100
_EXAMPLE = "`- {name: NAME, source: CLUSTER, target: CLUSTER}`"
_CLASS_OR_COUNT = re.compile(r"\[[^\]]*\]|\{\d+,\d*\}")
_KEYS = [name.replace("_", "-") for name in Mirror.model_fields]


def read_mirrors(listed: object, where: str, clusters: Collection[str | None]) -> list[Mirror]:
    if not isinstance(listed, list) or not all(isinstance(entry, Mapping) for entry in listed):
        raise SettingsError(f"{where}mirrors: must be a list whose entries look like {_EXAMPLE}")
    if len(listed) > MOST_MIRRORS:
        raise SettingsError(f"{where}mirrors: more than the limit of {MOST_MIRRORS}")
    mirrors: dict[str, Mirror] = {}
    for at, entry in enumerate(listed):
        place = f"{where}mirrors[{at}]"
        mirror = _read_entry(entry, place)
        for key, name in ("source", mirror.source), ("target", mirror.target):
            if name not in clusters:
                hint = suggestion(name, filter(None, clusters))
                raise SettingsError(f"{place}.{key}: no entry of `clusters` is named {quoted(name)}{hint}")
        if not is_topic_name(mirror.offsets_topic):
            raise SettingsError(
                f"{place}.offsets-topic: {quoted(mirror.offsets_topic)} is not a topic's name"
            )
        if re.search(r"[,\s]", _CLASS_OR_COUNT.sub("", mirror.topics or "")):  # MirrorMaker's own is a list.
            raise SettingsError(
                f"{place}.topics: no topic's name has a comma or a space; join alternatives with |"
            )
        if mirrors.setdefault(mirror.name, mirror) is not mirror:
            raise SettingsError(f"{place}.name: two mirrors are named {quoted(mirror.name)}")
    return list(mirrors.values())


def _read_entry(entry: Mapping[object, object], place: str) -> Mirror:
    """Keys are spelt as freely as those of other settings, and what is blank counts as not set."""
    with_hyphens = ((str(key).replace("_", "-"), value) for key, value in entry.items())
    given = known_items(with_hyphens, _KEYS, place)
    fields = {key.replace("-", "_"): value for key, value in given if value not in (None, "")}
    alias = fields.setdefault("alias", fields.get("source"))
    fields.setdefault("offsets_topic", f"mm2-offsets.{alias}.internal")
    try:
        return Mirror.model_validate(fields)
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        reason = "is required" if error["type"] == "missing" else reason_of(error["msg"])
        raise SettingsError(f"{place}.{str(error['loc'][0]).replace('_', '-')}: {reason}") from None
