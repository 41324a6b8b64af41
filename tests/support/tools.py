"""Programs that some checks need and that a user's machine may lack."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import marks

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def missing(reason):
    """Skip on a user's machine; in CI a missing tool is a failure."""
    _demand_mark()
    if os.environ.get("CI"):
        pytest.fail(f"{reason}: .ci/run should have installed it")
    pytest.skip(f"{reason} (.ci/run installs it)")


def require(program):
    """The path of a program, from .tools/bin or PATH."""
    _demand_mark()
    search = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"]])
    return shutil.which(program, path=search) or missing(f"{program} is not installed")


def _demand_mark():
    if "browser" not in marks.running:
        marks.demand("tool", "uses a deployment tool")
