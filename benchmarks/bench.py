"""A lab with its fleet, and the measuring of one refresh on it."""

import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from statistics import median
from typing import NamedTuple

from benchmarks import usage
from benchmarks.exposition import Exposition, disagreement
from benchmarks.fleet import Fleet
from benchmarks.programs import Program, Stepped
from benchmarks.proxy import Proxy
from benchmarks.report import Cell, Report, progress
from benchmarks.writer import Writer
from lagexporter.lab import Lab
from lagexporter.lab.ports import HOST, free_port

_NEVER = 10**9
_BROKER_SETTINGS = {
    "offsets.topic.num.partitions": 50,  # Kafka's default
    "offsets.topic.replication.factor": 1,
    "group.coordinator.append.linger.ms": 0,
    # Chores that come in bursts would land in one program's window and not in another's.
    "replica.high.watermark.checkpoint.interval.ms": _NEVER,
    "log.flush.offset.checkpoint.interval.ms": _NEVER,
    "log.flush.start.offset.checkpoint.interval.ms": _NEVER,
    "log.retention.check.interval.ms": _NEVER,
    "offsets.retention.check.interval.ms": _NEVER,
    "log.cleaner.backoff.ms": _NEVER,
}
_QUIET_SLICE = 0.25
_MOST_SEARCH_POLLS = 30


class Refresh(NamedTuple):
    wall: float
    cpu: float
    broker_cpu: float
    megabytes: float
    series: int
    lookups: int

    def row(self) -> dict[str, Cell]:
        return {
            "Wall, s": self.wall,
            "Own CPU, s": self.cpu,
            "Broker CPU, s": self.broker_cpu,
            "Peak PSS, MB": self.megabytes,
            "Series": self.series,
        }


def typical(runs: Sequence[Refresh]) -> Refresh:
    """Median times, and the highest memory."""
    return runs[-1]._replace(
        wall=median(run.wall for run in runs),
        cpu=median(run.cpu for run in runs),
        broker_cpu=median(run.broker_cpu for run in runs),
        megabytes=max(run.megabytes for run in runs),
    )


class Bench:
    def __init__(self, lab: Lab, proxy: Proxy, options: Namespace, report: Report) -> None:
        self.lab, self.proxy, self.options, self.report = lab, proxy, options, report
        self.writer = Writer(lab.bootstrap)
        self.scenario = ""
        self.timeout_flag = f"--kafka.timeout={options.kafka_timeout}s"
        self._idle_rate: float | None = None

    @cached_property
    def fleet(self) -> Fleet:
        """The reference fleet, built when it is first needed."""
        options = self.options
        progress(f"creating {options.topics:,} topics of {options.partitions} partitions")
        fleet = Fleet(self.writer, "fleet", options.topics, options.partitions)
        progress(f"committing for {options.groups:,} groups")
        fleet.move()
        fleet.set_groups(range(options.groups))
        progress("the fleet is built")
        return fleet

    def exporter(self, *flags: str, proxied: bool = False) -> Stepped:
        bootstrap = self.proxy.bootstrap if proxied else self.lab.bootstrap
        return Stepped(self.lab.folder, bootstrap, self.timeout_flag, *flags)

    def check(self, name: str, fault: str | None) -> None:
        self.report.check(f"{self.scenario}: {name}", fault)

    def check_lag(self, program: Program, exposition: Exposition, fleet: Fleet) -> None:
        wrong = disagreement(exposition.lags(*program.lag_series), fleet.lags())
        self.check(f"{program.name} reports every partition's lag", program.fault(exposition) or wrong)

    def warm_up(self, exporter: Stepped) -> int:
        """Poll until one needs no look-up by timestamp. Returns how many polls that took."""
        lookups = 0.0
        for polls in range(1, _MOST_SEARCH_POLLS + 1):
            before, lookups = (
                lookups,
                Exposition(exporter.refresh()).total("lagexporter_timestamp_lookups_total"),
            )
            if lookups == before:
                return polls
        self.check("look-ups end", f"still searching after {_MOST_SEARCH_POLLS} polls")
        return _MOST_SEARCH_POLLS

    def calibrate(self) -> float:
        """Find how much CPU the brokers use in a second when nobody asks them anything."""
        self._idle_rate = median(self._broker_rate() for _ in range(2 * self.options.runs - 1))
        return self._idle_rate

    def measure(self, program: Program, label: str, scrapers: int = 1) -> tuple[Refresh, Exposition]:
        idle_rate = self.calibrate() if self._idle_rate is None else self._idle_rate
        for _ in range(8):  # Let the brokers finish what the last move or program left them.
            if self._broker_rate() < 2 * idle_rate + 0.02:
                break
        with usage.peak_memory(program.pid) as peak:
            cpu = usage.cpu_seconds(process.pid for process in usage.family(program.pid))
            brokers, began = self._broker_cpu(), time.monotonic()
            body = program.refresh(scrapers)
            wall = time.monotonic() - began
            brokers = self._broker_cpu() - brokers - idle_rate * wall
            cpu = usage.cpu_seconds(process.pid for process in usage.family(program.pid)) - cpu
        exposition = Exposition(body)
        lookups = int(exposition.total("lagexporter_timestamp_lookups_total"))
        run = Refresh(wall, cpu, brokers, peak.megabytes, exposition.series, lookups)
        self.report.runs.append(
            {"scenario": self.scenario, "run": label, "program": program.name, **run._asdict()}
        )
        progress(
            f"{label}: {program.name} {wall:.2f} s, CPU {cpu:.2f} s, brokers {brokers:.2f} s, "
            f"{peak.megabytes:.0f} MB" + (f", {lookups:,} look-ups so far" if lookups else "")
        )
        return run, exposition

    def refresh(self, program: Program, fleet: Fleet, label: str, scrapers: int = 1) -> Refresh:
        """Measure a refresh, then check its answer."""
        run, exposition = self.measure(program, label, scrapers)
        self.check_lag(program, exposition, fleet)
        return run

    def _broker_cpu(self) -> float:
        return usage.cpu_seconds(node.pid for node in self.lab.nodes)

    def _broker_rate(self) -> float:
        cpu, began = self._broker_cpu(), time.monotonic()
        time.sleep(_QUIET_SLICE)
        return (self._broker_cpu() - cpu) / (time.monotonic() - began)


@contextmanager
def start_bench(options: Namespace, report: Report) -> Iterator[Bench]:
    progress(f"starting {options.brokers} brokers")
    ports = [free_port() for _ in range(options.brokers)]
    lab = Lab(
        options.brokers,
        properties=_BROKER_SETTINGS,
        listeners={"PROXIED": "PLAINTEXT"},
        advertised={"PROXIED": [f"{HOST}:{port}" for port in ports]},
        heap="2g",
    )
    with lab, Proxy(ports, lab.address("PROXIED").split(",")) as proxy:
        yield Bench(lab, proxy, options, report)
