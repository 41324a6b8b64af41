"""`lagexporter explain GROUP`: why a group is behind, and what to do."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace

from lagexporter.cli import exits
from lagexporter.cli.arguments import add_exporter_flag, duration_argument
from lagexporter.cli.from_kafka import FromKafka
from lagexporter.cli.report import Report
from lagexporter.lag.snapshot import Snapshot
from lagexporter.service.oneshot import Inspector, connect
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.flags import flag_layer
from lagexporter.settings.model import Mirror
from lagexporter.text import duration, printable
from lagexporter.views.explanation import Outcome, explain, limits_of_a_watch

_USUAL_SPAN, _SHORTEST_SPAN = 30.0, 5.0
_READ_EVERY = 1.0
_EXIT_CODES = {
    Outcome.EXPLAINED: exits.DONE,
    Outcome.NOT_BEHIND: exits.DONE,
    Outcome.MISSING: exits.NOT_REACHED,
    Outcome.UNKNOWN: exits.CANNOT_TELL,
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("group", metavar="GROUP")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    parser.add_argument(
        "--for",
        dest="span",
        type=duration_argument,
        metavar="DURATION",
        help="watch Kafka for this long, and judge over that span (default: 30s, and 150s for a mirror)",
    )
    add_exporter_flag(parser)


def run(args: Namespace, settings: Settings) -> int:
    if args.exporter is not None:
        from lagexporter.cli.from_exporter import FromExporter

        if args.span is not None:
            raise SettingsError(
                "--for has no effect with --exporter, as the daemon has been watching already"
            )
        return _tell(FromExporter(args, settings).report([args.group]), args, watched=None)
    span = _span(args, settings)
    with connect(_judging_over(span, settings), args.cluster, [args.group]) as client:
        kafka = FromKafka(client)
        snapshot, watched = _watch(client, args.group, span)
        report = kafka.report_of(snapshot, [args.group])
    return _tell(report, args, watched)


def _span(args: Namespace, settings: Settings) -> float:
    if "status.window" in flag_layer(args):
        raise SettingsError("--status.window has no effect on explain, which judges over --for")
    usual = Mirror.LEAST_WINDOW if settings.source_of(args.group) else _USUAL_SPAN
    span: float = usual if args.span is None else args.span
    if span < _SHORTEST_SPAN:
        raise SettingsError(
            f"--for: must be at least {duration(_SHORTEST_SPAN)}, as a rate takes several reads"
        )
    return span


def _judging_over(span: float, settings: Settings) -> Settings:
    """With a longer window, be it a policy's, the watch would end while the group is still warming up."""
    return settings.model_copy(
        update={
            "status": settings.status.model_copy(update={"window": span}),
            "policies": [policy.model_copy(update={"window": None}) for policy in settings.policies],
        }
    )


def _watch(client: Inspector, name: str, span: float) -> tuple[Snapshot, float]:
    """The last read, and the seconds watched. If the first read shows nothing to watch, that is all."""
    first = client.describe([name])
    group = first.groups.get(name)
    if group is None or group.reading.failure or not group.reading.consumes:
        return first, 0.0
    print(printable(f"Watching {name} for {duration(span)}..."), file=sys.stderr, flush=True)
    end = time.monotonic() + span
    while True:
        # In step with the end, so that the last read begins a whole span after the first.
        time.sleep(max(end - time.monotonic(), 0) % _READ_EVERY)
        is_last = time.monotonic() >= end
        snapshot = client.describe([name])
        if is_last:
            return snapshot, span


def _tell(report: Report, args: Namespace, watched: float | None) -> int:
    group = report.groups[0] if report.groups else None
    if group:
        outcome, paragraphs = explain(group)
    else:
        outcome, paragraphs = Outcome.MISSING if report.missing else Outcome.UNKNOWN, []
    if args.json:
        fields = {
            "group": args.group,
            "result": outcome.value,
            "watched_seconds": watched,
            "description": group,
        }
        print(json.dumps(report.poll | fields, indent=2), flush=True)
    elif group:
        if watched:
            paragraphs.append(limits_of_a_watch(group, watched))
        print("\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs), flush=True)
    report.print_remarks()
    return _EXIT_CODES[outcome]
