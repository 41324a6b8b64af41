"""The many ways to write a setting in YAML, and whether the exporter takes one."""

import itertools
import json

import yaml

from lagexporter.settings import SettingsError, yaml_file
from lagexporter.settings.load import settings_from

VALUES = [
    *(None, "", "\n", True, False, 0, 1, 2, -1, 1.5, 10_000, 10_001),
    *("1", " 1 ", "+1", "-1", "1.0", "1_000", "007", ".5", "5.", "2\n", "YES", "Off", "t", "true\n"),
    *("1m30s", "1d", "+1.5h", "1500\u00b5s", "1500\u03bcs", " 500ms "),
    *("a", "a:1,b:2", "a=b", ":1", "/a", "https://a.invalid/"),
    *(
        "Warning",
        " JSON ",
        "topic",
        "Late",
        "none",
        "Admin-Client",
        "READ_COMMITTED",
        "SCRAM-SHA-512",
        "AWS_MSK_IAM",
    ),
    *([], ["a"], [1], ["a=b"], {}, {"a": "b"}, {"a": 1}, {"a": True}, {"a": None}),
]


def spellings(key, value):
    """Nested or dotted at each dot, and then also in capitals with `_` and a stray space."""
    first, *rest = key.split(".")
    for joints in itertools.product(".\n", repeat=len(rest)):
        keys = (first + "".join(map(str.__add__, joints, rest))).split("\n")
        for written in keys, [f"{each.upper().replace('-', '_')} " for each in keys]:
            config = value
            for each in reversed(written):
                config = {each: config}
            yield config


def accepted(config):
    """By way of YAML text, in which every scalar is a string."""
    tree = yaml.load(json.dumps(config, ensure_ascii=False), yaml_file._Loader)
    try:
        return bool(settings_from(tree, require_server=False))
    except SettingsError:
        return False
