"""argparse flags, generated from the model."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from lagexporter.settings.errors import key_only, suggestion
from lagexporter.settings.layers import Layer, layer_of
from lagexporter.settings.line_ends import without_line_end
from lagexporter.settings.options import OPTIONS, Option, by_heading
from lagexporter.text import printable

_DEST = "setting:"
_SWITCHES = {option.flag for option in OPTIONS.values() if option.is_switch}
_GO_BOOLEANS = {
    True: ("true", "True", "TRUE", "t", "T", "1"),
    False: ("false", "False", "FALSE", "f", "F", "0"),
}


class Parser(argparse.ArgumentParser):
    """Reports wrong usage in one line, without the value of a mistyped flag: it may be a password."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lagexporter: {printable(message)}\n")

    def parse_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        words = map(_switch_without_line_end, sys.argv[1:] if args is None else args)
        parsed, unknown = self.parse_known_args(list(words), namespace)
        if flags := [key_only(word) for word in unknown if word.startswith("--")]:
            self.error(f"unknown flag {flags[0]}{suggestion(flags[0], (o.flag for o in OPTIONS.values()))}")
        if unknown:
            self.error(
                "an argument belongs to no flag; write a switch as --tls.enabled or --tls.enabled=false, "
                "and quote a value that has spaces"
            )
        return parsed


def _switch_without_line_end(word: str) -> str:
    """As in a script from Windows. A value loses its line end later, when it is known whether it is a secret."""
    flag, has_value, _ = word.partition("=")
    is_switch = flag in _SWITCHES if has_value else flag.startswith("--")
    return without_line_end(word) if is_switch else word


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    for heading, options in by_heading().items():
        group = parser.add_argument_group(heading)
        for option in options:
            common: dict[str, Any] = {"dest": _DEST + option.path, "default": argparse.SUPPRESS}
            if not option.is_switch:
                names = filter(None, (option.flag, option.alias))
                action = "append" if option.repeated else "store"
                group.add_argument(
                    *names, action=action, metavar=option.metavar, help=_help(option), **common
                )
                continue
            group.add_argument(option.flag, action="store_true", help=_help(option), **common)
            # `--x=false` is a flag of its own. An optional value would swallow the group in `--x GROUP`.
            for value, words in _GO_BOOLEANS.items():
                spellings = [f"{option.flag}={word}" for word in words] + (
                    [] if value else [f"--no-{option.key}"]
                )
                group.add_argument(
                    *spellings, action="store_const", const=value, help=argparse.SUPPRESS, **common
                )


def _help(option: Option) -> str:
    text = option.description
    if option.is_switch and option.default == "true":
        text += f" On, unless --no-{option.key}."
    elif option.default and not option.is_switch:
        text += f" Default: {option.default}"
    return text.replace("%", "%%")


def flag_layer(namespace: argparse.Namespace) -> Layer:
    layer: Layer = {}
    for path, option in OPTIONS.items():
        value = getattr(namespace, _DEST + path, None)
        # Helm charts pass `--flag=` for what is unset, and then the environment still applies.
        if not (value == "" and option.optional):
            layer |= layer_of(path, value, option.flag)
    return layer
