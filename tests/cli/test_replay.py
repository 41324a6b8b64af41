"""`lagexporter replay`, on files as people save them."""

import codecs
import gzip
import json
import tracemalloc
from itertools import pairwise

import pytest

from lagexporter.cli.main import main
from tests.recordings.score import HERE
from tests.support.exporter import run

STALL = HERE / "first/stops-committing.jsonl.gz"
CLEAN = gzip.decompress(STALL.read_bytes())
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def replay(tmp_path, capfd):
    def replayed(content, *flags):
        file = tmp_path / "recording"
        file.write_bytes(content)
        code = main(["replay", str(file), *flags])
        out, err = capfd.readouterr()
        return code, out, err.replace(str(file), "FILE")

    return replayed


def test_the_command_prints_each_change_and_needs_no_kafka():
    ended = run("replay", STALL)

    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.splitlines()[-1].endswith(
        " on in: stalled, stuck_group. No commit has moved for 5m14s, although 6 partitions have a backlog."
    )
    verdicts = [line.partition(": ")[2].partition(".")[0] for line in ended.stdout.splitlines()]
    assert all(one != other for one, other in pairwise(verdicts))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        codecs.BOM_UTF8 + CLEAN,
        gzip.compress(codecs.BOM_UTF8 + CLEAN),
        CLEAN.replace(b"\n", b"\n\n"),
        CLEAN.rstrip(),
        b"".join(line * 2 for line in LINES),
    ],
    ids=["CRLF", "byte-order mark", "gzipped", "blank lines", "no last line end", "repeated polls"],
)
def test_a_file_as_people_save_it(replay, content):
    assert replay(content, "--json") == replay(CLEAN, "--json")


@pytest.mark.parametrize("content", [CLEAN[:-100], gzip.compress(CLEAN)[:-30]], ids=["plain", "gzipped"])
def test_a_recording_that_was_cut_off_replays_its_whole_lines(replay, content):
    code, out, err = replay(content, "--json")

    assert (code, "cut off" in err, err.count("\n")) == (0, True, 1)
    assert out.count("\n") >= len(LINES) - 2
    assert replay(CLEAN, "--json")[1].startswith(out)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b"GROUP TOPIC PARTITION\n", "not a line of `describe --watch --json`"),
        (LINES[2][:50] + b"\n", "not a line of `describe --watch --json`"),
        (b"[]\n", "not a line of `describe --watch --json`"),
        (b"[" * 100_000 + b"\n", "not a line of `describe --watch --json`"),
        (LINES[2].replace(b"Stable", b"St\xe4ble"), "not UTF-8 text; save it as UTF-8"),
        (
            LINES[2].replace(b'"log_end_offset"', b'"end"'),
            "groups.0.partitions.0.log_end_offset: Field required",
        ),
        (
            LINES[2].replace(b'"partition":0', b'"partition":2000000000'),
            "groups.0.partitions.0.partition: must be less than 100000",
        ),
    ],
    ids=["a table", "cut", "a list", "deep", "Latin-1", "a field is missing", "too wide"],
)
def test_a_bad_line_gets_one_message_with_its_number(replay, line, said):
    code, _, err = replay(b"".join([*LINES[:2], line, *LINES[3:]]))

    assert (code, err) == (2, f"lagexporter: FILE, line 3: {said}\n")


def test_an_empty_or_missing_file_is_named(replay, capfd):
    assert replay(b"")[0] == 2
    assert main(["replay", "no-such-file"]) == 2
    assert capfd.readouterr().err == "lagexporter: cannot read no-such-file: No such file or directory\n"


def test_the_window_and_policies_apply(replay, tmp_path):
    settings = tmp_path / "settings.yaml"
    settings.write_text("policies: [{objective: 30s, labels: {team: a}}]")

    last = json.loads(replay(CLEAN, "--json", f"--config.file={settings}")[1].splitlines()[-1])["groups"][0]

    assert (last["late"], last["labels"]) == (True, {"team": "a"})
    assert "stalled" not in replay(CLEAN, "--status.window=1h")[1]


def test_a_failed_poll_is_repeated_and_a_missing_group_keeps_its_history(replay):
    down = {"up": False, "complete": False, "timestamp": None, "problem": "it was down", "groups": []}
    partial = json.loads(LINES[-2]) | {"complete": False, "groups": []}
    lines = [*LINES[:-2], *(json.dumps(poll).encode() + b"\n" for poll in (down, partial)), LINES[-1]]

    *_, first, second, last = map(json.loads, replay(b"".join(lines), "--json")[1].splitlines())

    assert first == down | {"cluster": None, "missing": []}
    assert (second["complete"], second["groups"], last["groups"][0]["status"]) == (False, [], "stalled")


def test_a_name_cannot_steer_the_terminal(replay):
    name = json.loads(LINES[0])["groups"][0]["group"]
    _, out, _ = replay(CLEAN.replace(f'"group":"{name}"'.encode(), rb'"group":"a\u001b[2J\nb"'))

    assert out.count(r"a\x1b[2J\nb on in") == out.count("\n") > 0


def test_format_1_replays_as_it_was_recorded(replay):
    """The file is the whole output of `describe --watch --json` on the demo, and is never edited."""
    content = gzip.decompress((HERE / "format-1.jsonl.gz").read_bytes())
    recorded = [json.loads(line) for line in content.splitlines()]

    replayed = [json.loads(line) for line in replay(content, "--json")[1].splitlines()]

    def read_from_kafka(poll):
        fields = "group", "type", "state", "members", "idle_members", "total_lag"
        places = "topic", "partition", "current_offset", "log_start_offset", "log_end_offset", "lag", "owner"
        return poll["timestamp"], [
            [*map(group.get, fields), *([*map(one.get, places)] for one in group["partitions"])]
            for group in poll["groups"]
        ]

    assert list(map(read_from_kafka, replayed)) == list(map(read_from_kafka, recorded))


@pytest.mark.slow
def test_a_long_recording_is_not_held_in_memory(replay):
    poll, lines = json.loads(LINES[0]), []
    for step in range(1400):  # Enough to outweigh the freed tuples that Python keeps, about 0.5 MB.
        for one in poll["groups"][0]["partitions"]:
            one.update(log_end_offset=100 * step, current_offset=60 * step)
        lines.append(json.dumps(poll | {"timestamp": 15 * step}).encode())
    content = b"\n".join(lines)
    replay(CLEAN)  # So that all is imported.

    tracemalloc.start()
    try:
        code, (_, peak) = replay(content)[0], tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert (code, peak < len(content) / 2) == (0, True)
