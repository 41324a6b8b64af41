"""A group as `kafka-consumer-groups.sh --describe` prints it, and then its total."""

from collections.abc import Iterator, Sequence

from lagexporter.lag.partitions import partitions
from lagexporter.lag.snapshot import GroupLag
from lagexporter.text import printable
from lagexporter.views.causes import words_for
from lagexporter.views.sentences import age_range, duration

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


def table(group: GroupLag, *, wide: bool = False) -> str:
    return "\n".join(_lines(group, wide))


def _lines(group: GroupLag, wide: bool) -> Iterator[str]:
    name, reading = printable(group.name), group.reading
    if reading.failure:
        yield f"Consumer group '{name}' could not be read: {reading.failure.replace('_', ' ')}."
        return
    if reading.protocol and reading.members is not None and not group.topics:
        yield _coordinating_group(name, reading.protocol, len(reading.members))
        return
    if reading.members == ():
        yield from (f"Consumer group '{name}' has no active members.", "")
    elif reading.is_rebalancing:
        yield from (f"Warning: Consumer group '{name}' is rebalancing.", "")
    if reading.type == "share":
        yield from (_SHARE_GROUP, "")
    if not group.topics and not group.partly_hidden:
        yield f"Consumer group '{name}' has no commits and no assignment."
        return
    yield from _aligned([_COLUMNS + _WIDE_COLUMNS * wide, *_rows(group, wide)])
    if wide and group.topics:
        yield from ("", *_aligned(_topic_rows(group)))
    for row in group.topics if wide else ():
        if row.cause:
            words = words_for(row.cause, group, row)
            yield from (
                "",
                f"Cause on {row.log.name}: {row.cause.name.replace('_', ' ')}.",
                *map(printable, words),
            )
    if wide and group.labels:
        yield from (
            "",
            printable("Labels: " + ", ".join(f"{label}={value}" for label, value in group.labels)),
        )
    for row in group.topics:
        if row.blocked_offsets:
            yield from (
                "",
                f"An open transaction holds back {row.blocked_offsets} offsets on {row.log.name}.",
            )
    yield from ("", f"Total lag: {_cell(group.total_lag)}{_caveat(group)}")


def _topic_rows(group: GroupLag) -> list[Sequence[object]]:
    has_objective = any(row.rules.objective for row in group.topics)
    rows: list[Sequence[object]] = [_TOPIC_COLUMNS + _OBJECTIVE_COLUMNS * has_objective]
    for row in group.topics:
        offsets, objective = row.offsets, row.rules.objective
        cells = (row.log.name, offsets.lag, age_range(row.age), row.status)
        counts = (offsets.uncommitted_backlog, offsets.lost, offsets.ahead)
        lateness = (objective and duration(objective), {True: "yes", False: "no", None: None}[row.late])
        rows.append(cells + counts + lateness * has_objective)
    return rows


def _coordinating_group(name: str, protocol: str, members: int) -> str:
    kind = "Kafka Connect workers" if protocol == "connect" else f"the protocol '{printable(protocol)}'"
    has = f"{members} member{'s' * (members > 1)}" if members else "no members"
    return f"'{name}' is a group of {kind}, which consumes nothing. It has {has}."


def _rows(group: GroupLag, wide: bool) -> Iterator[Sequence[object]]:
    for row in group.topics:
        for one in partitions(group.reading, row):
            # Kafka's tool leaves out the partitions that have neither a commit nor an owner.
            if wide or one.commit is not None or one.owner or not one.commit_read:
                owner = (one.owner.id, one.owner.host, one.owner.client_id) if one.owner else (None,) * 3
                cells = (group.name, row.log.name, one.partition, one.commit, one.end, one.lag, *owner)
                yield cells + (one.start, one.backlog) * wide


def _caveat(group: GroupLag) -> str:
    if group.unknown_partitions:
        return f" ({group.unknown_partitions} of its partitions could not be read)"
    if group.partly_hidden:
        return " (it reads a topic that could not be described)"
    if uncommitted := sum(row.offsets.uncommitted_backlog or 0 for row in group.topics):
        return f" (and {uncommitted} more on partitions without a commit)"
    return ""


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else printable(str(value))


def _aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
