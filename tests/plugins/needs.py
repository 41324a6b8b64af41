"""Marks for what a test needs. Whatever has none of them is marked `quick`."""

import os

import pytest

from lagexporter.lab import cluster
from tests.support import marks

BY_FIXTURE = {"lab": "broker", "broker": "broker", "browser": "browser"}
"""A test that uses one of these fixtures, however indirectly, gets the mark."""
NOT_QUICK = {"broker", "cluster", "browser", "tool", "slow", "long"}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(BY_FIXTURE[fixture])
        if item.get_closest_marker("cluster"):
            item.add_marker("broker")
        if not NOT_QUICK & marks.of(item):
            item.add_marker("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fails a test that starts a broker, or asks for a tool, without the mark."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(marks, "running", marks.of(item))
        if "broker" not in marks.running:
            patch.setattr(cluster, "Java", lambda: marks.demand("cluster", "starts a broker"))
        if "quick" in marks.running:
            # A child process, such as the demo, then finds no Kafka, and names this path in its error.
            patch.setenv("XDG_CACHE_HOME", f"{os.devnull}/this-test-lacks-pytest.mark.cluster")
        return (yield)
