"""Scores `replay` on folders of recordings, as docs/causes.md describes: python -m tests.recordings.score FOLDER"""

import contextlib
import io
import json
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import mean

from lagexporter.cli.main import main

HERE = Path(__file__).parent
WELL = {"caught_up", "steady", "catching_up", "rewound", "warming_up"}


def replay(*words):
    """The documents that `replay --json` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["replay", "--json", *map(str, words)]) == 0
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def recordings(*folders):
    """Each file, with its truth."""
    return {
        folder / f"{name}.jsonl.gz": truth
        for folder in folders
        for name, truth in json.loads((folder / "truth.json").read_text()).items()
    }


SETS = HERE / "first", HERE / "more"
TRUTHS = {file.name.removesuffix(".jsonl.gz"): (file, truth) for file, truth in recordings(*SETS).items()}


@cache
def polls_of(name):
    return replay(TRUTHS[name][0])


def outcome(group, truth):
    status, cause = group["status"], group["cause"]
    if not truth["statuses"]:
        return "false alarm" if cause or status not in WELL else "quiet"
    if status in WELL:
        return "missed"
    if status in truth["statuses"] and cause in truth["causes"]:
        return "right"
    return "unclear" if status in truth["statuses"] and cause in (None, "unclear") else "wrong"


def shares(polls, truth):
    """Each outcome's share of a recording's scored polls."""
    scored = [poll for poll in polls if poll["timestamp"] - polls[0]["timestamp"] >= truth["from"]]
    counts = Counter(outcome(group, truth) for poll in scored for group in poll["groups"])
    return {name: count / counts.total() for name, count in counts.items()}


def score(each):
    """False alarms are averaged over the healthy recordings, and the other outcomes over the rest."""
    healthy = [one for one in each if one.keys() & {"quiet", "false alarm"}]
    troubled = [one for one in each if one not in healthy]
    return {
        name: mean(one.get(name, 0) for one in (healthy if name == "false alarm" else troubled))
        for name in ("false alarm", "right", "unclear", "missed", "wrong")
    }


def in_words(some):
    return ", ".join(f"{share:.1%} {name}" for name, share in some.items())


if __name__ == "__main__":
    found = {
        file: shares(replay(file), truth) for file, truth in recordings(*map(Path, sys.argv[1:])).items()
    }
    for file, one in found.items():
        print(f"{file.name:<40}{in_words(one)}")
    print(in_words(score(found.values())))
