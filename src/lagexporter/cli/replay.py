"""`lagexporter replay FILE`: what the daemon would have said of a recording."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from lagexporter.cli import exits
from lagexporter.lag.history import History
from lagexporter.lag.judge import judge_alone
from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.reading import GroupReading
from lagexporter.service.monitor import rules_of
from lagexporter.service.recording import Poll, polls_in
from lagexporter.settings import Settings
from lagexporter.text import printable
from lagexporter.views.causes import words_for
from lagexporter.views.documents import group_document, poll_document

Replayed = Iterable[tuple[Poll, Snapshot]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="the output of describe --watch --json, plain or gzipped"
    )
    parser.add_argument("--json", action="store_true", help="print each poll as describe --json would")


def run(args: Namespace, settings: Settings) -> int:
    replayed = replay(polls_in(args.file), settings)
    for line in _documents(replayed) if args.json else _changes(replayed):
        print(line, flush=True)
    return exits.DONE


def replay(
    polls: Iterable[Poll], settings: Settings, history: History | None = None
) -> Iterator[tuple[Poll, Snapshot]]:
    rules = rules_of(settings, settings.poll.interval, periodic=True)
    known: set[str] = set()
    for poll in polls:
        history, reading = history or History(rules, poll.cluster or ""), poll.reading
        if not reading.reached:
            history.missed_poll()
            yield poll, Snapshot(reading, {}, poll.timestamp or 0, poll.problem)
            continue
        names = [group.name for group in reading.groups]
        # A group that an incomplete poll lacks has not gone.
        unread = known.difference(names) if reading.problems else set()
        known = unread.union(names)
        groups = [*reading.groups, *(GroupReading(name, failure="not_recorded") for name in unread)]
        snapshot = judge_alone(history, replace(reading, groups=groups))
        yield poll, replace(snapshot, groups={n: snapshot.groups[n] for n in names}, explanation=poll.problem)


def _documents(replayed: Replayed) -> Iterator[str]:
    for poll, snapshot in replayed:
        groups = [group_document(group) for group in snapshot.groups.values()]
        fields = {"timestamp": poll.timestamp, "groups": groups, "missing": poll.missing}
        yield json.dumps(poll_document(poll.cluster, snapshot) | fields)


def _changes(replayed: Replayed) -> Iterator[str]:
    """A line whenever a group's status or cause on a topic is not what it was."""
    verdicts: dict[tuple[str, str], str] = {}
    for _, snapshot in replayed:
        if not snapshot.up:
            continue
        time = f"{datetime.fromtimestamp(snapshot.time, UTC):%Y-%m-%dT%H:%M:%SZ}"
        before, verdicts = verdicts, {} if snapshot.complete else dict(verdicts)
        for name, group in snapshot.groups.items():
            for row in group.topics:
                place = name, row.log.name
                verdicts[place] = f"{row.status}, {row.cause.name}" if row.cause else row.status
                if verdicts[place] != before.get(place):
                    finding = f". {words_for(row.cause, group, row).finding}" if row.cause else ""
                    yield printable(f"{time}  {name} on {row.log.name}: {verdicts[place]}{finding}")
