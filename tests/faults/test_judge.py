"""The fault run is worth only as much as its judge: each kind of lie must be caught."""

import pytest

from tests.faults.judge import Judge, complaints
from tests.faults.thaws import GRACE, Thaw
from tests.faults.truth import Fact, Truth
from tests.support.exporter import Scrape

FIRST, SECOND = (f'topic="t",partition="{number}"' for number in (0, 1))
FACTS = {
    (None, "t", 0): [Fact(10, 10)],
    (None, "t", 1): [Fact(18, 19), Fact(19, 21)],
    ("g", "t", 0): [Fact(4, 4)],
    ("g", "t", 1): [Fact(5, 5)],
}
SECOND_END = f"kafka_topic_partition_current_offset{{{SECOND}}}"
SECOND_LAG = f'kafka_consumergroup_lag{{consumergroup="g",{SECOND}}}'
TOTAL = 'kafka_consumergroup_total_lag{consumergroup="g"}'
TRUE = {
    "lagexporter_up": 1,
    "lagexporter_poll_complete": 1,
    f"kafka_topic_partition_current_offset{{{FIRST}}}": 10,
    SECOND_END: 20,
    f'kafka_consumergroup_current_offset{{consumergroup="g",{FIRST}}}': 4,
    f'kafka_consumergroup_current_offset{{consumergroup="g",{SECOND}}}': 5,
    f'kafka_consumergroup_lag{{consumergroup="g",{FIRST}}}': 6,
    SECOND_LAG: 15,
    TOTAL: 21,
}
PARTIAL = {"lagexporter_poll_complete": 0, SECOND_END: None, SECOND_LAG: None, TOTAL: None}


def scrape_with(changes):
    samples = (TRUE | changes).items()
    return Scrape("".join(f"{series} {value}\n" for series, value in samples if value is not None))


def judged(changes):
    return "\n".join(complaints(scrape_with(changes), FACTS, age=60))


@pytest.mark.parametrize("changes", [{}, PARTIAL])
def test_the_truth_passes_whole_or_declared_partial(changes):
    assert judged(changes) == ""


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({SECOND_END: 17, SECOND_LAG: 12, TOTAL: 18}, "is exported as 17"),
        ({SECOND_LAG: 0, TOTAL: 6}, "has lag 0"),
        ({TOTAL: 20}, "is not the sum"),
        ({TOTAL: None}, "has no total"),
        (PARTIAL | {TOTAL: 6}, "is exported without"),
        (PARTIAL | {"lagexporter_poll_complete": 1}, "is missing from a poll that is called complete"),
        ({"lagexporter_up": 0}, "did not reach the cluster"),
        ({f'kafka_consumergroup_current_offset{{consumergroup="gone",{FIRST}}}': 1}, "is exported as 1"),
        ({'kafka_consumergroup_lag_seconds{consumergroup="g",topic="t"}': 61}, "is not true"),
        ({'kafka_consumergroup_status{consumergroup="g",topic="t",status="rewound"}': 1}, "is not true"),
    ],
)
def test_a_lie_is_caught(changes, complaint):
    assert complaint in judged(changes)


SHARER = "sharing-queue"
SHARE_FACTS = FACTS | {(SHARER, "t", 0): [Fact(0, 3)], (SHARER, "t", 1): [Fact(0, 6)]}
SHARE_START = f'kafka_consumergroup_current_offset{{consumergroup="{SHARER}",{SECOND}}}'
SHARE_LAG = f'kafka_consumergroup_lag{{consumergroup="{SHARER}",{SECOND}}}'
SHARE_TOTAL = f'kafka_consumergroup_total_lag{{consumergroup="{SHARER}"}}'
SHARED = {
    f'kafka_consumergroup_current_offset{{consumergroup="{SHARER}",{FIRST}}}': 3,
    f'kafka_consumergroup_lag{{consumergroup="{SHARER}",{FIRST}}}': 7,
    SHARE_START: 0,
    SHARE_LAG: 13,
    SHARE_TOTAL: 20,
}
HALF_SHARED = {SHARE_START: None, SHARE_LAG: None, "lagexporter_poll_complete": 0}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        pytest.param({}, None, id="true"),
        pytest.param(HALF_SHARED | {SHARE_TOTAL: None}, None, id="declared partial"),
        pytest.param(HALF_SHARED | {SHARE_TOTAL: 7}, "is exported without", id="the total of one half"),
        pytest.param({SHARE_LAG: 20, SHARE_TOTAL: 27}, "has lag 20", id="end minus start"),
        pytest.param({SHARE_LAG: 11, SHARE_TOTAL: 18}, "has lag 11", id="an old lag"),
        pytest.param({SHARE_START: 7}, "is exported as 7", id="a start past what was acknowledged"),
    ],
)
def test_a_share_group_is_held_to_what_it_has_acknowledged(changes, complaint):
    found = "\n".join(complaints(scrape_with(SHARED | changes), SHARE_FACTS, age=60))
    assert complaint in found if complaint else not found


