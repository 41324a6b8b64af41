"""What the exporter weighs: the memory that a container's limit counts, and the CPU of one command."""

import json
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median
from typing import NamedTuple

from benchmarks import usage
from benchmarks.bench import Bench, typical
from benchmarks.errors import BenchmarkError
from benchmarks.exposition import Exposition
from benchmarks.fleet import Fleet
from benchmarks.programs import PATIENCE, Kminion, Program, Stepped, bare_environment
from benchmarks.report import Cell, progress, ratio
from lagexporter.lab.ports import HOST

_SMALL_GROUPS, _SMALL_TOPICS = 20, 10
_POLLS_A_WINDOW = 4  # History keeps about that many readings of a group for each window.
_AT_REST, _AT_PEAK = "Anonymous at rest, MiB", "Anonymous at the peak, MiB"
# structlog would also import rich, which only the demo installs. That would flatter us.
_IMPORTS = "import sys; sys.modules['rich'] = None; import confluent_kafka, pydantic_settings, structlog"


def small(bench: Bench) -> None:
    """Twenty groups, beside kminion."""
    with _small_fleet(bench, "small") as fleet, ExitStack() as running:
        programs: list[Program] = [running.enter_context(bench.exporter())]
        if path := bench.options.kminion:
            programs.append(running.enter_context(Kminion(bench.lab.folder, bench.lab.bootstrap, path)))
        runs = {program: [] for program in programs}
        for program in programs:
            program.refresh()
        for turn in range(bench.options.runs):
            fleet.move()
            for program in programs:
                runs[program].append(bench.refresh(program, fleet, f"run {turn + 1}"))
        rows = [
            {
                "Program": each.name,
                **typical(runs[each]).row(),
                _AT_REST: usage.anonymous(usage.family(each.pid)),
            }
            for each in programs
        ]
    bench.report.table(f"One refresh of {_SMALL_GROUPS} groups", rows)
    bench.report.target(f"{_SMALL_GROUPS} groups: anonymous memory, MiB", rows[0][_AT_REST], 64)


def memory(bench: Bench) -> None:
    """Anonymous memory on the moving fleet: with gzip scrapes alone, and with every route and OTLP in use."""
    fleet, window = bench.fleet, bench.options.memory_window
    short_window, use = f"--status.window={window}s", "probes, the page, plain scrapes and OTLP"
    with (
        _collector() as url,
        bench.exporter(short_window) as plain,
        bench.exporter(short_window, f"--otlp.endpoint={url}") as busy,
    ):
        weights, next_due = [], 0.0
        for _ in range(2 + bench.options.runs):
            time.sleep(max(next_due - time.monotonic(), 0))
            next_due = time.monotonic() + window / _POLLS_A_WINDOW
            fleet.move()
            weights.append([_weigh(plain), _weigh(busy, partial(_use_everything, bench, busy))])
            progress(f"at rest: {weights[-1][0].at_rest:.1f} and {weights[-1][1].at_rest:.1f} MiB")
        for exporter in plain, busy:
            bench.check_lag(exporter, Exposition(exporter.scrape()), fleet)
    rows: list[dict[str, Cell]] = [
        {"In use": name, _AT_REST: max(w.at_rest for w in each), _AT_PEAK: max(w.peak for w in each)}
        for name, each in zip(("gzip scrapes", use), zip(*weights, strict=True), strict=True)
    ]
    bench.report.table(f"Anonymous memory with {len(fleet.groups):,} groups", rows)
    bench.report.target(f"{len(fleet.groups):,} groups: anonymous memory, MiB", rows[0][_AT_REST], 100)
    bench.report.target(f"the same with {use}, MiB", rows[1][_AT_REST], 128)


def describe(bench: Bench) -> None:
    """The CPU of `describe GROUP`, against that of importing three libraries."""
    with _small_fleet(bench, "described") as fleet:
        name = fleet.group_name(0)
        flags = "--json", f"--kafka.server={bench.lab.bootstrap}", bench.timeout_flag
        ours, imports = [], []
        for _ in range(1 + bench.options.runs):  # The first compiles the byte code.
            imports.append(_cpu_of("-c", _IMPORTS)[0])
            seconds, output = _cpu_of("-m", "lagexporter", "describe", name, *flags)
            ours.append(seconds)
        lag = sum(each for (group, _, _), each in fleet.lags().items() if group == name)
    shown = json.loads(output)["groups"][0]["total_lag"]
    bench.check("lagexporter reports the group's lag", None if shown == lag else f"{shown}, not {lag}")
    row = {"describe, CPU s": median(ours[1:]), "The imports, CPU s": median(imports[1:])}
    bench.report.table("One command", [row])
    bench.report.target("describe: CPU / that of the imports", ratio(*row.values()), 2.2)


@contextmanager
def _small_fleet(bench: Bench, name: str) -> Iterator[Fleet]:
    fleet = Fleet(bench.writer, name, min(_SMALL_TOPICS, bench.options.topics), bench.options.partitions)
    fleet.set_groups(range(_SMALL_GROUPS))
    try:
        yield fleet
    finally:
        fleet.set_groups(range(0))


class _Weight(NamedTuple):
    at_rest: float
    peak: float


def _weigh(exporter: Stepped, after_poll: Callable[[], None] = lambda: None) -> _Weight:
    with usage.peak_memory(exporter.pid, usage.anonymous) as peak:
        exporter.refresh()
        after_poll()
    return _Weight(usage.anonymous(usage.family(exporter.pid)), peak.megabytes)


def _use_everything(bench: Bench, exporter: Stepped) -> None:
    """Returns once the last poll has been pushed."""
    group = bench.fleet.group_name(0)
    page = "/", "/api/v1/status", "/api/v1/groups?limit=100", f"/api/v1/group?name={group}"
    for path in f"/probe/offset?group={group}&max_lag={10**9}", *page, "/metrics":
        status, _ = exporter.get(path, encoding="identity")
        bench.check("every route answers", None if status == HTTPStatus.OK else f"{path}: {status}")
    deadline = time.monotonic() + PATIENCE
    while not _all_pushed(Exposition(exporter.scrape())):
        if time.monotonic() > deadline:
            raise BenchmarkError("a poll was not pushed")
        time.sleep(0.5)


def _all_pushed(scrape: Exposition) -> bool:
    pushes = scrape.samples("lagexporter_otlp_pushes_total")
    sent = sum(count for labels, count in pushes if labels["result"] == "sent")
    return sent >= scrape.total("lagexporter_polls_total")


class _Discarding(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _collector() -> Iterator[str]:
    with HTTPServer((HOST, 0), _Discarding) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def _cpu_of(*arguments: str) -> tuple[float, bytes]:
    """Of Python with these arguments, and of the processes that it starts. And what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = subprocess.run(
        [sys.executable, *arguments], env=bare_environment(), capture_output=True, check=False
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if run.returncode:
        raise BenchmarkError(f"{' '.join(arguments)} ended with {run.returncode}: {run.stderr[-1500:]!r}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, run.stdout
