"""The age that a daemon gives for its only group and topic."""

import time


def gauge(scrape, name):
    return scrape.value(f"kafka_consumergroup_{name}")


def assert_brackets(daemon, written):
    """The true age, which grows while we look, lies within narrow bounds."""
    before = time.time()
    scrape = daemon.next_poll()
    least, uncertainty = gauge(scrape, "lag_seconds"), gauge(scrape, "lag_uncertainty_seconds")
    assert least <= time.time() - written + 0.01
    assert least + uncertainty >= before - written - 0.01
    assert uncertainty <= 0.05 * least
    return scrape
