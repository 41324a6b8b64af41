"""Keeps byte code even where the environment turns that off, as many containers do.

Tests start Python hundreds of times, and without byte code each start compiles every library again.
pyproject.toml names this plugin, so that it is loaded before the others and before conftest.py.
"""

import os
import sys

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
