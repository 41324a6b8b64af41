"""Offsets of one partition that cannot all be true, because its leader or its topic changed during the read."""

from dataclasses import replace
from operator import gt

from lagexporter.lag.offsets import beyond_end
from lagexporter.model.reading import UNREADABLE, Problem, Reading, TopicReading


def without_contradictions(reading: Reading) -> Reading:
    """Such a partition counts as unreadable."""
    found = {name: wrong for name, log in reading.topics.items() if (wrong := _contradictory(log))}
    if not found:
        return reading
    mended = {name: _blanked(reading.topics[name], partitions) for name, partitions in found.items()}
    name = min(found)
    times, example = sum(map(len, found.values())), f"partition {name}:{found[name][0]}"
    problems = [*reading.problems, Problem("ends", "contradictory_offsets", times, example)]
    return replace(reading, topics={**reading.topics, **mended}, problems=problems)


def _contradictory(log: TopicReading) -> list[int]:
    """The high watermark is read last, and never falls."""
    ends = log.high_watermarks
    if not (any(map(gt, log.starts, ends)) or (log.ends is not ends and any(map(gt, log.ends, ends)))):
        return []
    earlier = map(max, log.starts, log.ends)
    return [p for p, (offset, end) in enumerate(zip(earlier, ends, strict=True)) if beyond_end(offset, end)]


def _blanked(log: TopicReading, partitions: list[int]) -> TopicReading:
    starts, high_watermarks, ends = log.starts[:], log.high_watermarks[:], log.ends[:]
    for partition in partitions:
        starts[partition] = high_watermarks[partition] = ends[partition] = UNREADABLE
    return replace(log, starts=starts, high_watermarks=high_watermarks, ends=ends)
