"""What it costs to keep the state through a restart."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.exposition import Exposition
from benchmarks.latency import latencies, latency_row
from benchmarks.programs import Stepped
from benchmarks.report import Cell, percentile, progress, ratio
from lagexporter.lab.ports import HOST

_POLLS_A_SAVE, _POLLS_A_WINDOW = 4, 20
"""With default settings."""
_SCRAPE_PAUSE = 0.002
_MEMORY = "Anonymous at rest, MiB"


def state(bench: Bench) -> None:
    """What --state.file adds to the moving fleet, and how long a restart takes to load it."""
    file = bench.lab.folder / "state.json"
    with (
        bench.fleet.live_members(bench.options.live_groups),
        _exporter(bench) as plain,
        _exporter(bench, f"--state.file={file}") as ours,
    ):
        _fill_a_window(bench, plain, ours)
        ours.save()
        loads, copy = _loads(bench, ours, file), Path(shutil.copy(file, f"{file}.copy"))
        with _exporter(bench, *_sources(ours, copy).values()) as restarted:
            exporters = {"without state": plain, "saving": ours, "restored from both, and saving": restarted}
            polls, saves, seconds = [], [], defaultdict(list)
            for _ in range(2 * bench.options.runs):
                bench.fleet.move()
                polls.append(_cpu(plain, plain.refresh))
                ours.save(and_poll=True)
                restarted.save(and_poll=True)
                saves.append(_cpu(ours, ours.save))
                for label, each in exporters.items():
                    seconds[label].append(_poll_seconds(each))
            rows = [_row(label, each, seconds[label]) for label, each in exporters.items()]
        scrapes = [each for _ in range(bench.options.runs) for each in _scrapes_during_a_save(ours)]
    row = {
        "Size, MB": file.stat().st_size / 1e6,
        "A save, CPU s": median(saves),
        "A refresh, CPU s": median(polls),
        **loads,
    }
    bench.report.table(f"The state of {len(bench.fleet.groups):,} groups", [row])
    bench.report.table("The cost of the state, with a save begun beside each poll", rows)
    bench.report.table("Scrapes beside the state", [latency_row("during a save", scrapes)])
    without, *with_it = (float(each[_MEMORY]) for each in rows)
    slow_scrape = 1000 * percentile(scrapes, 0.99)
    bench.report.target("state: added CPU, %", 100 * ratio(median(saves), _POLLS_A_SAVE * median(polls)), 3)
    bench.report.target("state: added memory, %", 100 * (ratio(max(with_it), without) - 1), 5)
    bench.report.target("state: loading, s", max(loads.values()), 1)
    bench.report.target("state: a scrape during a save, 99th percentile, ms", slow_scrape, 100)


def bigstate(bench: Bench) -> None:
    """The size of the large fleet's state, and how long it takes to save and to load."""
    progress(f"resizing the fleet to {bench.options.large_groups:,} groups")
    bench.fleet.set_groups(range(bench.options.large_groups))
    file = bench.lab.folder / "bigstate.json"
    with _exporter(bench, f"--state.file={file}") as ours:
        _fill_a_window(bench, ours)
        save = _cpu(ours, ours.save)
        row = {"Size, MB": file.stat().st_size / 1e6, "A save, CPU s": save, **_loads(bench, ours, file)}
    bench.report.table(f"The state of {len(bench.fleet.groups):,} groups", [row])


def _exporter(bench: Bench, *flags: str) -> Stepped:
    window = bench.options.state_window
    interval = max(1000 * window // _POLLS_A_WINDOW, 100)
    return bench.exporter(f"--status.window={window}s", f"--poll.interval={interval}ms", *flags)


def _fill_a_window(bench: Bench, *exporters: Stepped) -> None:
    """The state grows for that long."""
    progress("moving the fleet for a window")
    ends, polls = time.monotonic() + bench.options.state_window, 0
    while time.monotonic() < ends or polls < bench.options.runs:
        bench.fleet.move()
        polls += 1
        for exporter in exporters:
            exporter.refresh()


def _row(label: str, exporter: Stepped, polls: list[float]) -> dict[str, Cell]:
    return {
        "Exporter": label,
        _MEMORY: usage.anonymous(usage.family(exporter.pid)),
        "A poll, s": median(polls),
    }


def _sources(running: Stepped, file: Path) -> dict[str, str]:
    return {"file": f"--state.file={file}", "peer": f"--state.from=http://{HOST}:{running.port}"}


def _loads(bench: Bench, running: Stepped, file: Path) -> dict[str, float]:
    """Seconds, as a new exporter logs them."""
    seconds = {}
    for source, flag in _sources(running, file).items():
        with _exporter(bench, flag, "--log.format=json") as restarted:
            scrape = Exposition(restarted.refresh())
            bench.check_lag(restarted, scrape, bench.fleet)
            told = [json.loads(line) for line in restarted.log().splitlines() if "state restored" in line]
        is_whole = scrape.total("lagexporter_state_restored") and told[0]["groups"] >= len(bench.fleet.groups)
        bench.check(f"every group is restored from the {source}", None if is_whole else restarted.log())
        seconds[f"Loading from the {source}, s"] = told[0]["seconds"]
    return seconds


def _cpu(exporter: Stepped, work: Callable[[], object]) -> float:
    used = partial(usage.cpu_seconds, [process.pid for process in usage.family(exporter.pid)])
    before = used()
    work()
    return used() - before


def _poll_seconds(exporter: Stepped) -> float:
    return Exposition(exporter.scrape()).total("lagexporter_poll_duration_seconds")


def _scrapes_during_a_save(exporter: Stepped) -> list[float]:
    with ThreadPoolExecutor(1) as pool:
        save, seconds = pool.submit(exporter.save), []
        while not (seconds and save.done()):
            seconds += latencies(exporter.scrape, 1, _SCRAPE_PAUSE)
    save.result()
    return seconds
