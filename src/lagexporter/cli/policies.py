"""`lagexporter policies [GROUP ...]`: each group's policy, and where each key was set."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

from lagexporter.check.checkup import Line
from lagexporter.check.policies import Audit
from lagexporter.cli import exits
from lagexporter.service.oneshot import connect
from lagexporter.settings import Settings, SettingsError
from lagexporter.text import first_few, printable

_MOST_NAMED = 50


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "groups",
        nargs="*",
        metavar="GROUP",
        help="judge these names, and contact nobody (default: Kafka's groups)",
    )
    parser.add_argument(
        "--topic", action="append", default=[], help="a topic that each GROUP reads; repeatable"
    )


def run(args: Namespace, settings: Settings) -> int:
    if args.topic and not args.groups:
        raise SettingsError(
            "--topic goes with a GROUP; without one, Kafka says which topics each group reads"
        )
    chosen = [settings.cluster(args.cluster)] if args.cluster else settings.each_cluster()
    lines, findings = review(
        settings, [each.kafka.name for each in chosen], dict.fromkeys(args.groups, args.topic)
    )
    for line in lines:
        print(printable(line))
    for finding in findings:
        print(printable(f"{finding.outcome}: {finding.text}"), file=sys.stderr)
    if any(settings.policy_files.values()):
        return exits.USAGE
    return exits.CANNOT_TELL if any(each.outcome == "failed" for each in findings) else exits.DONE


def review(
    settings: Settings, clusters: Sequence[str | None], named: dict[str, list[str]]
) -> tuple[list[str], list[Line]]:
    """A line for each group of the clusters, and what is wrong. Unless some are `named`, Kafka lists the groups."""
    audit, lines, failures = Audit(settings), [], []
    for name in sorted(clusters, key=str):
        groups, prefix = named, f"{name}: " if len(settings.clusters) > 1 else ""
        if not named:
            with connect(settings, name) as client:
                snapshot = client.describe([], ages=False)
            groups = {group: [row.log.name for row in lag.topics] for group, lag in snapshot.groups.items()}
            if not snapshot.complete:
                failures.append(
                    Line("failed", "policies", f"{prefix}groups may be missing: {snapshot.explanation}")
                )
        lines += audit.add(name or "", groups, prefix)
    saw_all = not (named or failures) and len(clusters) == len(settings.each_cluster())
    return lines, [*(Line("warning", "policies", text) for text in _warnings(audit, saw_all)), *failures]


def _warnings(audit: Audit, saw_all: bool) -> Iterator[str]:
    yield from audit.warnings(saw_all=saw_all)
    if unowned := audit.unowned():
        yield f"no team owns {first_few(unowned, _MOST_NAMED)}"
