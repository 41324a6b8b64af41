"""YAML as a settings file needs it: bounded, without duplicate keys, and with every scalar left as text."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

import yaml

from lagexporter.settings.errors import SettingsError, curly_hint, key_only
from lagexporter.settings.files import MIB, read_text

MOST_VALUES = 20_000
MOST_TEXT = 32 * MIB  # More than a hundred clusters that each repeat a whole file.
DEEPEST = 20


class _Loader(yaml.SafeLoader):
    """Resolves only null and `<<`, so that the password 0123 or the group `no` stays what was typed."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class Lined(dict[Any, Any]):
    """A mapping that knows on which line each of its keys was written."""

    lines: dict[Any, int]


def _lined(loader: _Loader, node: yaml.MappingNode) -> Lined:
    mapping = Lined(loader.construct_mapping(node, deep=True))
    mapping.lines = {key.value: key.start_mark.line + 1 for key, _ in node.value}
    return mapping


_Loader.add_constructor(_Loader.DEFAULT_MAPPING_TAG, _lined)


def read_yaml(path: Path, setting: str) -> dict[Any, Any]:
    return parse_yaml(read_text(path, setting), f"{setting}: {path}")


def parse_yaml(text: str, where: str) -> dict[Any, Any]:
    try:
        _check_size(text)
        loader = _Loader(text)
        root = loader.get_single_node()
        _check_keys(root)
        document = None if root is None else loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        # PyYAML quotes the offending text, which may be a password. Single characters do no harm.
        problem = re.sub(r"""(?<!\S)(['"])(?!<|\\t\1|.\1).*\1""", "(not shown)", str(error.problem))
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if r"'\t'" in problem else ""
        hint += "; the file holds a no-break space, which is not a space to YAML" if "\xa0" in text else ""
        raise SettingsError(f"{where}{line} is not valid YAML: {problem}{hint}{curly_hint(text)}") from None
    except yaml.YAMLError:
        raise SettingsError(f"{where} is not valid YAML: it holds a control character") from None
    except ValueError as error:
        raise SettingsError(f"{where} {error}") from None
    if not isinstance(document, dict | None):
        raise SettingsError(f"{where} must hold `key: value` lines, with a space after the colon")
    return document or {}


def _check_size(text: str) -> None:
    """Count the values and their characters as they would be once aliases are expanded, without expanding them."""
    total: Counter[str] = Counter()
    sizes: dict[str | None, Counter[str]] = {}
    open_collections: list[tuple[str | None, Counter[str]]] = []
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) and event.tag not in _PLAIN_TAGS:
            raise ValueError(f"has a YAML tag on line {line}; put a value that starts with ! in quotes")
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total.copy()))
            sizes[event.anchor] = Counter(values=MOST_VALUES)  # an alias within its own anchor never ends
            total["values"] += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total.update(sizes.get(event.anchor))
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = Counter(values=1, characters=len(event.value))
            total.update(sizes[event.anchor])
        if total["values"] > MOST_VALUES:
            raise ValueError(f"has more than {MOST_VALUES} values once its aliases are expanded")
        if total["characters"] > MOST_TEXT:
            limit = f"{MOST_TEXT // MIB} MiB"
            raise ValueError(f"has more than {limit} of text by line {line}, once its aliases are expanded")
        if len(open_collections) > DEEPEST:
            raise ValueError(f"is nested more than {DEEPEST} deep")


_PLAIN_TAGS = (None, "tag:yaml.org,2002:str")


def _check_keys(node: yaml.Node | None) -> None:
    """PyYAML lets the last of two equal keys win. ruamel.yaml does too beside `<<`, and else quotes the values."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            name = str(key.value)
            if name in seen:
                raise ValueError(f"gives {key_only(name)} a second time on line {key.start_mark.line + 1}")
            seen.add(name)
            _check_keys(value)
