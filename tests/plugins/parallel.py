"""How pytest-xdist spreads a run. One process runs all of a file's tests, in their order."""

import os

import pytest

from tests.support import marks

LONGEST_FIRST = ("long", "cluster", "tool", "browser", "broker", "slow", "quick")
MOST_WORKERS = 8  # each may run five Kafka nodes


def pytest_xdist_auto_num_workers(config):
    """Three for each core, as tests with a broker wait for most of their time. `-n` overrides this."""
    files = {argument.partition("::")[0] for argument in config.args}
    one_file = len(files) == 1 and files.pop().endswith(".py")
    if one_file or config.option.capture == "no":  # workers cannot show what a test prints
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores if config.option.markexpr == "quick" else 3 * cores, MOST_WORKERS)


@pytest.hookimpl(trylast=True)  # after the marks are given
def pytest_collection_modifyitems(items):
    """Long files start first, so that no worker is left alone with one at the end."""
    in_file = {}
    for item in items:
        in_file.setdefault(item.path, set()).update(marks.of(item))
    items.sort(key=lambda item: [mark not in in_file[item.path] for mark in LONGEST_FIRST].index(False))