def test_the_truth_of_a_span_begins_with_what_held_at_its_start():
    now = 0
    truth, key = Truth(clock=lambda: now), ("g", "t", 0)
    for now in 1, 2, 3, 4:
        truth.record(key, Fact(now, now))
    assert truth.between(2.5, 3.5) == {key: [Fact(2, 2), Fact(3, 3)]}
    assert truth.between(0, 1.5) == {key: [None, Fact(1, 1)]}


FROZEN, THAWED = 10, 20
END_KEY, COMMIT_KEY = (None, "t", 1), ("g", "t", 1)
SECOND_COMMIT = f'kafka_consumergroup_current_offset{{consumergroup="g",{SECOND}}}'
AHEAD = 'kafka_consumergroup_ahead_offsets{consumergroup="g",topic="t"}'
OLD_END = {SECOND_END: 3, SECOND_LAG: 0, TOTAL: 6, AHEAD: 2}
OLD_COMMIT = {SECOND_COMMIT: 2, SECOND_LAG: 18, TOTAL: 24}


def after_a_thaw(changes, *, held=(END_KEY, COMMIT_KEY), began=THAWED, **thaw):
    """The complaints about a poll of one second, and whether it was excused.

    During the freeze the second partition's end went from 3 to 20, its commit from 2 to 5, and the first's appeared.
    """
    now = 0
    truth = Truth(clock=lambda: now)
    truth.record(END_KEY, Fact(3, 3))
    truth.record(COMMIT_KEY, Fact(2, 2))
    now = FROZEN + 1
    for key, facts in FACTS.items():
        truth.record(key, facts[-1])
    judge = Judge(truth, began=0)
    judge.thaws.append(Thaw(set(held), FROZEN, THAWED, **thaw))
    return "\n".join(judge.complaints(scrape_with(changes), began, began + 1)), judge.excused


@pytest.mark.parametrize("began", [THAWED - 1, THAWED + GRACE])
@pytest.mark.parametrize(("changes", "excused"), [(OLD_END, 1), (OLD_COMMIT, 1), ({}, 0)])
def test_a_thawed_brokers_old_offset_is_excused_and_counted(changes, excused, began):
    assert after_a_thaw(changes, began=began) == ("", excused)


@pytest.mark.parametrize(
    ("changes", "circumstances", "complaint"),
    [
        pytest.param(OLD_END, {"began": THAWED - 2}, "is exported as 3", id="before the thaw"),
        pytest.param(OLD_END, {"began": THAWED + GRACE + 1}, "is exported as 3", id="after the grace"),
        pytest.param(
            OLD_END,
            {"began": THAWED + 2, "recovered_at": THAWED + 1},
            "is exported as 3",
            id="after recovery",
        ),
        pytest.param(OLD_END, {"held": [COMMIT_KEY]}, "is exported as 3", id="another broker's partition"),
        pytest.param(OLD_COMMIT, {"held": [END_KEY]}, "is exported as 2", id="another broker's group"),
        pytest.param(OLD_END | {SECOND_END: 1}, {}, "is exported as 1", id="older than the freeze"),
        pytest.param({AHEAD: 2}, {}, "is not true", id="ahead of no old end"),
        pytest.param(OLD_END | {AHEAD: 3}, {}, "is not true", id="further ahead than the old end explains"),
        pytest.param(OLD_END | {TOTAL: 7}, {}, "is not the sum", id="a wrong sum"),
        pytest.param(
            {f'kafka_consumergroup_lag{{consumergroup="g",{FIRST}}}': None, TOTAL: 15},
            {},
            "is missing from a poll that is called complete",
            id="a gap that is not declared",
        ),
    ],
)
def test_a_thaw_excuses_nothing_else(changes, circumstances, complaint):
    found, excused = after_a_thaw(changes, **circumstances)
    assert complaint in found
    assert not excused
