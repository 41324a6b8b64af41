"""`lagexporter changes [GROUP]`: what a daemon has seen happen."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace

from lagexporter.cli import exits
from lagexporter.cli.arguments import duration_argument
from lagexporter.cli.from_exporter import FromExporter
from lagexporter.lag.journal import MOST_CHANGES
from lagexporter.model.selection import Shard
from lagexporter.service.exporter_client import NoAnswerError
from lagexporter.settings import Settings
from lagexporter.text import duration, printable
from lagexporter.views.documents import Document
from lagexporter.views.table import aligned

_COLUMNS = ("TIME", "GROUP", "TOPIC", "STATUS", "CAUSE", "LASTED", "LAG", "AGE")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="GROUP", help="default: every group")
    parser.add_argument(
        "--exporter",
        default="http://localhost:9308",
        metavar="URL",
        help="the daemon to ask (default: %(default)s); --tls.* flags apply to it",
    )
    parser.add_argument(
        "--since", type=duration_argument, metavar="DURATION", help="how far back (default: all that is kept)"
    )
    parser.add_argument("--json", action="store_true", help="print the answer of /api/v1/changes")


def run(args: Namespace, settings: Settings) -> int:
    since = None if args.since is None else f"{args.since:f}s"
    query = {"cluster": args.cluster, "group": args.name, "since": since, "limit": str(MOST_CHANGES)}
    try:
        answer = FromExporter(args, settings).client.get("changes", query).document
    except NoAnswerError as error:
        print(printable(f"Cannot ask the exporter: {error}"), file=sys.stderr)
        return exits.CANNOT_TELL
    if args.json:
        print(json.dumps(answer, indent=2))
    elif answer["changes"]:
        print("\n".join(aligned([_COLUMNS, *map(_row, answer["changes"])])))
    else:
        print("No changes.", file=sys.stderr)
    if not answer["up"]:
        print(
            printable(f"The exporter cannot tell what is happening now: {answer['problem']}"), file=sys.stderr
        )
    shard = Shard(answer["shard"]["index"], answer["shard"]["count"])
    is_elsewhere = args.name is not None and not shard.owns(args.name)
    if is_elsewhere or (args.name is None and shard.count > 1):
        print(f"This is shard {shard.index} of {shard.count}, and has only its own groups.", file=sys.stderr)
    return exits.CANNOT_TELL if is_elsewhere else exits.DONE


def _row(change: Document) -> tuple[object, ...]:
    when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(change["timestamp"]))
    words = [change["status"] or "gone", change["late"] and "late", change["loss"] and "losing records"]
    lasted = "ongoing" if change["until"] is None else duration(max(change["until"] - change["timestamp"], 0))
    age = None if change["lag_seconds"] is None else duration(change["lag_seconds"])
    verdict = ", ".join(filter(None, words)), change["cause"], lasted if change["trouble"] else None
    return when, change["group"], change["topic"], *verdict, change["lag"], age
