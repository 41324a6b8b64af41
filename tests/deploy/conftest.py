import pytest

pytest.register_assert_rewrite("tests.deploy.chart", "tests.deploy.lab2")

from tests.deploy import lab2  # noqa: E402
from tests.support import kafka  # noqa: E402


@pytest.fixture(scope="session")
def billing(lab):
    """Lab 2 on the shared broker, under names of its own: (group, topic)."""
    group, topic = kafka.unique("billing"), kafka.create_topic(lab, ends=lab2.ENDS)
    kafka.commit(lab, group, topic, lab2.COMMITS)
    return group, topic
