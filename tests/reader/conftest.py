import pytest

from tests.support.kafka import unique


@pytest.fixture
def group():
    return unique("group")


@pytest.fixture
def watch(lab, exporter):
    """Starts the daemon on the shared lab, for one group and one topic."""

    def start(group, topic, *args, **options):
        filters = f"--group.filter={group}", f"--topic.filter={topic}"
        return exporter("--kafka.server", lab.bootstrap, "--kafka.timeout=30s", *filters, *args, **options)

    return start
