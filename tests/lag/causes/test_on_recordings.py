"""The evidence for each cause, on recordings of real consumers. truth.json has the rates of each scene."""

import pytest

from lagexporter.views.explanation import explain
from tests.recordings.score import TRUTHS, polls_of


def near(rate):
    return pytest.approx(rate, rel=0.2)


SCENES = {
    "scaled-to-zero": ("no_members", {}),
    "topic-left": ("left_topic", {"members": 1}),
    "stops-committing": ("stuck_group", {"partitions": [0, 1, 2, 3, 4, 5]}),
    "member-pauses": ("stuck_member", {"partition_count": 3, "member": "member-pauses-0"}),
    "partition-paused": ("stuck_partition", {"partitions": [1], "member": "partition-paused-0"}),
    "hot-key": (
        "hot_partition",
        {"partitions": [0], "partitions_input_rate": near(10), "member_output_rate": near(5)},
    ),
    "slow-member-sarama": (
        "slow_member",
        {"member": "slow-member-sarama-0", "member_input_rate": near(5), "member_output_rate": near(2.5)},
    ),
    "surge-java": ("surge", {"input_rate": near(48), "output_rate": near(30), "usual_rate": near(12)}),
    "slow-alone": ("slowdown", {"input_rate": near(12), "output_rate": near(8), "usual_rate": near(12)}),
    "overtaken": ("too_few_partitions", {"output_rate": near(5), "members": 1, "partition_count": 1}),
}


def last_group(name):
    (group,) = polls_of(name)[-1]["groups"]
    return group


@pytest.mark.parametrize("name", SCENES)
def test_the_cause_is_found_with_its_evidence(name):
    cause, expected = SCENES[name]

    (topic,) = (topic for topic in last_group(name)["topics"] if topic["cause"])

    evidence = topic["evidence"] | {"member": topic["evidence"].get("member", {}).get("client_id")}
    assert (topic["cause"], {field: evidence[field] for field in expected}) == (cause, expected)


@pytest.mark.parametrize("name", SCENES)
def test_no_wrong_cause_is_given_on_the_way(name):
    _, truth = TRUTHS[name]
    given = {group["cause"] for poll in polls_of(name) for group in poll["groups"]}
    assert given - {None, "unclear"} <= set(truth["causes"])


@pytest.mark.parametrize(("name", "partitions"), [("slow-with-spares", 3), ("overtaken", 1)])
def test_no_more_members_are_needed_than_there_are_partitions(name, partitions):
    assert last_group(name)["members_needed"] == partitions


def test_a_hot_partition_is_not_for_more_members_to_mend():
    verdict, finding, advice, *_ = explain(last_group("hot-key")).paragraphs[0]
    assert verdict == "hotkey is falling behind on hot: hot partition."
    assert finding.startswith("Partition 0 gets ")
    assert advice.startswith("More members will not help.")
