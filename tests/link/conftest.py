import pytest

from tests.support.relayed import relay_to, relayed_lab


@pytest.fixture(scope="session")
def cluster():
    """Shared by this folder's files, but for those that need other settings and define their own."""
    # A request quota then holds a client back for up to three seconds, where Kafka's default is one.
    with relayed_lab({"quota.window.size.seconds": 3, "log.cleaner.backoff.ms": 200}) as lab:
        yield lab


@pytest.fixture
def relay(cluster):
    with relay_to(cluster) as running:
        yield running
