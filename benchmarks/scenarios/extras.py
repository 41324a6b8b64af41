"""What policies and causes add to a poll. An exporter with them and one without take turns."""

import json
from collections import defaultdict

from benchmarks.bench import Bench, Refresh, typical
from benchmarks.exposition import Exposition
from benchmarks.programs import Causeless, Stepped
from benchmarks.report import progress, ratio

_ENTRIES = 1000
_SHORT_WINDOW = "--status.window=6s"
"""So that every poll does the work that the default window needs only once in three."""


def policies(bench: Bench) -> None:
    """A thousand policies on the large fleet, which give every group a label and an objective."""
    progress(f"resizing the fleet to {bench.options.large_groups:,} groups")
    bench.fleet.set_groups(range(bench.options.large_groups))
    entries = [
        {"group": f"{number:03}$", "objective": "5m", "labels": {"team": f"team-{number % 40}"}}
        for number in range(_ENTRIES - 1)
    ]
    file = bench.lab.folder / "policies.yaml"
    file.write_text(json.dumps({"policies": [*entries, {"objective": "1h", "labels": {"team": "rest"}}]}))
    with bench.exporter() as plain, bench.exporter(f"--config.file={file}") as ours:
        without, with_them = _take_turns(bench, "policies", plain, ours, moving=True)
        late = len(list(Exposition(ours.scrape()).samples("kafka_consumergroup_objective_seconds")))
    bench.check(
        "every group has an objective", None if late >= len(bench.fleet.groups) else f"only {late} do"
    )
    bench.report.target("policies: added CPU, %", _added(with_them.cpu, without.cpu), 5)


def causes(bench: Bench) -> None:
    """Causes, while every commit moves, and while every group is stuck and has one."""
    flags = bench.lab.folder, bench.lab.bootstrap, bench.timeout_flag, _SHORT_WINDOW
    with (
        bench.fleet.live_members(bench.options.live_groups),
        Causeless(*flags) as plain,
        Stepped(*flags) as ours,
    ):
        for scene, moving in ("moving", True), ("stuck", False):
            while not moving and not Exposition(ours.refresh()).total("kafka_consumergroup_cause"):
                plain.refresh()
            without, with_them = _take_turns(bench, f"causes, {scene}", plain, ours, moving=moving)
            bench.report.target(f"causes, {scene}: added CPU, %", _added(with_them.cpu, without.cpu), 10)
            bench.report.target(
                f"causes, {scene}: added memory, %", _added(with_them.megabytes, without.megabytes), 10
            )


def _take_turns(
    bench: Bench, title: str, plain: Stepped, ours: Stepped, *, moving: bool
) -> tuple[Refresh, Refresh]:
    programs, runs = {"without": plain, "with": ours}, defaultdict(list)
    for program in programs.values():
        program.start_probe_worker()
        program.poll()
    for turn in range(bench.options.runs):
        if moving:
            bench.fleet.move()
        for label in sorted(programs, reverse=bool(turn % 2)):
            runs[label].append(bench.refresh(programs[label], bench.fleet, f"{label} {title}"))
    results = {label: typical(runs[label]) for label in programs}
    bench.report.table(
        f"The cost of {title}", [{"Exporter": label, **run.row()} for label, run in results.items()]
    )
    return results["without"], results["with"]


def _added(ours: float, plain: float) -> float:
    return 100 * (ratio(ours, plain) - 1)
