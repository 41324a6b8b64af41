"""What `explain` says where there is no plain cause. tests/lag/causes has the causes."""

import json
from dataclasses import replace

import pytest

from lagexporter.lab.ports import free_port
from lagexporter.model.reading import NO_COMMIT, UNREADABLE, GroupReading, Member
from tests.support.exporter import call
from tests.support.staged import START, Stage, group, serving, topic

EVIL = "evil\x1b[2J\nname"


def groups_at(step):
    end, reader = 1000 + 100 * step, (Member("app-1", "app", "/192.0.2.7", {"orders": [0]}),)
    evil = (reader[0]._replace(client_id=EVIL),)
    yield group("done", orders=[end])
    yield group("steady", reader, orders=[end - 50])
    yield group("parked", orders=[0], quiet=[5])
    yield group("ahead", orders=[end + 7])
    yield group("replaying", reader, orders=[end if step < 30 else 10 * step])
    yield group(EVIL, evil, orders=[NO_COMMIT])
    yield group("unreadable", orders=[UNREADABLE])
    yield replace(group("hidden", orders=[end]), hides_topics=True)
    yield GroupReading("secret", failure="denied")
    yield GroupReading("workers", "classic", "Stable", (), protocol="connect")
    if step > 29:
        yield group("new", reader, orders=[10 * step])


@pytest.fixture(scope="module")
def daemon():
    staged = Stage(poll={"interval": "1h"})
    for step in range(32):
        staged.poll(
            START + 15 * step, [topic("orders", [1000 + 100 * step]), topic("quiet", [5])], [*groups_at(step)]
        )
    with serving(staged.app) as url:
        yield url


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        (
            "done",
            0,
            "done is caught up on orders.\nIt has no members, so new records will wait.\nThe lag is 0.",
        ),
        ("steady", 0, "steady keeps pace on orders.\nThe lag is 50, with an age of "),
        (
            "parked",
            0,
            "parked has stopped on orders: no members.\nThe group has no members.\nStart the consumer.",
        ),
        ("ahead", 0, "ahead has commits on orders that lie 7 offsets beyond the log's end."),
        ("replaying", 0, "replaying is reading records on orders again"),
        ("workers", 0, "'workers' is a group of Kafka Connect workers, which consumes nothing."),
        ("new", 3, "Cannot tell how new is doing on orders: it has a backlog, and it is too early to tell"),
        ("unreadable", 3, "Cannot tell how unreadable is doing on orders: some of its offsets"),
        ("hidden", 3, "hidden is caught up on orders."),
        ("secret", 3, "Consumer group 'secret' could not be read: denied.\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_words_and_exit_codes(daemon, name, code, said):
    ended = call("explain", name, "--exporter", daemon)
    assert (ended.returncode, ended.stdout[: len(said)]) == (code, said), ended.stdout + ended.stderr


def test_an_unclear_cause_is_exit_code_3_and_says_where_the_backlog_is(daemon):
    ended = call("explain", EVIL, "--exporter", daemon)

    first, *_, last = ended.stdout.splitlines()
    assert ended.returncode == 3
    assert first == r"evil\x1b[2J\nname has partitions without a commit on orders, and the cause is unclear."
    assert last == r"  Partition 0 has a backlog of 4,100, owned by evil\x1b[2J\nname at /192.0.2.7."


def test_the_json(daemon):
    ended, missing = (call("explain", name, "--json", "--exporter", daemon) for name in ("parked", "parkd"))

    document = json.loads(ended.stdout)
    poll = ["cluster", "up", "complete", "timestamp", "problem", "shard"]
    assert list(document) == [*poll, "group", "result", "watched_seconds", "description"]
    assert (document["result"], document["description"]["cause"]) == ("explained", "no_members")
    assert (missing.returncode, json.loads(missing.stdout)["result"]) == (1, "missing")
    assert missing.stderr.endswith("Did you mean 'parked'?\n")


def test_a_missing_group_is_not_watched(billing):
    ended = call("explain", billing.group + "x", "--for=1h", *billing.flags)

    assert (ended.returncode, ended.stdout) == (1, "")
    assert (
        ended.stderr == f"Consumer group '{billing.group}x' does not exist. Did you mean '{billing.group}'?\n"
    )


def test_an_unreachable_cluster_is_not_watched():
    ended = call("explain", "g", "--for=1h", f"--kafka.server=127.0.0.1:{free_port()}", "--kafka.timeout=1s")

    assert (ended.returncode, ended.stdout) == (3, "")
    assert ended.stderr.startswith("Cannot read Kafka: ")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--kafka.server=HERE", "--for=1s"], "--for"),
        (["--kafka.server=HERE", "--for=soon"], "--for"),
        (["--kafka.server=HERE", "--status.window=1m"], "--status.window"),
        (["--exporter=HERE", "--for=1m"], "--for"),
        ([], "--kafka.server"),
    ],
)
def test_wrong_usage_names_the_flag(flags, named):
    ended = call("explain", "g", *(flag.replace("HERE", f"127.0.0.1:{free_port()}") for flag in flags))

    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, named in line) == (2, True), line
