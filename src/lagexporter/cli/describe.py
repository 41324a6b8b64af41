"""`lagexporter describe [GROUP ...]`: the table of Kafka's own group tool."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress

from lagexporter.cli import exits
from lagexporter.cli.arguments import add_exporter_flag, duration_argument
from lagexporter.cli.from_kafka import FromKafka
from lagexporter.cli.report import Report
from lagexporter.service.oneshot import connect
from lagexporter.settings import Settings
from lagexporter.views.table import table

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help="default: every group that the filters keep"
    )
    parser.add_argument(
        "--wide", action="store_true", help="also show log starts, backlog, age, status and cause"
    )
    parser.add_argument("--json", action="store_true", help="print JSON; with --watch, a line for each read")
    parser.add_argument("--watch", action="store_true", help="keep the table up to date until Ctrl-C")
    parser.add_argument(
        "--every",
        type=duration_argument,
        default=2.0,
        metavar="DURATION",
        help="how often --watch reads (default: 2s)",
    )
    add_exporter_flag(parser)


def run(args: Namespace, settings: Settings) -> int:
    if args.exporter is not None:
        from lagexporter.cli.from_exporter import FromExporter

        exporter = FromExporter(args, settings)
        return _describe(lambda: exporter.report(args.groups), args)
    with connect(settings, args.cluster, args.groups) as client:
        kafka = FromKafka(client)
        return _describe(lambda: kafka.report(args.groups, ages=args.wide or args.json), args)


def _describe(read: Callable[[], Report], args: Namespace) -> int:
    if not args.watch:
        return _show(read(), args)
    with suppress(KeyboardInterrupt):
        while True:
            _show(read(), args)
            time.sleep(max(args.every, 0.1))
    return exits.DONE


def _show(report: Report, args: Namespace) -> int:
    if args.json:
        document = report.poll | {"groups": report.groups, "missing": report.missing}
        print(json.dumps(document, indent=None if args.watch else 2), flush=True)
    else:
        if args.watch:
            print(f"{_CLEAR_SCREEN if sys.stdout.isatty() else chr(10)}{time.strftime('%X')}\n", flush=True)
        if report.groups:
            print("\n\n".join(table(group, wide=args.wide) for group in report.groups), flush=True)
    report.print_remarks()
    return report.exit_code(named=bool(args.groups))
