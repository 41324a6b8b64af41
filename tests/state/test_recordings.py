"""Restarts in the middle of recordings of real consumers. STATE_CUTS=1000 cuts them at every poll."""

import os
import random

import pytest

from lagexporter.views.documents import group_document
from tests.state.process import RECORDINGS, Process, recording

pytestmark = pytest.mark.slow

CUTS = int(os.environ.get("STATE_CUTS", "4"))
SAME = ("status", "cause", "stalled_seconds", "catch_up_seconds", "input_rate", "output_rate")


def verdicts(snapshot):
    """Not the ages, which a restarted exporter looks up in Kafka, nor what follows from them."""
    found = {}
    for name, group in snapshot.groups.items():
        document = group_document(group)
        found[name, "members_needed"] = document["members_needed"]
        for topic, row in zip(document["topics"], group.topics, strict=True):
            evidence = {
                key: str(value) if isinstance(value, list | dict) else value
                for key, value in (topic["evidence"] or {}).items()
            }
            evidence.pop("may_be_aborted", None)
            fields = {key: topic[key] for key in SAME} | {"last_used": row.last_used and row.last_used % 1e4}
            found |= {(name, topic["topic"], key): value for key, value in fields.items()}
            found |= {(name, topic["topic"], "evidence", key): value for key, value in evidence.items()}
        found |= {
            (name, one["topic"], one["partition"]): one["stalled_seconds"] for one in document["partitions"]
        }
    return found


def changes(process):
    """Again without the ages."""
    each = process.poller.journal.changes.values()
    return [change._replace(time=round(change.time, 2), age=None) for some in each for change in some]


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_first_poll_after_a_restart_is_that_of_an_exporter_that_never_stopped(name, tmp_path):
    polls, file = recording(name), tmp_path / "state.json"
    cuts = random.Random(name).sample(range(1, len(polls)), min(CUTS, len(polls) - 1))
    unbroken = Process(polls[0].timestamp, file=file)
    for number, poll in enumerate(polls[: max(cuts) + 1]):
        if number not in cuts:
            unbroken.poll(poll)
            continue
        unbroken.save()
        restarted = Process(poll.timestamp - 1, file=file)

        found, expected = verdicts(restarted.poll(poll)), verdicts(unbroken.poll(poll))
        for key, value in expected.items():  # The rates of a group that keeps up are stored in summary.
            if isinstance(value, float):
                is_rate = str(key[-1]).endswith("_rate")
                expected[key] = pytest.approx(value, abs=0.002, rel=0.01 if is_rate else 0)
        assert found == expected, f"poll {number}"
        assert changes(restarted) == changes(unbroken), f"poll {number}"


@pytest.mark.parametrize("name", RECORDINGS)
def test_after_a_long_gap_only_what_both_ends_prove_is_claimed(name, tmp_path):
    polls, file, chance = recording(name), tmp_path / "state.json", random.Random(name)
    cut = chance.randrange(len(polls) - 24)
    back = chance.choice([poll for poll in polls if poll.timestamp > polls[cut].timestamp + 310])
    before = Process(polls[0].timestamp, file=file)
    *_, then = map(before.poll, polls[: cut + 1])
    before.save()

    now, gap = Process(back.timestamp - 1, file=file).poll(back), back.timestamp - polls[cut].timestamp

    stood = {
        (group, one["topic"], one["partition"], one["current_offset"]): one["stalled_seconds"] + gap
        for group in then.groups
        for one in group_document(then.groups[group])["partitions"]
        if one["lag"]
    }
    for group, document in ((group, group_document(each)) for group, each in now.groups.items()):
        for one in document["partitions"]:
            proven = stood.get((group, one["topic"], one["partition"], one["current_offset"]), 0)
            assert (one["stalled_seconds"] or 0) == pytest.approx(proven, abs=0.003)
        for topic in document["topics"]:
            assert topic["status"] in ("stalled", "stopped", "uncommitted", "warming_up", "caught_up")
            assert topic["status"] not in ("stalled", "stopped") or topic["stalled_seconds"] >= gap - 0.003
            assert (topic["input_rate"], topic["output_rate"], topic["catch_up_seconds"]) == (None,) * 3
            assert topic["cause"] != "rebalancing"
        assert document["members_needed"] is None


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_restart_every_four_minutes_changes_no_verdict(name, tmp_path):
    def judged(process, poll):
        rows = (row for group in process.poll(poll).groups.values() for row in group.topics)
        return [(row.status, row.cause and row.cause.name) for row in rows]

    file, polls = tmp_path / "state.json", recording(name)
    unbroken, restarting = Process(polls[0].timestamp), Process(polls[0].timestamp, file=file)
    for number, poll in enumerate(polls, 1):
        assert judged(restarting, poll) == judged(unbroken, poll), f"poll {number}"
        if number % 16 == 0:
            restarting.save()
            restarting = Process(poll.timestamp + 5, file=file)
