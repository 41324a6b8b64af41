"""Each source of settings is a layer: values by dotted path, each with the name that it was given under."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lagexporter.settings.errors import SettingsError, key_only, suggestion
from lagexporter.settings.line_ends import as_on_one_line
from lagexporter.settings.options import OPTIONS


@dataclass(frozen=True, slots=True)
class Given:
    value: object = field(repr=False)
    origin: str


Layer = dict[str, Given]

# Two ways to give one thing: a higher layer's choice displaces a lower layer's other way.
_ALTERNATIVES = (
    {"sasl.password", "sasl.password_file"},
    {"sasl.oauthbearer_token_url", "sasl.oauthbearer_token_file"},
)


def layer_of(path: str, value: object, origin: str) -> Layer:
    """One setting as it comes from outside. Empty if it is not set."""
    value = as_on_one_line(path, value)
    return {} if value is None else {path: Given(value, origin)}


def merge(*lowest_first: Layer) -> Layer:
    merged: Layer = {}
    for layer in lowest_first:
        displaced = {path for pair in _ALTERNATIVES if pair & layer.keys() for path in pair}
        merged = {path: given for path, given in merged.items() if path not in displaced} | layer
    return merged


def flatten(tree: Mapping[Any, object], origin: Callable[[str], str], prefix: str = "") -> Layer:
    """Keys may be nested or dotted, with `-` or `_`, in any letter case. `origin` names a dotted key."""
    layer: Layer = {}
    for key, value in tree.items():
        path = prefix + str(key).strip().lower().replace("-", "_")
        if path in OPTIONS:
            found = layer_of(path, value, origin(OPTIONS[path].key))
        elif not any(known.startswith(f"{path}.") for known in OPTIONS):
            name = key_only(path).replace("_", "-")
            hint = suggestion(name, (option.key for option in OPTIONS.values()))
            raise SettingsError(f"{origin(name)}: no such setting{hint}")
        elif isinstance(value, Mapping | None):
            found = flatten(value or {}, origin, f"{path}.")
        else:
            example = next(option.key for option in OPTIONS.values() if option.path.startswith(f"{path}."))
            raise SettingsError(f"{origin(path)}: must be a section, with keys under it as in {example}")
        if twice := found.keys() & layer.keys():
            raise SettingsError(f"{found[min(twice)].origin}: given twice")
        layer |= found
    return layer


def nest(layer: Layer) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, given in layer.items():
        *sections, name = path.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = given.value
    return tree
