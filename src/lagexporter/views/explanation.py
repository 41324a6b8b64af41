"""What `explain` says about a group, from its JSON document."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from lagexporter.lag.snapshot import SEVERITY, CauseName, Status
from lagexporter.text import duration, exact_duration
from lagexporter.views.causes import count, rates_in_words
from lagexporter.views.documents import Document
from lagexporter.views.table import age_text, table

Paragraph = list[str]

_BEHIND = {
    Status.STALLED: "is stalled",
    Status.STOPPED: "has stopped",
    Status.UNCOMMITTED: "has partitions without a commit",
    Status.FALLING_BEHIND: "is falling behind",
}
_WELL = {Status.CATCHING_UP: "is catching up", Status.STEADY: "keeps pace", Status.CAUGHT_UP: "is caught up"}
_DESPITE_INPUT = {
    Status.CATCHING_UP: "gains ground as a whole",
    Status.STEADY: "is not clearly falling behind",
}
_STANDSTILLS = {
    CauseName.NOT_COMMITTING,
    CauseName.STUCK_GROUP,
    CauseName.STUCK_MEMBER,
    CauseName.STUCK_PARTITION,
}
_SHORTAGES = {CauseName.TOO_FEW_MEMBERS, CauseName.TOO_FEW_PARTITIONS}
_MOST_NAMED = 3
_CLEARLY = 1.15


class Outcome(StrEnum):
    """Of several topics' outcomes, the first in this order is the group's."""

    EXPLAINED = "explained"
    UNKNOWN = "unknown"
    NOT_BEHIND = "not_behind"
    MISSING = "missing"


class Explanation(NamedTuple):
    outcome: Outcome
    paragraphs: list[Paragraph]


def explain(group: Document) -> Explanation:
    """A paragraph for each topic, the worst first."""
    topics = sorted(group["topics"], key=lambda topic: (not topic["cause"], SEVERITY.get(topic["status"], 0)))
    parts = [_on_topic(group, topic) for topic in topics]
    if group["partly_hidden"]:
        said = f"Cannot tell all about {group['group']}: it reads a topic that could not be described."
        parts.append((Outcome.UNKNOWN, [said]))
    elif not topics:  # The table is then one sentence on why.
        consumes_nothing = group["protocol"] and not group["error"]
        parts.append(
            (Outcome.NOT_BEHIND if consumes_nothing else Outcome.UNKNOWN, table(group).split("\n")[-1:])
        )
    outcome = min((outcome for outcome, _ in parts), key=list(Outcome).index)
    return Explanation(outcome, [lines for _, lines in parts])


def limits_of_a_watch(group: Document, seconds: float) -> Paragraph:
    """What the watch cannot tell, as far as that bears on its answer."""
    causes, span = {topic["cause"] for topic in group["topics"]}, duration(seconds)
    limits = []
    if causes & _STANDSTILLS:
        limits.append(f"A consumer that commits less often than every {span} looks stuck too.")
    if causes & _SHORTAGES:
        limits.append("A surge or a slowdown that began before the watch looks the same as this.")
    if causes <= {None, CauseName.UNCLEAR}:
        limits.append("That is too short to show a slow drift, or rebalances that come further apart.")
    return [
        " ".join(
            [f"This rests on a watch of {span}.", *(limits or ["It cannot tell whether this will last."])]
        ),
        "To see more, use a longer --for, or ask a daemon with --exporter URL.",
    ]


def _on_topic(group: Document, topic: Document) -> tuple[Outcome, Paragraph]:
    name, status, on = group["group"], topic["status"], f"on {topic['topic']}"
    behind = _BEHIND.get(status, "is late")
    if topic["cause"] == CauseName.UNCLEAR:
        return Outcome.UNKNOWN, [
            f"{name} {behind} {on}, and the cause is unclear.",
            topic["finding"],
            topic["advice"],
            _figures(topic, with_rates=True),
            *_largest_backlogs(group, topic),
        ]
    if cause := topic["cause"]:
        headline = f"{name} {behind} {on}: {cause.replace('_', ' ')}."
        return Outcome.EXPLAINED, [headline, topic["finding"], topic["advice"], _figures(topic)]
    outcome, lines = _without_a_cause(group, topic)
    return outcome, [*lines, *filter(None, [_figures(topic, with_rates=True)])]


def _without_a_cause(group: Document, topic: Document) -> tuple[Outcome, Paragraph]:
    name, status, on = group["group"], topic["status"], f"on {topic['topic']}"
    if status in _WELL:
        empty = ["It has no members, so new records will wait."] * (
            group["members"] == 0 and group["type"] != "mirror"
        )
        said = f"{name} {_WELL[status]} {on}."
        if status in _DESPITE_INPUT and (topic["input_rate"] or 0) > _CLEARLY * (topic["output_rate"] or 0):
            said = f"{name} {_DESPITE_INPUT[status]}, although more has lately come in {on} than it has read."
        return Outcome.NOT_BEHIND, [said, *empty]
    if status == Status.UNCOMMITTED:  # It has a cause wherever there is something to read.
        return Outcome.NOT_BEHIND, [f"{name} has no commit {on}, and nothing to read."]
    if status == Status.AHEAD:
        return Outcome.EXPLAINED, [
            f"{name} has commits {on} that lie {topic['ahead_offsets']:,} offsets beyond the log's end.",
            *filter(None, [topic["finding"], topic["advice"]]),
        ]
    if status == Status.REWOUND:
        return Outcome.EXPLAINED, [
            f"{name} is reading records {on} again: its commits were moved back.",
            "If nobody reset its offsets, look at auto.offset.reset and at its seeks.",
        ]
    if status == Status.WARMING_UP:
        why = "it has a backlog, and it is too early to tell whether that keeps growing"
    else:
        why = "some of its offsets or its members could not be read"
    return Outcome.UNKNOWN, [f"Cannot tell how {name} is doing {on}: {why}."]


def _figures(topic: Document, *, with_rates: bool = False) -> str:
    """A cause's finding has its own rates, which may be over a shorter span."""
    said = []
    if topic["lag"] is not None:
        aged = topic["lag"] and topic["lag_seconds"] is not None
        said.append(
            f"The lag is {topic['lag']:,}" + (f", with an age of {age_text(topic)}." if aged else ".")
        )
    if topic["uncommitted_backlog"]:
        said.append(f"Partitions without a commit hold {count(topic['uncommitted_backlog'], 'offset')}.")
    if topic["late"]:
        said.append(f"Its objective is {exact_duration(topic['objective_seconds'])}.")
    if with_rates and (topic["input_rate"] or topic["output_rate"]):
        said.append(rates_in_words(topic))
    if topic["overtaken"]:
        said.append(
            f"Retention has overtaken it in {count(topic['overtaken'], 'poll')}, and deleted unread records."
        )
    if topic["time_to_loss_seconds"]:
        said.append(f"At this pace it loses records in {duration(topic['time_to_loss_seconds'])}.")
    if topic["catch_up_seconds"] is not None:
        said.append(f"At this pace it catches up in {duration(topic['catch_up_seconds'])}.")
    return " ".join(said)


def _largest_backlogs(group: Document, topic: Document) -> Iterator[str]:
    """Where to begin, when no rule has picked a partition or a member."""
    waiting = [one for one in group["partitions"] if one["topic"] == topic["topic"] and one["backlog"]]
    for one in sorted(waiting, key=lambda one: -one["backlog"])[:_MOST_NAMED]:
        owner = f", owned by {one['owner']['client_id']} at {one['owner']['host']}" if one["owner"] else ""
        yield f"  Partition {one['partition']} has a backlog of {one['backlog']:,}{owner}."
    if len(waiting) > _MOST_NAMED:
        yield f"  describe --wide also shows the other {len(waiting) - _MOST_NAMED}."
