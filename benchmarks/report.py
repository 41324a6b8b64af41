"""Results: Markdown on standard output as they come, progress on standard error, and JSON."""

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Cell = str | int | float
_BEGAN = time.monotonic()


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _BEGAN:6.1f} s] {text}", file=sys.stderr, flush=True)


def percentile(values: Sequence[float], share: float) -> float:
    """By nearest rank, so that of few values it is the largest."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def ratio(ours: float, theirs: float) -> float:
    """Not a number where noise leaves nothing to divide by."""
    return ours / theirs if theirs > 0 and ours >= 0 else math.nan


@dataclass
class Report:
    tables: dict[str, list[dict[str, Cell]]] = field(default_factory=dict)
    runs: list[dict[str, Cell]] = field(default_factory=list)
    """Every single refresh, of which the tables hold medians."""
    targets: list[dict[str, Cell]] = field(default_factory=list)
    checks: dict[str, str | None] = field(default_factory=dict)
    """The first fault that each check found."""

    @property
    def faults(self) -> dict[str, str]:
        return {name: fault for name, fault in self.checks.items() if fault}

    def table(self, title: str, rows: Sequence[dict[str, Cell]]) -> None:
        self.tables[title] = list(rows)
        _print_table(title, rows)

    def target(self, measure: str, value: float, at_most: float) -> None:
        if math.isnan(value):
            self.targets.append(
                {"Measure": measure, "Value": "-", "At most": at_most, "Result": "too small to tell"}
            )
        else:
            result = "met" if value <= at_most else "missed"
            self.targets.append({"Measure": measure, "Value": value, "At most": at_most, "Result": result})

    def check(self, name: str, fault: str | None) -> None:
        if fault:
            progress(f"FAILED {name}: {fault}")
        self.checks[name] = self.checks.get(name) or fault

    def summarise(self) -> None:
        _print_table("Targets", self.targets)
        results = {name: f"FAILED: {fault}" if fault else "passed" for name, fault in self.checks.items()}
        _print_table("Checks", [{"Check": name, "Result": result} for name, result in results.items()])


def _print_table(title: str, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        lines = [list(rows[0]), ["---"] * len(rows[0]), *([_cell(c) for c in row.values()] for row in rows)]
        print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cell(value: Cell) -> str:
    if isinstance(value, str):
        return " ".join(value.replace("|", "/").split())
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.3g}"
