"""The facts that need no broker. Each is small, so that an addition leaves the others as they are."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import os
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest import mock

import yaml
from pydantic import SecretStr

import lagexporter
import lagexporter.lab
from lagexporter.cli.main import main
from lagexporter.settings import Settings, environment
from lagexporter.settings.options import OPTIONS

COMMANDS = ("", "serve", "describe", "explain", "wait", "check", "demo")
CHART = Path(lagexporter.__file__).parents[2] / "deploy/helm/lagexporter"
SERVER = "broker.invalid:1"
SAMPLES = ("7", "true", "false", "a=b", ":7", "/seven", "https://token.invalid/")
"""A setting without choices is tried with the first of these that changes it."""


def flags():
    for command in COMMANDS:
        for action in _parser(command)._actions:
            if action.help == argparse.SUPPRESS and command:
                continue  # Hidden spellings, such as --no-x and --x=false, are the same for every command.
            kind = type(action).__name__.strip("_").removesuffix("Action")
            for name in action.option_strings or [f"{action.metavar}{action.nargs or ''}"]:
                flag = " ".join(filter(None, ["flags: lagexporter", command, name]))
                default = "" if action.default == argparse.SUPPRESS else f", default {action.default!r}"
                yield (
                    f"{flag} stores {action.const}"
                    if action.const is not None
                    else f"{flag} is {kind}{default}"
                )


def _parser(command):
    """The parser that answers the command's --help."""
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        contextlib.suppress(SystemExit),
    ):
        main([*command.split(), "--help"])
    return print_help.call_args.args[0]


def settings(folder):
    """The defaults, and what each flag, variable and key of the file does to them."""
    yield from (f"settings: {path} is {value!r} by default" for path, value in _defaults_of_settings())
    for option in OPTIONS.values():
        if option.path != "config.file":  # Every key is given through it.
            yield from _three_names(option, folder / "settings.yaml")
    yield from _effects(
        "shard 1 of 2", env={"LAGEXPORTER_SHARD__INDEX": "1", "LAGEXPORTER_SHARD__COUNT": "2"}
    )
    yield from _foreign_variables()


def _three_names(option, file):
    choices = _choices(option.path)
    for value in choices or SAMPLES:
        if by_flag := _effects(f"{option.flag}={value}", f"{option.flag}={value}"):
            yield from by_flag
            yield from _effects(f"{option.variable}={value}", env={option.variable: value})
            file.write_text(json.dumps({option.key: value}))
            by_key = _effects(f"the key {option.key}: {value}", f"--config.file={file}")
            yield from (fact for fact in by_key if "sets config.file" not in fact)
            if not choices:
                return


def _foreign_variables():
    strimzi = {"KAFKA_EXPORTER_KAFKA_SERVER": SERVER}
    yield from _effects("Strimzi's server", env=strimzi)
    yield from _effects("KAFKA_EXPORTER_LOGGING=trace", env=strimzi | {"KAFKA_EXPORTER_LOGGING": "trace"})
    for name, path in (environment.AMBIENT | environment.KAFKA_EXPORTER | environment.STRIMZI).items():
        tried = (_effects(f"{name}={value}", env=strimzi | {name: value}) for value in SAMPLES)
        yield from islice((fact for facts in tried for fact in facts if f" sets {path} " in fact), 1)


def _effects(label, *arguments, env=None):
    started = _started_with(*arguments, env=env).items()
    changed = [each for each in started if each not in _defaults_of_settings()]
    return [f"settings: {label} sets {path} to {value!r}" for path, value in changed]


@cache
def _defaults_of_settings():
    return _started_with().items()


def _started_with(*arguments, env=None):
    """The settings that the daemon would run with, by dotted path. Empty if it refuses them."""
    variables = {"LAGEXPORTER_KAFKA__SERVER": SERVER} | (env or {})
    with (
        mock.patch.dict(os.environ, variables, clear=True),
        mock.patch("lagexporter.cli.main.logs"),
        mock.patch("lagexporter.cli.serve.serve") as serve,
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        main(arguments)
    return {path: _value(serve.call_args.args[0], path) for path in OPTIONS} if serve.called else {}


def _value(found, path):
    for name in path.split("."):
        found = getattr(found, name)
    if isinstance(found, SecretStr):
        return found.get_secret_value()
    return str(found) if isinstance(found, Path) else found


def _choices(path):
    kind = Settings
    for name in path.split("."):
        kind = kind.model_fields[name].annotation
    literals = [each for each in (kind, *get_args(kind)) if get_origin(each) is Literal]
    return get_args(literals[0]) if literals else ()


def python():
    for module in lagexporter, lagexporter.lab:
        for name in module.__all__:
            yield from (
                f"python: {fact}" for fact in _facts(f"{module.__name__}.{name}", getattr(module, name))
            )
    attributes = [name for name in vars(lagexporter.lab.Lab()) if not name.startswith("_")]
    yield from (f"python: lagexporter.lab.Lab has {name}" for name in attributes)


def _facts(name, thing):
    if inspect.isfunction(thing):
        yield from _signature(name, thing)
    elif dataclasses.is_dataclass(thing):
        yield from (f"{name} has {field.name}" for field in dataclasses.fields(thing))
    elif issubclass(thing, Exception):
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-2])
        yield from (f"{name} has {attribute}" for attribute in inspect.get_annotations(thing))
    else:
        for member, value in inspect.getmembers(thing):
            if member.startswith("_") and member not in ("__init__", "__enter__", "__exit__"):
                continue
            yield f"{name} has {member}"
            if inspect.isfunction(value) and member != "__exit__":
                yield from _signature(f"{name}.{member}", value)


def _signature(name, function):
    required = []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        by_position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at position {position}"
        yield f"{name} takes {each.replace(annotation=each.empty)}{by_position}"
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            required.append(each.name)
    yield f"{name} requires only ({', '.join(required)})"


def chart():
    yield from _defaults("", yaml.safe_load((CHART / "values.yaml").read_text()))
    schema = json.loads((CHART / "values.schema.json").read_text())
    yield from _accepted("", schema, schema["definitions"])


def _defaults(path, value):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _defaults(f"{path}.{key}", item)
    else:
        yield f"chart: {path} is {json.dumps(value)} by default"


def _accepted(path, schema, definitions):
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]]
    if path and "type" in schema:
        yield f"chart: {path} is of type {schema['type']}"
    yield from (f"chart: {path} takes {choice!r}" for choice in schema.get("enum", ()))
    for key, item in schema.get("properties", {}).items():
        yield from _accepted(f"{path}.{key}", item, definitions)
