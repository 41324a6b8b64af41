import contextlib
import signal

import pytest

from lagexporter.lab import Lab
from tests.support.exporter import Exporter

pytest_plugins = [
    "tests.fixtures.names",
    "tests.fixtures.pages",
    "tests.fixtures.security",
    "tests.fixtures.waits",
    "tests.plugins.class_archive",
    "tests.plugins.needs",
    "tests.plugins.parallel",
    "tests.plugins.summary",
]

# A run in a shell's background ignores SIGINT, and one under nohup ignores SIGHUP.
# The commands that tests interrupt would inherit that, but they do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def lab():
    """One Kafka node for all the tests of a process. Use unique names and filters, and do it no harm."""
    with Lab() as running:
        yield running


@pytest.fixture
def exporter(tmp_path_factory):
    """Starts the real daemon: `exporter("--kafka.server", lab.bootstrap)`. It is stopped after the test."""
    with contextlib.ExitStack() as started:

        def start(*args, **options):
            return started.enter_context(Exporter(tmp_path_factory.mktemp("exporter"), *args, **options))

        yield start
