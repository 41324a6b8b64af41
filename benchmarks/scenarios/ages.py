"""Lag in seconds against the records' real timestamps."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median

from benchmarks.bench import Bench
from benchmarks.exposition import Exposition
from benchmarks.programs import Stepped
from benchmarks.report import Cell

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_RECORDS, _GROUPS = 2000, 40
_INTERVAL = 15  # the default of --poll.interval
_WATCHED_POLLS = 6
_ROUNDING = 0.002  # Timestamps and exported seconds are both rounded to milliseconds.

_SHAPES: dict[str, Callable[[random.Random, int], float]] = {
    # How old a record is. Its number decides which burst it is part of.
    "steady": lambda dice, _: dice.uniform(0, 6 * _DAY),
    "recent": lambda dice, _: dice.uniform(0, 10 * _MINUTE),
    "bursty": lambda dice, n: (
        (2 * _MINUTE, _HOUR, 9 * _HOUR, 2 * _DAY, 6 * _DAY)[n % 5] + dice.uniform(0, 20)
    ),
    "stopped": lambda dice, _: dice.uniform(3 * _DAY, 3 * _DAY + _HOUR),
    "resumed": lambda dice, n: dice.uniform(0, 5 * _MINUTE) + (5 * _DAY if n % 10 == 0 else 0),
}


def ages(bench: Bench) -> None:
    """Accuracy of lag in seconds for each shape of traffic."""
    dice, writer = random.Random(0), bench.writer
    writer.create([f"ages-{shape}" for shape in (*_SHAPES, "watched")], partitions=1)
    written = {}
    for shape, age in _SHAPES.items():
        times = sorted(time.time() - age(dice, number) for number in range(_RECORDS))
        for start in range(0, _RECORDS, 100):
            writer.append([f"ages-{shape}"], times[start : start + 100])
        written[shape] = _place_groups(bench, shape, times, dice.sample(range(_RECORDS - 1), _GROUPS))

    with bench.exporter("--group.filter=^ages-", "--topic.filter=^ages-") as exporter:
        polls = bench.warm_up(exporter) - 1
        rows = [_judge(bench, exporter, shape, truth) for shape, truth in written.items()]
        lookups = Exposition(exporter.scrape()).total("lagexporter_timestamp_lookups_total")
        written["watched"] = _write_while_watched(bench, exporter)
        rows.append(_judge(bench, exporter, "watched", written["watched"]))
    writer.delete(group for truth in written.values() for group in truth)
    bench.report.table(
        f"Lag in seconds, from cold (polls that searched: {polls}; look-ups: {lookups:,.0f})", rows
    )
    widest = max(float(row["Widest bounds / allowed"]) for row in rows)
    bench.report.target("ages: widest bounds / (5% of the age, or one poll interval)", widest, 1)


def _write_while_watched(bench: Bench, exporter: Stepped) -> dict[str, float]:
    """Records that arrive between polls, whose age comes from what the polls saw."""
    bench.writer.commit([("ages-watched-0", {"ages-watched": [0]})])
    times: list[float] = []
    for _ in range(_WATCHED_POLLS):
        exporter.poll()
        time.sleep(0.2)
        times += [time.time()] * 2
        bench.writer.append(["ages-watched"], times[-2:])
    return _place_groups(bench, "watched", times, range(0, len(times), 2))


def _place_groups(
    bench: Bench, shape: str, times: Sequence[float], offsets: Sequence[int]
) -> dict[str, float]:
    """A group at each offset. Returns when each group's first unread record was written."""
    bench.writer.commit((f"ages-{shape}-{offset}", {f"ages-{shape}": [offset]}) for offset in offsets)
    return {f"ages-{shape}-{offset}": times[offset] for offset in offsets}


def _judge(bench: Bench, exporter: Stepped, shape: str, written: Mapping[str, float]) -> dict[str, Cell]:
    began = time.time()
    exporter.poll()
    ended = time.time()
    exposition = Exposition(exporter.scrape())
    least = exposition.by_group("kafka_consumergroup_lag_seconds")
    width = exposition.by_group("kafka_consumergroup_lag_uncertainty_seconds")
    # The ages hold for some moment within the poll.
    outside = [
        f"{group} is {ended - at:.3f} s old, not {least[group]} + {width[group]}"
        for group, at in written.items()
        if least[group] > ended - at + _ROUNDING or least[group] + width[group] < began - at - _ROUNDING
    ]
    bench.check("the true age is within the bounds", outside[0] if outside else exporter.fault(exposition))
    truth = {group: ended - at for group, at in written.items()}
    errors = {group: abs(age - least[group]) for group, age in truth.items()}
    shares = [100 * errors[group] / age for group, age in truth.items()]
    return {
        "Traffic": shape,
        "Oldest, s": max(truth.values()),
        "Within bounds": f"{len(written) - len(outside)} of {len(written)}",
        "Median error, %": median(shares),
        "Worst error, %": max(shares),
        "Worst error, s": max(errors.values()),
        "Widest bounds / allowed": max(width[g] / max(0.05 * age, _INTERVAL) for g, age in truth.items()),
    }
