"""The fault run is worth only as much as its judge: each kind of lie must be caught."""

import pytest

from tests.faults.judge import complaints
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


def judged(changes):
    text = "".join(f"{series} {value}\n" for series, value in (TRUE | changes).items() if value is not None)
    return "\n".join(complaints(Scrape(text), FACTS, age=60))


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


def test_the_truth_of_a_span_begins_with_what_held_at_its_start():
    now = 0
    truth, key = Truth(clock=lambda: now), ("g", "t", 0)
    for now in 1, 2, 3, 4:
        truth.record(key, Fact(now, now))
    assert truth.between(2.5, 3.5) == {key: [Fact(2, 2), Fact(3, 3)]}
    assert truth.between(0, 1.5) == {key: [None, Fact(1, 1)]}
