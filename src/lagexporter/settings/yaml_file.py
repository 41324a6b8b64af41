"""YAML as a settings file needs it: bounded, without duplicate keys, and with every scalar left as text."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from lagexporter.settings.errors import SettingsError, key_only
from lagexporter.settings.files import read_text

MOST_VALUES = 20_000
DEEPEST = 20


class _Loader(yaml.SafeLoader):
    """Resolves only null and `<<`, so that the password 0123 or the group `no` stays what was typed."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_yaml(path: Path, setting: str) -> dict[Any, Any]:
    text = read_text(path, setting)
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
        raise SettingsError(f"{setting}: {path}{line} is not valid YAML: {problem}{hint}") from None
    except yaml.YAMLError:
        raise SettingsError(f"{setting}: {path} is not valid YAML: it holds a control character") from None
    except ValueError as error:
        raise SettingsError(f"{setting}: {path} {error}") from None
    if not isinstance(document, dict | None):
        raise SettingsError(f"{setting}: {path} must hold `key: value` lines, with a space after the colon")
    return document or {}


def _check_size(text: str) -> None:
    """Count the values as they would be once aliases are expanded, without expanding them."""
    total = 0
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) and event.tag not in _PLAIN_TAGS:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ValueError(f"has a YAML tag on line {line}; put a value that starts with ! in quotes")
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total))
            sizes[event.anchor] = MOST_VALUES  # an alias within its own anchor never ends
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            total += 1
        if total > MOST_VALUES:
            raise ValueError(f"has more than {MOST_VALUES} values once its aliases are expanded")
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
