"""The rules on recordings of real consumers, through `lagexporter replay`."""

import gzip
import random
import re

import pytest

from lagexporter.views.explanation import explain
from tests.recordings.score import SETS, TRUTHS, in_words, polls_of, replay, score, shares
from tests.support.reloading import write


def topics_of(name, since=0):
    polls = polls_of(name)
    late_enough = [poll for poll in polls if poll["timestamp"] - polls[0]["timestamp"] >= since]
    return [topic for poll in late_enough for group in poll["groups"] for topic in group["topics"]]


def assert_good_enough(found):
    assert found["right"] >= 0.95, found
    assert max(found["false alarm"], found["missed"], found["wrong"]) <= 0.02, found


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_the_score(folder, record_property):
    each = {
        name: shares(polls_of(name), truth) for name, (file, truth) in TRUTHS.items() if file.parent == folder
    }
    record_property("summary", f"{len(each)} recordings in {folder.name}/: {in_words(score(each.values()))}")

    assert_good_enough(score(each.values()))
    assert {name: one for name, one in each.items() if one.get("right", one.get("quiet", 0)) < 0.9} == {}


@pytest.mark.slow
def test_the_score_holds_when_one_poll_in_five_fails(tmp_path):
    chance, each = random.Random(1), []
    for file, truth in TRUTHS.values():
        first, *rest = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
        kept = tmp_path / "kept.jsonl"
        kept.write_bytes(b"".join([first, *(line for line in rest if chance.random() >= 0.2)]))
        each.append(shares(replay(kept), truth))

    assert_good_enough(score(each))


def test_no_group_keeps_pace_beside_an_input_that_is_clearly_above_its_output():
    groups = [group for name in TRUTHS for poll in polls_of(name) for group in poll["groups"]]
    steady = [(group, topic) for group in groups for topic in group["topics"] if topic["status"] == "steady"]
    assert len(steady) > 500

    for group, topic in steady:
        if topic["input_rate"] > 1.15 * topic["output_rate"]:
            assert f"keeps pace on {topic['topic']}." not in str(explain(group))


def test_a_catch_up_has_its_true_rates_and_says_when_it_will_end():
    """46 records a second go out, and 3 come in. It ends about 975 s after the first line."""
    for poll in polls_of("java-drains")[24:56]:
        (topic,) = poll["groups"][0]["topics"]
        left = 975 - (poll["timestamp"] - polls_of("java-drains")[0]["timestamp"])

        assert (topic["input_rate"], topic["output_rate"]) == pytest.approx((3, 46), rel=0.1)
        assert topic["catch_up_seconds"] == pytest.approx(left, rel=0.1)


def test_a_partition_that_waits_its_turn_still_grows_old():
    assert max(topic["stalled_seconds"] for topic in topics_of("java-drains")) > 400
    assert max(topic["lag_seconds"] for topic in topics_of("java-drains")) > 800


def test_members_needed_goes_by_rare_commits_too():
    """One member takes 8 records a second of about 12, and commits once a minute."""
    assert {poll["groups"][0]["members_needed"] for poll in polls_of("slow-alone")[55:]} == {2}


@pytest.mark.parametrize("name", ["poison-java", "poison-librdkafka", "poison-kafkajs"])
def test_a_crash_loop_is_one_verdict_and_names_the_record(name):
    topics = topics_of(name, since=720)

    assert {(topic["status"], topic["cause"]) for topic in topics} == {("stalled", "rebalancing")}
    assert all("offset 367 of partition 2" in topic["advice"] for topic in topics)


def test_a_mirror_that_flushes_once_a_minute_is_well_until_it_is_killed():
    polls = polls_of("mirror-killed")
    alive = [poll for poll in polls if poll["timestamp"] - polls[0]["timestamp"] < 467]

    assert shares(alive, {"from": 0, "statuses": [], "causes": []}) == {"quiet": 1}
    assert "steady" in {poll["groups"][0]["status"] for poll in alive}
    advice = [topic["advice"] for topic in topics_of("mirror-killed") if topic["cause"]]
    assert advice
    assert all(re.match("See whether (it|MirrorMaker) runs", each) for each in advice)


def test_a_short_window_for_the_groups_does_not_stall_a_mirror_unless_a_policy_gives_it_one(tmp_path):
    settings = {
        "clusters": [{"name": name, "kafka": {"server": f"{name}:9092"}} for name in ("east", "west")],
        "mirrors": [{"name": "east-to-west", "source": "east", "target": "west"}],
        "status": {"window": "30s"},
    }

    def statuses(**more):
        file = write(tmp_path / "settings.yaml", settings | more)
        polls = replay(TRUTHS["mirror-killed"][0], f"--config.file={file}")
        alive = [poll for poll in polls if poll["timestamp"] - polls[0]["timestamp"] < 467]
        return {poll["groups"][0]["status"] for poll in alive}, polls[-1]["groups"][0]["status"]

    alive, killed = statuses()
    assert (alive & {"stalled", "stopped"}, killed) == (set(), "stopped")
    assert "stopped" in statuses(policies=[{"group": "east", "window": "30s"}])[0]


def test_losses_are_counted_and_foreseen_only_where_they_happen():
    overtaken = {name for name in TRUTHS if any(topic["overtaken"] for topic in topics_of(name))}
    foreseen = {
        name for name in TRUTHS if {topic["time_to_loss_seconds"] for topic in topics_of(name)} != {None}
    }

    assert overtaken == foreseen == {"losing-to-retention", "overtaken"}
    assert topics_of("overtaken")[-1]["overtaken"] >= 35  # All but 200 records were deleted 46 times.
    assert topics_of("overtaken")[-1]["output_rate"] == pytest.approx(5, rel=0.15)
    assert topics_of("losing-to-retention")[-1]["time_to_loss_seconds"] == 0
