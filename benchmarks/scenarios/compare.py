"""lagexporter beside the peers and the bare script."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import ceil
from statistics import median

from benchmarks.bench import Bench, Refresh, typical
from benchmarks.exposition import Exposition
from benchmarks.latency import latencies
from benchmarks.programs import Bare, KafkaExporter, Kminion, Program, Stepped
from benchmarks.report import ratio
from lagexporter.lag.tails import MOST_QUERIES

_TARGETS = [
    (Kminion.name, "megabytes", "peak memory", 0.6),
    (KafkaExporter.name, "wall", "wall time", 1 / 15),
    (KafkaExporter.name, "broker_cpu", "broker CPU", 1 / 15),
    (Bare.name, "wall", "wall time", 2.0),
]
_WHILE_MOVING = [
    (Kminion.name, "wall", "wall time", 0.33),
    (Kminion.name, "cpu", "own CPU", 0.33),
    (Kminion.name, "broker_cpu", "broker CPU", 0.2),
]
_WHILE_IDLE = [
    (Kminion.name, "wall", "wall time", 0.45),
    (Kminion.name, "cpu", "own CPU", 0.4),
    (Kminion.name, "broker_cpu", "broker CPU", 0.46),
]
_SCRAPERS = 10
_SAME = 1.2  # Two measurements of the same broker work differ by up to about this much.


def idle(bench: Bench) -> None:
    """One refresh by each program, with nothing moving."""
    _compare(bench, moving=False)


def moving(bench: Bench) -> None:
    """The same, with every commit and log end moving between refreshes."""
    _compare(bench, moving=True)


def live(bench: Bench) -> None:
    """The same, moving, while some groups have a member."""
    with bench.fleet.live_members(bench.options.live_groups):
        _compare(bench, moving=True)


def scrapers(bench: Bench) -> None:
    """Broker CPU with one scraper and with ten."""
    fleet = bench.fleet
    runs = defaultdict(list)
    with bench.exporter() as ours:
        bench.warm_up(ours)
        bench.calibrate()
        for _ in range(bench.options.runs):
            for count in 1, _SCRAPERS:
                runs[count].append(bench.refresh(ours, fleet, f"{count} scraping", count))
    results = {count: typical(each) for count, each in runs.items()}
    bench.report.table("Scrapers for each poll", [{"Scrapers": n, **run.row()} for n, run in results.items()])
    growth = ratio(results[_SCRAPERS].broker_cpu, results[1].broker_cpu)
    bench.report.target(f"broker CPU, {_SCRAPERS} scrapers / 1", growth, _SAME)


def _compare(bench: Bench, *, moving: bool) -> None:
    fleet, options, report = bench.fleet, bench.options, bench.report
    runs = defaultdict(list)
    with bench.exporter() as ours, _others(bench) as others:
        bench.warm_up(ours)
        for other in others:
            if not isinstance(other, KafkaExporter):  # Its start is lost in a refresh that long.
                other.refresh()
        bench.calibrate()
        if not moving:
            runs[f"{ours.name}, proving tails"] = _prove_tails(bench, ours)
        programs = [ours, *others]
        for turn in range(options.runs):
            if moving:
                fleet.move()
            first = turn % len(programs)
            for program in programs[first:] + programs[:first]:
                if not isinstance(program, KafkaExporter) or turn < options.kafka_exporter_runs:
                    runs[program.name].append(bench.refresh(program, fleet, f"run {turn + 1}"))
        scrape = median(latencies(ours.scrape, 20))
        _check_members(bench, ours)

    results = {name: typical(each) for name, each in runs.items()}
    report.table(
        f"One refresh of {fleet.rows:,} group-partitions: {bench.scenario}",
        [{"Program": name, "Runs": len(runs[name]), **run.row()} for name, run in results.items()],
    )
    for name, field, measure, limit in (_WHILE_MOVING if moving else _WHILE_IDLE) + _TARGETS:
        if name in results:
            value = ratio(getattr(results[ours.name], field), getattr(results[name], field))
            report.target(f"{bench.scenario}: {measure} / {name}'s", value, limit)
    if Kminion.name in results:
        report.target(
            f"{bench.scenario}: scrape latency / kminion's", scrape / results[Kminion.name].wall, 0.01
        )


def _prove_tails(bench: Bench, ours: Stepped) -> list[Refresh]:
    """When a fleet comes to rest, the next polls fetch once from each partition that has a backlog."""
    fleet = bench.fleet
    polls = ceil(len(fleet.topics) * fleet.partitions / MOST_QUERIES * 1.2)  # Some run out of time.
    return [bench.refresh(ours, fleet, "proving tails") for _ in range(polls)]


def _check_members(bench: Bench, ours: Stepped) -> None:
    seen, joined = Exposition(ours.scrape()).total("kafka_consumergroup_members"), len(bench.writer.members)
    bench.check("lagexporter counts the members", None if seen == joined else f"{seen:.0f}, not {joined}")


@contextmanager
def _others(bench: Bench) -> Iterator[Sequence[Program]]:
    options, where = bench.options, (bench.lab.folder, bench.lab.bootstrap)
    programs: list[Program] = [Bare(*where)]
    if options.kminion:
        programs.append(Kminion(*where, options.kminion))
    if options.kafka_exporter and options.kafka_exporter_runs:
        programs.append(KafkaExporter(*where, options.kafka_exporter))
    with ExitStack() as running:
        yield [running.enter_context(program) for program in programs]
