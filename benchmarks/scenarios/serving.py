"""How quickly scrapes and probes are answered."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from statistics import median

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.exposition import Exposition
from benchmarks.latency import during_poll, latencies, latency_row
from benchmarks.programs import PATIENCE, Stepped
from benchmarks.report import Cell, percentile, progress
from lagexporter.lab.ports import HOST

_SCRAPE_PAUSE = 0.02
_PROBE_PAUSE = 0.06  # keeps below --probe.max-groups-per-second
_READERS_STAY = 5  # seconds; they are replaced before the exporter would hang up on them
_MOST_COMMITS = 50


def scrapes(bench: Bench) -> None:
    """Scrape latency at rest and while a poll runs."""
    fleet = bench.fleet
    with bench.exporter() as exporter:
        bench.warm_up(exporter)
        resting = latencies(exporter.scrape, 20 * bench.options.runs)
        polling = []
        for _ in range(bench.options.runs):
            fleet.move()
            polling += during_poll(exporter, exporter.scrape, _SCRAPE_PAUSE)
        bench.check_lag(exporter, Exposition(exporter.scrape()), fleet)
    bench.report.table(
        "Scrapes, gzip", [latency_row("at rest", resting), latency_row("during a poll", polling)]
    )
    bench.report.target("a scrape during a poll, 99th percentile, ms", 1000 * percentile(polling, 0.99), 100)


def probes(bench: Bench) -> None:
    """Time from a commit to the probe's answer, and probe latency while a poll runs."""
    fleet, runs = bench.fleet, bench.options.runs
    with bench.exporter() as exporter:
        exporter.start_probe_worker()
        bench.warm_up(exporter)
        probe = partial(_expect_pass, bench, exporter, f"group={fleet.group_name(0)}&max_lag={10**9}")
        resting = latencies(probe, 5 * runs, _PROBE_PAUSE)
        polling = [each for _ in range(runs) for each in during_poll(exporter, probe, _PROBE_PAUSE)]
        answers = _commit_to_answer(bench, exporter, min(6 * runs, _MOST_COMMITS))
    rows = {"at rest": resting, "during a poll": polling, "from commit to answer": answers}
    bench.report.table("Probes", [latency_row(*each) for each in rows.items()])
    bench.report.target("from commit to answer, median, s", median(answers), 0.3)
    bench.report.target("a probe during a poll, 99th percentile, s", percentile(polling, 0.99), 1)


def crowd(bench: Bench) -> None:
    """Scrapes beside stalled readers of /metrics and idle connections."""
    fleet, options = bench.fleet, bench.options
    with bench.exporter() as exporter:
        bench.warm_up(exporter)
        rows = [_watch(bench, exporter, "before", _READERS_STAY, readers=0)]
        with ExitStack() as idle:
            for _ in range(options.idle_connections):
                idle.enter_context(socket.create_connection((HOST, exporter.port), PATIENCE))
            for half in "first half", "second half":
                seconds = options.crowd_seconds / 2
                rows.append(_watch(bench, exporter, f"crowded, {half}", seconds, options.stalled_readers))
        rows.append(_watch(bench, exporter, "after", _READERS_STAY, readers=0))
        bench.check_lag(exporter, Exposition(exporter.scrape()), fleet)
    title = f"{options.stalled_readers} stalled readers and {options.idle_connections:,} idle connections"
    bench.report.table(f"Scrapes during polls, beside {title}", rows)
    before, first, second, after = ({k: v for k, v in row.items() if not isinstance(v, str)} for row in rows)
    slowest = max(half["99th percentile, ms"] for half in (first, second))
    bench.report.target("crowd: a scrape, 99th percentile, ms", slowest, 100)
    bench.report.target(
        "crowd: memory, second half / first", second["Peak PSS, MB"] / first["Peak PSS, MB"], 1.1
    )
    bench.report.target("crowd: descriptors left over", after["Descriptors"] - before["Descriptors"], 5)


def _watch(bench: Bench, exporter: Stepped, label: str, seconds: float, readers: int) -> dict[str, Cell]:
    progress(label)
    waits: list[float] = []
    descriptors = 0
    deadline = time.monotonic() + min(seconds, bench.options.crowd_seconds)
    with usage.peak_memory(exporter.pid) as peak:
        while not waits or time.monotonic() < deadline:
            with ExitStack() as stalled:
                for number in range(readers):
                    _stall(stalled.enter_context(socket.socket()), exporter.port, compressed=number % 2 == 1)
                leave = min(time.monotonic() + _READERS_STAY, deadline)
                waits += during_poll(exporter, exporter.scrape, _SCRAPE_PAUSE)
                while time.monotonic() < leave:
                    waits += during_poll(exporter, exporter.scrape, _SCRAPE_PAUSE)
                descriptors = usage.family(exporter.pid)[0].num_fds()
    return {**latency_row(label, waits), "Peak PSS, MB": peak.megabytes, "Descriptors": descriptors}


def _stall(link: socket.socket, port: int, *, compressed: bool) -> None:
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.settimeout(PATIENCE)
    link.connect((HOST, port))
    encoding = "gzip" if compressed else "identity"
    link.sendall(f"GET /metrics HTTP/1.1\r\nHost: {HOST}\r\nAccept-Encoding: {encoding}\r\n\r\n".encode())


def _expect_pass(bench: Bench, exporter: Stepped, query: str) -> float:
    """Returns when the answer came."""
    status, body = exporter.get(f"/probe/offset?{query}")
    bench.check("a reached target passes", None if status == HTTPStatus.OK else f"{status}: {body[:300]!r}")
    return time.monotonic()


def _commit_to_answer(bench: Bench, exporter: Stepped, commits: int) -> list[float]:
    group, topic, dice = "probed", bench.fleet.topics[0], random.Random(0)
    seconds = []
    bench.writer.commit([(group, {topic: [0]})])
    try:
        with ThreadPoolExecutor(1) as pool:
            for offset in range(1, commits + 1):
                query = f"group={group}&at={topic}:0:{offset}&timeout=60"
                answer = pool.submit(_expect_pass, bench, exporter, query)
                time.sleep(dice.uniform(0.1, 0.6))  # so that commits fall anywhere between the probe's reads
                bench.check("no answer before the commit", f"offset {offset}" if answer.done() else None)
                sent = time.monotonic()
                bench.writer.commit([(group, {topic: [offset]})])
                seconds.append(answer.result() - sent)
    finally:
        bench.writer.delete([group])
    return seconds
