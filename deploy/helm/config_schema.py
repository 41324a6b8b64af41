"""The part of values.schema.json that checks `config`, made from the settings model.

To write it anew: `UPDATE_GOLDEN=1 uv run pytest tests/settings/test_chart_schema.py`.

It must pass all that the exporter accepts. The exporter reads every value as text, so a number may come as a string
and a name as a number, and what is blank counts as not set. What a schema cannot judge is left to the exporter.
"""

import json
import re
from typing import Literal, get_args, get_origin

from lagexporter.settings import ClusterSettings, Settings
from lagexporter.settings.model import Mirror
from lagexporter.settings.options import OPTIONS
from lagexporter.settings.policies import Policy

MARKER = (
    '    "generated": {"$comment": "The rest is made by deploy/helm/config_schema.py. Do not edit it."},\n'
)

SCALAR = ["string", "number", "boolean", "null"]
NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
UNITS = "ns|us|\u00b5s|\u03bcs|ms|s|m|h|d"
BOUNDS = {"ge": "minimum", "le": "maximum"}
OTHER_SPELLINGS = {"warn": ["warning"], "awsiam": ["aws_msk_iam"]}


def ref(name):
    return {"$ref": f"#/definitions/config.{name}"}


def blank_or(pattern):
    return rf"^\s*(?i:{pattern})?\s*$"


KINDS = {
    "text": {"type": SCALAR},
    "texts": {"type": [*SCALAR, "array"], "items": ref("text")},
    "pairs": {
        "type": [*SCALAR, "array", "object"],
        "items": ref("text"),
        "additionalProperties": ref("text"),
    },
    "map": {"type": ["object", "null"], "additionalProperties": ref("text")},
    "switch": {
        "type": ["boolean", "integer", "string", "null"],
        "minimum": 0,
        "maximum": 1,
        "pattern": blank_or("true|false|t|f|yes|no|y|n|on|off|1|0"),
    },
    "integer": {"type": ["integer", "string", "null"], "pattern": blank_or(r"[+-]?[0-9][0-9_+-]*(\.0*)?")},
    "duration": {
        "type": ["number", "string", "null"],
        "minimum": 0,
        "pattern": blank_or(rf"\+?({NUMBER}|({NUMBER}({UNITS}))+)"),
    },
    "unset": {
        "type": ["null", "object", "string"],
        "pattern": r"^\s*$",
        "additionalProperties": ref("unset"),
    },
}


def completed(schema):
    """The text of values.schema.json, with all that follows the marker made anew."""
    definitions = {"config": top_level(), "config.clusters": clusters(), "config.policies": policies()}
    definitions["config.mirrors"] = mirrors()
    definitions |= {f"config.{path}.*": section(keys_under(f"{path}.")) for path in sections()}
    definitions |= {f"config.{name}": kind for name, kind in KINDS.items()}
    lines = [f"    {json.dumps(name)}: {laid_out(each, '    ')}" for name, each in definitions.items()]
    return schema[: schema.index(MARKER)] + MARKER + ",\n".join(lines) + "\n  }\n}\n"


def top_level():
    lists = {"clusters": ref("clusters"), "policies": ref("policies"), "mirrors": ref("mirrors")}
    return section(keys_under("") | lists) | {"type": "object"}


def clusters():
    keys = keys_under("")
    own = {
        path: kind for path, kind in keys.items() if path.partition(".")[0] in ClusterSettings.model_fields
    }
    entry = section(own | {"name": ref("text"), "kafka.name": ref("unset")})
    shared = sorted({path.partition(".")[0] for path in keys.keys() - own.keys()})
    entry["patternProperties"][rf"^\s*(?i:{'|'.join(shared)})(\.|\s*$)"] = ref("unset")
    return {"type": ["array", "null"], "items": entry | {"type": "object"}}


def policies():
    keys = {name: kind_of(field) for name, field in Policy.model_fields.items()}
    return {"type": ["array", "null"], "items": section(keys | {"labels": ref("map")}) | {"type": "object"}}


def mirrors():
    entry = section(dict.fromkeys(Mirror.model_fields, ref("text")))
    return {"type": ["array", "null"], "items": entry | {"type": "object"}}


def sections():
    return sorted({path[: dot.start()] for path in OPTIONS for dot in re.finditer(r"\.", path)})


def keys_under(prefix):
    """Keys may be dotted, so a section takes the whole rest of every path beneath it."""
    keys = {path: ref(f"{path}.*") for path in sections()} | {
        path: kind_of(field_at(path)) for path in OPTIONS
    }
    keys["config.file"] = ref("unset")  # One settings file cannot name another.
    return {path.removeprefix(prefix): kind for path, kind in sorted(keys.items()) if path.startswith(prefix)}


def section(keys):
    patterns = {rf"^\s*(?i:{re.escape(key).replace('_', '[-_]')})\s*$": kind for key, kind in keys.items()}
    return {"type": ["object", "null"], "additionalProperties": False, "patternProperties": patterns}


def field_at(path):
    model = Settings
    for name in path.split("."):
        field = model.model_fields[name]
        model = field.annotation
    return field


def kind_of(field):
    types = list(types_in(field.annotation))
    if choices := [choice for each in types if get_origin(each) is Literal for choice in get_args(each)]:
        spellings = [
            spelling for choice in choices for spelling in (choice, *OTHER_SPELLINGS.get(choice, ()))
        ]
        return {"type": ["string", "null"], "pattern": blank_or("|".join(spellings).replace("sha", "sha-?"))}
    outermost = get_origin(field.annotation)
    if outermost in (list, dict):
        return ref("texts" if outermost is list else "pairs")
    if int in types:
        bounds = {
            word: getattr(each, name)
            for each in field.metadata
            for name, word in BOUNDS.items()
            if hasattr(each, name)
        }
        return {"allOf": [ref("integer")], **bounds} if bounds else ref("integer")
    return ref("switch" if bool in types else "duration" if float in types else "text")


def types_in(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from types_in(each)


def laid_out(schema, indent):
    """One line for each key of the settings, so that a new setting is a small diff."""
    text = json.dumps(schema)
    if '"patternProperties"' not in text and not any(key.startswith("^") for key in schema):
        return text
    inner = indent + "  "
    lines = [
        f"{inner}{json.dumps(key)}: {laid_out(value, inner) if isinstance(value, dict) else json.dumps(value)}"
        for key, value in schema.items()
    ]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
