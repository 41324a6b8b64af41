"""How fast records have lately come in and gone out, for each partition and each member."""

from collections.abc import Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from lagexporter.lag.causes.trace import Mark
from lagexporter.lag.offsets import unread_of_each
from lagexporter.lag.track import Track
from lagexporter.model.reading import Member

_SCATTER = 3.0
"""Standard deviations by which the number of records in one poll may exceed its mean."""


class Flow(NamedTuple):
    """Of a partition, or of several. Rates are in records a second."""

    input: float
    output: float
    busy: bool
    """It has had more backlog than one poll explains, throughout. So its output is its capacity."""
    keeps_up: bool
    """It has lately had no such backlog."""

    @property
    def growth(self) -> float:
        return self.input - self.output


def joined(flows: Iterable[Flow]) -> Flow:
    inputs, outputs, busy, keep_up = zip(*flows, strict=True)
    return Flow(sum(inputs), sum(outputs), any(busy), all(keep_up))


class Flows(NamedTuple):
    seconds: float
    partitions: dict[int, Flow]
    """Those that have a commit."""
    members: list[tuple[Member, Flow]]
    """Those that own one of them. Empty where a partition has no owner, or several."""

    @property
    def total(self) -> Flow:
        return joined(self.partitions.values())


def flows_of(track: Track, since: float, now: float, interval: float) -> Flows | None:
    """From the first mark at or after `since`. None if that leaves too little to go by."""
    detail = track.progress.trace.detail if track.progress else None
    marks = [mark for mark in detail.marks if mark.time >= since] if detail else []
    row = track.offsets
    if (
        detail is None
        or not marks
        or row.lag is None
        or now - marks[0].time < max(track.rules.window / 4, 3 * interval)
    ):
        return None
    latest = list(map(min, detail.troughs, unread_of_each(row, track.cleared)))
    partitions = {
        partition: _flow(
            partition, marks, row.log.high_watermarks[partition], latest[partition], now, interval
        )
        for partition, commit in enumerate(row.commits)
        if commit >= 0
    }
    return Flows(now - marks[0].time, partitions, _by_member(track, partitions))


def _flow(partition: int, marks: Sequence[Mark], end: int, trough: int, now: float, interval: float) -> Flow:
    seconds = now - marks[0].time
    troughs = [*(mark.troughs[partition] for mark in marks), trough]
    arrived = max(end - marks[0].ends[partition], 0)
    read = max(arrived - (trough - troughs[0]), 0)
    in_one_poll = arrived / seconds * interval
    explained = in_one_poll + _SCATTER * sqrt(in_one_poll) + 1
    recent = troughs[len(troughs) // 2 :]
    busy = min(recent) > explained and min(troughs) > 0
    return Flow(arrived / seconds, read / seconds, busy, keeps_up=min(recent) <= explained)


def _by_member(track: Track, partitions: dict[int, Flow]) -> list[tuple[Member, Flow]]:
    if not track.group.owners_known or track.offsets.share_lags is not None:
        return []
    members, count = [], 0
    for member in track.group.members or ():
        if owned := [
            partitions[p] for p in member.assignment.get(track.offsets.log.name, ()) if p in partitions
        ]:
            members.append((member, joined(owned)))
            count += len(owned)
    return members if count == len(partitions) else []
