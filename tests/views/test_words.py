"""What the table, the explanation and the JSON say where a plain answer would be false."""

import re

import pytest

from lagexporter.lag.snapshot import Cause, CauseName
from lagexporter.model.reading import Member
from lagexporter.settings.durations import parse_duration
from lagexporter.text import duration, exact_duration
from lagexporter.views.documents import group_document
from lagexporter.views.explanation import explain
from lagexporter.views.table import table
from tests.support.tools import ROOT
from tests.support.world import group_reading, snapshot_of, topic_reading


def group_of(ends, commits, *owned, **fields):
    members = tuple(Member(f"m{n}", "app", "/host", {"t": each}) for n, each in enumerate(owned))
    group = group_reading("g", {"t": commits} if commits else {}, **{"members": members} | fields)
    return snapshot_of([topic_reading("t", ends)], [group]).groups["g"]


def test_a_member_that_has_records_to_read_and_no_commit_has_no_lag_of_0():
    group = group_of([10, 4000, 0, 5, 5], [7, None, None, 4, None], [0], [1], [2], [3, 4])

    assert [member["lag"] for member in group_document(group)["member_lags"]] == [3, None, 0, 1]


def test_members_that_could_not_be_read_may_have_an_assignment():
    group = group_of([5], None, members=None, members_failure="timed_out")

    assert (
        table(group_document(group))
        == "Consumer group 'g' has no commits, and its members could not be read."
    )


def test_a_group_without_a_commit_is_not_behind_on_aborted_records():
    document = group_document(group_of([5], None, [0]))
    document["topics"][0]["cause"] = None  # As after a fetch that found no record.

    outcome, (lines,) = explain(document)

    assert (outcome, lines[0]) == ("not_behind", "g has no commit on t, and nothing to read.")
    assert "5 records" not in " ".join(lines)


@pytest.mark.parametrize(
    ("seconds", "short", "exact"),
    [
        (0, "0s", "0s"),
        (0.25, "0s", "0.25s"),
        (60, "1m", "1m"),
        (102.5, "1m42s", "1m42.5s"),
        (3630, "1h", "1h30s"),
        (2 * 86400 + 4 * 3600 + 60, "2d4h", "2d4h1m"),
    ],
)
def test_a_duration_is_one_word_that_a_setting_would_take(seconds, short, exact):
    assert (duration(seconds), exact_duration(seconds)) == (short, exact)
    assert parse_duration(exact) == seconds


def test_no_message_writes_a_duration_in_a_way_of_its_own():
    by_hand = re.compile(r"\{[^{}]*(:(g|\.\df)\} ?s|\} s)\b")  # Use duration() or exact_duration().
    sources = [file for file in (ROOT / "src").rglob("*.py") if "lab" not in file.parts[-2:]]
    assert [file.name for file in sources if by_hand.search(file.read_text())] == ["text.py"]


@pytest.mark.parametrize(
    ("stuck", "kind", "ending"),
    [
        ([0, 1], "classic", "read. Client app at /host owns partitions 0, 1."),
        (
            [0, 2, 3],
            "classic",
            "read. Client app at /host owns partition 0. Client app at /host owns partition 2.",
        ),
        ([0], "share", "nothing to read."),
    ],
)
def test_explain_names_the_clients_of_stuck_partitions(stuck, kind, ending):
    group = group_of([9] * 4, [5] * 4, [0, 1], [2], type=kind)
    evidence = {"partitions": stuck, "offsets": [5] * len(stuck), "stalled_seconds": 360}
    group.topics[0].cause = Cause(CauseName.STUCK_PARTITION, evidence)

    _, (lines,) = explain(group_document(group))

    assert lines[1].endswith(ending)
