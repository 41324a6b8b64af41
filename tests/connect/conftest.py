import pytest

from lagexporter.kafka.config import Connector
from lagexporter.kafka.questions import Read
from lagexporter.kafka.selection import NameFilter, Selection
from lagexporter.kafka.supervisor import Worker
from lagexporter.settings.flags import Parser, add_flags, flag_layer
from lagexporter.settings.load import settings_from
from tests.connect.secure import TokenEndpoint, populate, secure_lab
from tests.support.pki import Pki


@pytest.fixture(scope="package")
def pki(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="package")
def broker(pki, tmp_path_factory):
    with secure_lab(pki, tmp_path_factory.mktemp("broker")) as lab:
        populate(lab)
        yield lab


@pytest.fixture(scope="package")
def worker():
    with Worker() as running:
        yield running


@pytest.fixture
def tls(pki):
    return ["--tls.enabled", f"--tls.ca-file={pki.bundle}"]


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with TokenEndpoint() as running:
        yield running


@pytest.fixture
def connector():
    """A Connector from flags alone, whatever the developer's environment holds."""

    def make(*flags, server="127.0.0.1:1"):
        parser = Parser()
        add_flags(parser)
        layer = flag_layer(parser.parse_args([f"--kafka.server={server}", *flags]))
        return Connector(settings_from({path: given.value for path, given in layer.items()}).cluster())

    return make


@pytest.fixture
def commits(broker, worker, connector):
    """What a real read through that listener finds of the group `billing`. It should be [4, 3]."""

    def read(listener, *flags):
        connection = connector(*flags, server=broker.address(listener)).connection()
        with worker.session(connection, 60) as session:
            reading = session.ask(Read(Selection(NameFilter("^billing$"), NameFilter()), list_groups=True))
        assert reading.groups, reading.client_errors
        return list(reading.groups[0].commits["orders"])

    return read
