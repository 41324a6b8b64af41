import pytest

from tests.support.exporter import Exporter
from tests.support.kafka import commit, create_topic, unique


@pytest.fixture(scope="module")
def daemon(lab, tmp_path_factory):
    """It polls only once, so no answer can come from a snapshot."""
    arguments = "--kafka.server", lab.bootstrap, "--group.exclude=^secret", "--topic.exclude=^secret"
    limits = "--probe.max-groups-per-second=100", "--probe.max-targets=5"
    with Exporter(tmp_path_factory.mktemp("daemon"), *arguments, *limits, interval="1h") as running:
        yield running


@pytest.fixture
def group_at(lab):
    """`group_at(commits, ends)` makes a topic and a group on it, and returns both names."""

    def make(commits, ends):
        group, topic = unique("group"), create_topic(lab, ends=ends)
        commit(lab, group, topic, commits)
        return group, topic

    return make
