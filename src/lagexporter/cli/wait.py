"""`lagexporter wait GROUP`: block until a target is reached."""

import json
import shutil
import sys
import time
from argparse import ArgumentParser, Namespace

from lagexporter import logs
from lagexporter.cli import exits
from lagexporter.service.oneshot import DEFAULT_TIMEOUT, Ending, connect
from lagexporter.settings import Settings
from lagexporter.settings.durations import parse_duration
from lagexporter.text import duration, exact_duration, printable
from lagexporter.views.documents import group_document, verdict_document
from lagexporter.views.sentences import reason_of
from lagexporter.views.table import table
from lagexporter.waiting.reached import Result, Verdict
from lagexporter.waiting.targets import Target, parse_target

_ENDINGS = {
    Result.REACHED: ("Reached", exits.DONE),
    Result.NOT_REACHED: ("Not reached", exits.NOT_REACHED),
    Result.UNKNOWN: ("Cannot tell", exits.CANNOT_TELL),
}
_LOG_EVERY = 10.0
_ERASE_LINE = "\r\x1b[K"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("group", metavar="GROUP")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    add = parser.add_argument_group(
        "target", "With none given: the log ends as they stand now. Several must all be reached."
    ).add_argument
    add(
        "--topic",
        action="append",
        default=[],
        help="wait on this topic, not on all of the group's; repeatable",
    )
    add("--offset", metavar="N", help="the commit, which is the next offset to read, is at least N")
    add("--partition", metavar="N", help="where --offset applies, if several partitions fit")
    add(
        "--at",
        action="append",
        default=[],
        metavar="TOPIC:PARTITION:OFFSET",
        help="like --offset; repeatable",
    )
    add("--exact", action="store_true", help="the commit equals the offset, as after a reset")
    add("--max-lag", metavar="N", help="the total backlog is at most N")
    add("--max-lag-seconds", metavar="S", help="the backlog is at most this old")
    add("--ready", action="store_true", help="the group is stable, and every partition has an owner")
    add("--hold", default=0.0, metavar="DURATION", help="and it stays so for this long")
    add("--timeout", default=DEFAULT_TIMEOUT, metavar="DURATION", help="give up then (default: 60s)")


def run(args: Namespace, settings: Settings) -> int:
    target = parse_target(vars(args), parse_duration, spell=_flag)
    if not target.named_topics and any(m.name == args.group and not m.topics for m in settings.mirrors):
        logs.say([f"{args.group} has no `topics`, so the wait passes over a topic that was never copied"])
    progress = _Progress(target.timeout)
    try:
        with connect(settings, args.cluster, [args.group]) as client:
            logs.say(client.cluster.connector.notes)
            ending = client.wait(target, progress.show)
    finally:
        progress.end()
    # Only now, as it takes a read to show that the direct link cannot log in.
    logs.say(filter(None, [client.cluster.connector.paths.fallback_note()]))
    _print_ending(target, ending, as_json=args.json)
    return _ENDINGS[ending.verdict.result][1]


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _print_ending(target: Target, ending: Ending, *, as_json: bool) -> None:
    verdict = ending.verdict
    if as_json:
        document = verdict_document(target, verdict, ending.waited, ending.hint)
        print(
            json.dumps(document | {"description": verdict.group and group_document(verdict.group)}, indent=2)
        )
        return
    if verdict.group:
        print(table(group_document(verdict.group)), end="\n\n", flush=True)
    said = f"{_ENDINGS[verdict.result][0]} after {exact_duration(round(ending.waited, 1))}"
    if verdict.result is Result.REACHED:
        print(f"{said}.")
    else:
        print(
            printable("; ".join(filter(None, [f"{said}: {reason_of(verdict)}", ending.hint]))),
            file=sys.stderr,
        )


class _Progress:
    """One line that is rewritten on a terminal, and a line now and then in a log."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._began = self._next_line = time.monotonic()
        self._on_terminal = sys.stderr.isatty()

    def show(self, verdict: Verdict) -> None:
        now = time.monotonic()
        waited = f"{duration(now - self._began)} of {exact_duration(self._timeout)}"
        line = printable(f"Waiting ({waited}): {reason_of(verdict)}")
        if self._on_terminal:
            print(
                _ERASE_LINE + line[: shutil.get_terminal_size().columns - 1],
                end="",
                file=sys.stderr,
                flush=True,
            )
        elif now >= self._next_line:
            self._next_line = now + _LOG_EVERY
            print(line, file=sys.stderr, flush=True)

    def end(self) -> None:
        if self._on_terminal:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
