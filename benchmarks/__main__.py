"""python -m benchmarks [SCENARIO ...]: measures lagexporter on the embedded Kafka, and prints Markdown."""

import json
import os
import platform
import resource
import signal
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version

import psutil

from benchmarks.bench import start_bench
from benchmarks.errors import BenchmarkError
from benchmarks.options import LABS, parse
from benchmarks.report import Report, progress


def main(arguments: Sequence[str] | None = None) -> int:
    """Fails if a check does. A missed target is only reported."""
    options = parse(arguments)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    report = Report()
    report.table(
        "Machine",
        [
            {
                "Cores": len(os.sched_getaffinity(0)),
                "Memory, GB": psutil.virtual_memory().total / 1e9,
                "Architecture": platform.machine(),
                "Python": platform.python_version(),
                "confluent-kafka": version("confluent-kafka"),
                "Brokers": options.brokers,
            }
        ],
    )
    try:
        _run(options, report)
    except KeyboardInterrupt:
        report.check("the run ends", "interrupted")
    report.summarise()
    _save(options, report)
    return 1 if report.faults else 0


def _run(options: Namespace, report: Report) -> None:
    for scenarios in LABS:
        if not (chosen := [each for each in scenarios if each.__name__ in options.scenarios]):
            continue
        with start_bench(options, report) as bench:
            for scenario in chosen:
                bench.scenario = scenario.__name__
                progress(f"== {bench.scenario}")
                try:
                    scenario(bench)
                except Exception as error:  # The other scenarios are still worth their minutes.
                    if not isinstance(error, BenchmarkError):
                        traceback.print_exc()
                    bench.check("runs to its end", str(error) or type(error).__name__)
                _save(options, report)


def _save(options: Namespace, report: Report) -> None:
    if options.json:
        options.json.write_text(
            json.dumps({"options": vars(options), **asdict(report)}, indent=1, default=str)
        )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
