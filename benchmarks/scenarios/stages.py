"""What ages and status add to a poll. They cannot be turned off, so their stages are timed in this process."""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from statistics import median
from typing import Any
from unittest.mock import patch

import psutil

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.report import progress
from lagexporter.lag.age.search import Search
from lagexporter.lag.history import History
from lagexporter.lag.snapshot import Snapshot, TopicLag
from lagexporter.service import monitor as monitor_module
from lagexporter.service.cluster import Cluster
from lagexporter.service.inquiry import Inquiry
from lagexporter.service.monitor import Monitor, rules_of
from lagexporter.settings.load import settings_from
from lagexporter.views.exposition import Options, render
from lagexporter.worker.supervisor import Worker

_STAGES = [
    ("Topics and transactions, s", Inquiry, "find_out"),
    ("History, s", History, "remember"),
    ("History, s", History, "remember_search"),
    ("Status and ages, s", Search, "__init__"),
    ("Status and ages, s", monitor_module, "judge"),
    ("Search, s", Inquiry, "narrow"),
]
_MOST_COLD_POLLS = 30

Costs = dict[str, float]


def stages(bench: Bench) -> None:
    """The CPU that ages and status add, from cold and in steady state with every commit moving."""
    fleet = bench.fleet
    fleet.fall_behind()
    with _metered(bench) as meter:
        cold = [meter.poll("cold")]
        while cold[-1]["Look-ups"] and len(cold) < _MOST_COLD_POLLS:
            cold.append(meter.poll("cold"))
        bench.check(
            "stuck groups cause no look-ups once bracketed", "some did" if cold[-1]["Look-ups"] else None
        )
        steady = []
        for _ in range(bench.options.runs + 1):
            fleet.move()
            steady.append(meter.poll("steady"))
        del steady[0]  # Every group jumps to the log end in this one.
    searching = cold[:-1] or cold
    rows = {
        "cold, the first": cold[0],
        f"cold, sum of the {len(searching)} that searched": {
            k: sum(p[k] for p in searching) for k in cold[0]
        },
        "stuck, bracketed": cold[-1],
        "steady, moving": {key: median(poll[key] for poll in steady) for key in steady[0]},
    }
    table = [{"Poll": name, **costs, "Added, %": _added(costs)} for name, costs in rows.items()]
    bench.report.table("The CPU of ages and status", table)
    bench.report.target("ages and status: added CPU in steady state, %", median(map(_added, steady)), 20)
    bench.report.target("ages and status: look-ups in steady state", max(p["Look-ups"] for p in steady), 0)


def _added(costs: Costs) -> float:
    return 100 * (costs["Whole poll, s"] / costs["Offsets alone, s"] - 1)


def _offsets_alone(snapshot: Snapshot) -> Snapshot:
    groups = {
        name: replace(group, topics=[TopicLag(row.offsets, row.rules) for row in group.topics])
        for name, group in snapshot.groups.items()
    }
    return replace(snapshot, groups=groups)


class _Meter:
    def __init__(self, bench: Bench, monitor: Monitor) -> None:
        self._bench, self._monitor = bench, monitor
        self._workers: list[int] = []
        self._spent: defaultdict[str, float] = defaultdict(float)

    def watch(self, workers: set[psutil.Process]) -> None:
        self._workers = [worker.pid for worker in workers]

    def timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **keywords: Any) -> Any:
            began = self._cpu()
            try:
                return function(*arguments, **keywords)
            finally:
                self._spent[stage] += self._cpu() - began

        return run

    def poll(self, label: str) -> Costs:
        spent = self._spent
        spent.clear()
        lookups = self._monitor.lookups
        snapshot = self.timed("read", self._monitor.read_all)()
        self.timed("render", render)(snapshot, Options())
        self.timed("render plain", render)(_offsets_alone(snapshot), Options())

        lag, truth = (
            sum(g.total_lag or 0 for g in snapshot.groups.values()),
            sum(self._bench.fleet.lags().values()),
        )
        self._bench.check("the total lag is right", None if lag == truth else f"{lag}, not {truth}")
        added = {stage: spent[stage] for stage, _, _ in _STAGES}
        added["Their series, s"] = spent["render"] - spent["render plain"]
        whole = spent["read"] + spent["render"]
        lookups = self._monitor.lookups - lookups
        progress(
            f"{label}: CPU {whole:.2f} s, of which {sum(added.values()):.2f} s added; {lookups:,} look-ups"
        )
        return {
            "Whole poll, s": whole,
            "Offsets alone, s": whole - sum(added.values()),
            **added,
            "Look-ups": lookups,
        }

    def _cpu(self) -> float:
        return time.process_time() + usage.cpu_seconds(self._workers)


@contextmanager
def _metered(bench: Bench) -> Iterator[_Meter]:
    kafka = {"server": bench.lab.bootstrap.split(","), "timeout": f"{bench.options.kafka_timeout}s"}
    settings = settings_from({"kafka": kafka})
    cluster, others = Cluster(settings.cluster(None)), set(psutil.Process().children())
    with Worker() as worker, ExitStack() as undo:
        cluster.validate(worker)  # starts the process
        rules = rules_of(settings, settings.poll.interval, periodic=True)
        meter = _Meter(bench, Monitor(cluster, worker, rules, settings.lag.search_budget))
        meter.watch(set(psutil.Process().children()) - others)
        for stage, owner, name in _STAGES:
            undo.enter_context(patch.object(owner, name, meter.timed(stage, getattr(owner, name))))
        gc.freeze()  # as the daemon does
        undo.callback(gc.unfreeze)
        yield meter
