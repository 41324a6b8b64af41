"""The entry point: picks the command, loads the settings, and turns bad input into one line."""

import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from io import TextIOWrapper
from types import ModuleType

from lagexporter import __version__, logs, stderr
from lagexporter.cli import exits, hangup
from lagexporter.settings import SettingsError
from lagexporter.settings.environment import STRIMZI_SCRIPT
from lagexporter.settings.errors import quoted, suggestion
from lagexporter.settings.flags import Parser, add_flags
from lagexporter.settings.load import load_settings
from lagexporter.settings.options import OPTIONS
from lagexporter.text import printable
from lagexporter.waiting.targets import TargetError

# Each is the module of that name, imported only when it is run.
_COMMANDS = {
    "serve": ("", "Export consumer lag to Prometheus. This is what runs without a command."),
    "describe": (" [GROUP ...]", "Print the table of kafka-consumer-groups.sh --describe, and the total."),
    "explain": (" GROUP", "Say why a group is behind, and what to do."),
    "changes": (" [GROUP]", "List the troubles that a daemon has seen begin and end."),
    "wait": (" GROUP", "Block until a group has reached a target."),
    "replay": (" FILE", "Judge a recording of describe --watch --json, as the daemon would."),
    "policies": (" [GROUP ...]", "Print each group's policy, with the file and line that set each key."),
    "check": ("", "Find out why Kafka cannot be read, and what to change."),
    "demo": ("", "Run an embedded Kafka, sample consumers and the exporter."),
}
_DAEMONS = (None, "serve", "demo")
_ONE_CLUSTER = ("describe", "explain", "changes", "wait", "policies", "check")
_EXIT_CODES = "Exit codes: 0 done or reached; 1 not reached, or no such group; 2 wrong usage; 3 cannot tell."


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A group's name may not fit the encoding.
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except (SettingsError, TargetError) as error:
        print(f"lagexporter: {printable(str(error))}", file=sys.stderr)
        return exits.USAGE
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return exits.BROKEN_PIPE


def _run(words: list[str]) -> int:
    if words[:1] == [STRIMZI_SCRIPT]:  # Strimzi expects an entry point that runs its argument.
        del words[0]
    name = _take_command(words)
    if name not in (None, "serve"):
        hangup.release()
    command = import_module(f"lagexporter.cli.{name or 'serve'}")
    args = _parser(name, command).parse_args(words)
    reads_kafka = name not in ("demo", "replay") and getattr(args, "exporter", None) is None
    reads_kafka &= not (name == "policies" and args.groups)
    settings = load_settings(args, require_server=reads_kafka)
    logs.configure(settings.log.level, settings.log.format)
    # The other commands write their results there too, which must neither be dropped nor come late.
    with stderr.never_blocking() if name in _DAEMONS else nullcontext():
        logs.say(settings.notes)
        code: int = command.run(args, settings)
    return code


def _take_command(words: list[str]) -> str | None:
    """Removes it from the words. Settings may stand before it."""
    take_values = {flag for o in OPTIONS.values() if not o.is_switch for flag in (o.flag, o.alias)}
    for at, word in enumerate(words):
        if word in _COMMANDS and (at == 0 or words[at - 1] not in take_values):
            return words.pop(at)
    if words and not words[0].startswith("-"):
        raise SettingsError(f"there is no command {quoted(words[0])}{suggestion(words[0], _COMMANDS)}")
    return None


def _parser(name: str | None, command: ModuleType) -> ArgumentParser:
    if name is None:
        usage = "lagexporter [COMMAND] --kafka.server=HOST:PORT [FLAG ...]"
        listed = "\n".join(f"  {each + rest:<22}{text}" for each, (rest, text) in _COMMANDS.items())
        about = f"Tells how far behind Kafka consumers are.\n\ncommands (each has its own --help):\n{listed}"
    else:
        usage, about = f"lagexporter {name}{_COMMANDS[name][0]} [FLAG ...]", _COMMANDS[name][1]
    parser = Parser(
        usage=usage, description=f"{about}\n\n{_EXIT_CODES}", formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"lagexporter {__version__}")
    command.add_arguments(parser)
    if name in _ONE_CLUSTER:
        parser.add_argument("--cluster", metavar="NAME", help="which of the settings file's clusters")
    add_flags(parser)
    return parser
