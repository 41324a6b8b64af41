"""A group as `kafka-consumer-groups.sh --describe` prints it, and then its total.

It is made from the group's JSON document, so a daemon's answer gives the same table as a read of Kafka.
"""

from collections.abc import Iterator, Sequence
from math import inf

from lagexporter.lag.snapshot import Age
from lagexporter.model.reading import GroupReading
from lagexporter.text import exact_duration, printable
from lagexporter.views.documents import Document
from lagexporter.views.sentences import age_range

_COLUMNS = (
    "GROUP",
    "TOPIC",
    "PARTITION",
    "CURRENT-OFFSET",
    "LOG-END-OFFSET",
    "LAG",
    "CONSUMER-ID",
    "HOST",
    "CLIENT-ID",
)
_WIDE_COLUMNS = ("LOG-START-OFFSET", "BACKLOG")
_TOPIC_COLUMNS = ("TOPIC", "LAG", "AGE", "STATUS", "UNCOMMITTED", "LOST", "AHEAD")
_OBJECTIVE_COLUMNS = ("OBJECTIVE", "LATE")
_SHARE_GROUP = (
    "This is a share group: CURRENT-OFFSET is its start offset, and LAG counts unacknowledged records."
)


def table(group: Document, *, wide: bool = False) -> str:
    return "\n".join(map(printable, _lines(group, wide)))


def age_text(row: Document) -> str:
    least, uncertainty = row["lag_seconds"], row["lag_uncertainty_seconds"]
    return age_range(
        None if least is None else Age(least, inf if uncertainty is None else least + uncertainty)
    )


def _lines(group: Document, wide: bool) -> Iterator[str]:
    name, topics = group["group"], group["topics"]
    if group["error"]:
        yield f"Consumer group '{name}' could not be read: {group['error'].replace('_', ' ')}."
        return
    if group["protocol"] and group["members"] is not None and not topics:
        yield _coordinating_group(name, group["protocol"], group["members"])
        return
    if group["type"] == "mirror":
        yield from (f"'{name}' is a mirror: CURRENT-OFFSET is the position that MirrorMaker last wrote.", "")
    elif group["members"] == 0:
        yield from (f"Consumer group '{name}' has no active members.", "")
    elif GroupReading(name, state=group["state"]).is_rebalancing:
        yield from (f"Warning: Consumer group '{name}' is rebalancing.", "")
    if group["type"] == "share":
        yield from (_SHARE_GROUP, "")
    if not topics and not group["partly_hidden"]:
        rest = ", and its members could not be read" if group["members"] is None else " and no assignment"
        yield f"Consumer group '{name}' has no commits{rest}."
        return
    yield from aligned([_COLUMNS + _WIDE_COLUMNS * wide, *_rows(group, wide)])
    if wide:
        yield from _details(group)
    for topic in topics:
        if blocked := topic["blocked_offsets"]:
            yield from ("", f"An open transaction holds back {blocked} offsets on {topic['topic']}.")
    yield from ("", f"Total lag: {_cell(group['total_lag'])}{_caveat(group)}")


def _details(group: Document) -> Iterator[str]:
    if group["topics"]:
        yield from ("", *aligned(_topic_rows(group["topics"])))
    for topic in group["topics"]:
        if topic["advice"]:
            heading = f"Cause on {topic['topic']}: {(topic['cause'] or topic['status']).replace('_', ' ')}."
            yield from ("", heading, topic["finding"], topic["advice"])
    if labels := group["labels"]:
        yield from ("", "Labels: " + ", ".join(f"{label}={value}" for label, value in labels.items()))


def _topic_rows(topics: Sequence[Document]) -> list[Sequence[object]]:
    has_objective = any(topic["objective_seconds"] for topic in topics)
    rows: list[Sequence[object]] = [_TOPIC_COLUMNS + _OBJECTIVE_COLUMNS * has_objective]
    for topic in topics:
        cells = (topic["topic"], topic["lag"], age_text(topic), topic["status"])
        counts = (topic["uncommitted_backlog"], topic["lost_offsets"], topic["ahead_offsets"])
        rows.append(cells + counts + _lateness(topic) * has_objective)
    return rows


def _lateness(topic: Document) -> tuple[str | None, str | None]:
    if not (objective := topic["objective_seconds"]):
        return None, None
    return exact_duration(objective), {True: "yes", False: "no", None: None}[topic["late"]]


def _coordinating_group(name: str, protocol: str, members: int) -> str:
    kind = "Kafka Connect workers" if protocol == "connect" else f"the protocol '{protocol}'"
    has = f"{members} member{'s' * (members > 1)}" if members else "no members"
    return f"'{name}' is a group of {kind}, which consumes nothing. It has {has}."


def _rows(group: Document, wide: bool) -> Iterator[Sequence[object]]:
    for one in group["partitions"]:
        unreadable = one["backlog"] is None
        # Kafka's tool leaves out the partitions that have neither a commit nor an owner.
        if wide or one["current_offset"] is not None or one["owner"] or unreadable:
            place = (group["group"], one["topic"], one["partition"])
            offsets = (one["current_offset"], one["log_end_offset"], one["lag"])
            owner = tuple((one["owner"] or {}).get(field) for field in ("consumer_id", "host", "client_id"))
            yield place + offsets + owner + (one["log_start_offset"], one["backlog"]) * wide


def _caveat(group: Document) -> str:
    if group["unknown_partitions"]:
        return f" ({group['unknown_partitions']} of its partitions could not be read)"
    if group["partly_hidden"]:
        return " (it reads a topic that could not be described)"
    if uncommitted := sum(topic["uncommitted_backlog"] or 0 for topic in group["topics"]):
        return f" (and {uncommitted} more on partitions without a commit)"
    return ""


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else printable(str(value))


def aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
