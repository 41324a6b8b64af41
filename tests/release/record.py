"""Prints the surface of the lagexporter that this Python has installed, one fact a line.

At a release: `uv run python -m tests.release.record >tests/release/VERSION.txt`. Never edit such a file.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from lagexporter.lab import Lab
from tests.release import declared, running


def surface(folder):
    facts = {*declared.flags(), *declared.settings(folder), *declared.python(), *declared.chart()}
    with Lab() as lab, running.scene(lab, folder) as scene:
        facts |= {*running.routes(scene), *running.commands(scene), *running.series(scene)}
    return facts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        found = surface(Path(scratch))
    print(*sorted(found), sep="\n")
