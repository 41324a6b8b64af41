import contextlib
from types import SimpleNamespace

import pytest

from tests.page.staged import Stage, serving
from tests.support import kafka

ODD_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "team/app/",
    "a//b",
    ".",
    "..",
    "../../metrics",
    "100%",
    "%2F%25",
    "two\nlines",
    "a b+c&d=e?f#g;{h}",
    "naïve-日本-🙂",
]


@pytest.fixture
def stage():
    with contextlib.ExitStack() as started:

        def start(**sections):
            staged = Stage(**sections)
            staged.url = started.enter_context(serving(staged.app))
            return staged

        yield start


@pytest.fixture(scope="session")
def billing(lab):
    """Lab 2, under names of its own."""
    topic, group = kafka.create_topic(lab, ends=[0, 1, 3, 0, 1, 2]), kafka.unique("billing")
    kafka.commit(lab, group, topic, [0, 1, 3, 0, 0, 0])
    flags = ["--kafka.server", lab.bootstrap, "--group.filter", group, "--topic.filter", topic]
    return SimpleNamespace(topic=topic, group=group, flags=flags)


@pytest.fixture(scope="session")
def odd(lab):
    """Groups with awkward names, each with another lag."""
    topic = kafka.create_topic(lab, ends=[20])
    lags = {name: lag for lag, name in enumerate(ODD_NAMES, 1)}
    for name, lag in lags.items():
        kafka.commit(lab, name, topic, 20 - lag)
    only = "|".join(rf"^\Q{name}\E$" for name in ODD_NAMES)
    flags = ["--kafka.server", lab.bootstrap, "--group.filter", only, "--topic.filter", topic]
    return SimpleNamespace(lags=lags, flags=flags)
