"""`lagexporter describe [GROUP ...]`: the table of Kafka's own group tool."""

import json
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from lagexporter import logs
from lagexporter.cli import exits
from lagexporter.lag.snapshot import Snapshot
from lagexporter.service.oneshot import Inspector, connect
from lagexporter.settings import Settings
from lagexporter.settings.durations import parse_duration
from lagexporter.text import printable
from lagexporter.views.documents import group_document, poll_document
from lagexporter.views.sentences import failure_text
from lagexporter.views.table import table

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help="default: every group that the filters keep"
    )
    parser.add_argument("--wide", action="store_true", help="also show log starts, backlog, age and status")
    parser.add_argument("--json", action="store_true", help="print JSON; with --watch, a line for each read")
    parser.add_argument("--watch", action="store_true", help="keep the table up to date until Ctrl-C")
    parser.add_argument(
        "--every",
        type=_duration,
        default=2.0,
        metavar="DURATION",
        help="how often --watch reads (default: 2s)",
    )


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def run(args: Namespace, settings: Settings) -> int:
    with connect(settings, args.cluster) as client:
        logs.say(client.cluster.connector.notes)
        if not args.watch:
            return _show(client, args)
        with suppress(KeyboardInterrupt):
            while True:
                _show(client, args)
                time.sleep(max(args.every, 0.1))
        return exits.DONE


def _show(client: Inspector, args: Namespace) -> int:
    snapshot = client.describe(args.groups, ages=args.wide or args.json)
    missing = [name for name in dict.fromkeys(args.groups) if snapshot.up and name not in snapshot.groups]
    if args.json:
        document = poll_document(client.cluster.name, snapshot)
        document |= {
            "groups": [group_document(group) for group in snapshot.groups.values()],
            "missing": missing,
        }
        print(json.dumps(document, indent=None if args.watch else 2), flush=True)
    else:
        if args.watch:
            print(f"{_CLEAR_SCREEN if sys.stdout.isatty() else chr(10)}{time.strftime('%X')}\n")
        if tables := [table(group, wide=args.wide) for group in snapshot.groups.values()]:
            print("\n\n".join(tables), flush=True)
    for line in _complaints(client, snapshot, missing, named=bool(args.groups)):
        print(printable(line), file=sys.stderr)
    groups = snapshot.groups.values()
    denied = bool(args.groups) and any(
        g.reading.failure or g.partly_hidden or g.unknown_partitions for g in groups
    )
    return (
        exits.CANNOT_TELL if denied or not snapshot.complete else exits.NOT_REACHED if missing else exits.DONE
    )


def _complaints(client: Inspector, snapshot: Snapshot, missing: list[str], *, named: bool) -> list[str]:
    lines = []
    for name in missing:
        nearest = client.nearest_group(name)
        lines.append(
            f"Consumer group '{name}' does not exist." + (f" Did you mean '{nearest}'?" if nearest else "")
        )
    lines += [f"Ages or statuses may be less exact: {failure_text(each)}" for each in snapshot.setbacks]
    if not snapshot.complete:
        lines.append(
            f"{'Not all could be read' if snapshot.up else 'Cannot read Kafka'}: {snapshot.explanation}"
        )
    elif not named and not snapshot.groups:
        filtered = snapshot.reading.filtered_groups
        lines.append(
            f"--group.filter and --group.exclude leave no consumer group, of {filtered} visible."
            if filtered
            else "No consumer groups are visible."
        )
    return lines
