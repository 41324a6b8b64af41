"""Many polls by the daemon on its own clock, with groups coming and going."""

import time
from statistics import median
from typing import NamedTuple

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.errors import BenchmarkError
from benchmarks.exposition import Exposition
from benchmarks.fleet import Fleet
from benchmarks.programs import PATIENCE, Daemon
from benchmarks.report import progress

_GROUPS, _REPLACED = 40, 4
_PAUSE = 0.2
_PARTS = 5
_PROCESSES = 3  # the daemon, and the workers for polls and for probes
_MOST_SECONDS = 1800
_NOISE = 2  # threads or descriptors: a sample may fall in or between polls


class _Sample(NamedTuple):
    polls: int
    megabytes: float
    threads: int
    descriptors: int
    processes: int


def soak(bench: Bench) -> None:
    """Memory, threads and descriptors over many polls, with groups coming and going."""
    polls = bench.options.soak_polls
    fleet = Fleet(bench.writer, "soak", topics=10, partitions=5)
    fleet.set_groups(range(_GROUPS))
    flags = "--poll.interval=20ms", "--status.window=2s", "--group.filter=^soak-", "--topic.filter=^soak-"
    with Daemon(bench.lab.folder, bench.lab.bootstrap, bench.timeout_flag, *flags) as daemon:
        samples = _churn(daemon, fleet, polls)
        wanted, deadline = _polls(daemon) + 2, time.monotonic() + PATIENCE  # One may be under way already.
        while _polls(daemon) < wanted and time.monotonic() < deadline:
            time.sleep(_PAUSE)
        bench.check_lag(daemon, Exposition(daemon.scrape()), fleet)
    created = fleet.groups.stop
    fleet.set_groups(range(0))

    size = len(samples) // _PARTS
    parts = [_summary(samples[len(samples) - n * size :][:size]) for n in range(_PARTS, 0, -1)]
    names = "Up to poll", "Median PSS, MB", "Most threads", "Most descriptors", "Fewest processes"
    bench.report.table(
        f"A soak, through {created:,} groups", [dict(zip(names, p, strict=True)) for p in parts]
    )
    warm, last = parts[1], parts[-1]
    bench.check(
        "both workers are counted",
        None if warm.processes == last.processes == _PROCESSES else "one had ended",
    )
    bench.report.target("soak: memory, last fifth / second", last.megabytes / warm.megabytes, 1.05)
    bench.report.target("soak: threads gained", last.threads - warm.threads, _NOISE)
    bench.report.target("soak: descriptors gained", last.descriptors - warm.descriptors, _NOISE)


def _churn(daemon: Daemon, fleet: Fleet, polls: int) -> list[_Sample]:
    samples: list[_Sample] = []
    deadline = time.monotonic() + _MOST_SECONDS
    while len(samples) < _PARTS or samples[-1].polls < polls:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"only {samples[-1].polls} of {polls} polls in {_MOST_SECONDS} s")
        fleet.set_groups(range(fleet.groups.start + _REPLACED, fleet.groups.stop + _REPLACED))
        fleet.move()
        # The probes' worker would end when idle, and the samples would then not compare.
        daemon.get(f"/probe/offset?group={fleet.group_name(fleet.groups[-1])}")
        time.sleep(_PAUSE)
        processes = usage.family(daemon.pid)
        threads, descriptors = sum(p.num_threads() for p in processes), sum(p.num_fds() for p in processes)
        samples.append(
            _Sample(_polls(daemon), usage.megabytes(processes), threads, descriptors, len(processes))
        )
        if len(samples) % 50 == 0:
            progress(f"{samples[-1].polls:,} polls, {samples[-1].megabytes:.1f} MB")
    return samples


def _polls(daemon: Daemon) -> int:
    return int(Exposition(daemon.scrape()).total("lagexporter_polls_total"))


def _summary(samples: list[_Sample]) -> _Sample:
    polls, megabytes, threads, descriptors, processes = zip(*samples, strict=True)
    return _Sample(max(polls), median(megabytes), max(threads), max(descriptors), min(processes))
