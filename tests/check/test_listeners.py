"""Two brokers, of which the second is advertised wrongly in another way on each listener."""

import socket

import javaproperties
import pytest

from lagexporter.lab import Lab
from lagexporter.lab.ports import HOST, free_port
from tests.support.exporter import run
from tests.support.kafka import commit, create_topic
from tests.support.waiting import until

pytestmark = [pytest.mark.cluster, pytest.mark.tool]

CAUSES = {
    "UNKNOWN": "the name of the advertised address gone.kafka.test:9092 does not resolve",
    "CLOSED": "Connection refused; if that broker is running, correct its advertised.listeners",
    "LOCAL": "only clients on that broker's own machine can use it; correct its advertised.listeners",
    "SHARED": "brokers 1 and 2 advertise the same address",
    "SWAPPED": "an address in advertised.listeners leads to another broker",
    "SILENT": "within --kafka.timeout; if that broker is running, correct its advertised.listeners",
    "FOREIGN": "advertised.listeners",
    "HALF": "down, or lacks a listener of the name that --kafka.server leads to",
}


class Astray(Lab):
    def _configure(self):
        super()._configure()
        file = self.nodes[1].properties_file
        settings = javaproperties.loads(file.read_text())
        for key in ("listeners", "advertised.listeners"):
            settings[key] = ",".join(each for each in settings[key].split(",") if not each.startswith("HALF"))
        file.write_text(javaproperties.dumps(settings))


@pytest.fixture(scope="module")
def cluster(pki):
    lab = Astray(
        2,
        listeners=dict.fromkeys(CAUSES, "PLAINTEXT") | {"TLS": "SSL"},
        properties={
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": pki.server.key_file.read_text(),
            "ssl.keystore.certificate.chain": pki.server.cert_file.read_text(),
        },
    )
    first = {name: lab.address(name).split(",")[0] for name in CAUSES}
    with socket.create_server((HOST, 0)) as silent:
        second = {
            "UNKNOWN": "gone.kafka.test:9092",
            "CLOSED": f"{HOST}:{free_port()}",
            "LOCAL": f"localhost:{free_port()}",
            "SHARED": first["SHARED"],
            "SILENT": f"{HOST}:{silent.getsockname()[1]}",
            "FOREIGN": lab.address("TLS").split(",")[1],
        }
        lab.advertised = {name: [first[name], address] for name, address in second.items()}
        lab.advertised["SWAPPED"] = lab.address("SWAPPED").split(",")[::-1]
        with lab:
            create_topic(lab, "orders", ends=[6, 4])
            commit(lab, "billing", "orders", [4, 3])
            yield lab


@pytest.mark.parametrize("listener", CAUSES)
def test_check_and_the_log_name_the_cause(cluster, names, exporter, listener):
    address = cluster.address(listener).split(",")[0]
    if listener == "LOCAL":
        address = address.replace(HOST, "broker.kafka.test")
    flags = f"--kafka.server={address}", "--kafka.timeout=4s"
    daemon = exporter(*flags)
    checked = run("check", *flags)
    assert checked.returncode == 3
    assert CAUSES[listener] in checked.stdout.splitlines()[-1]
    until(lambda: CAUSES[listener] in daemon.log())
    assert daemon.scrape().value("lagexporter_poll_complete") == 0
