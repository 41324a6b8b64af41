"""What a process loads is most of its memory, and of the CPU of a command. So a setting pays for its own."""

import pytest

from tests.support.exporter import Exporter, run
from tests.support.kafka import commit, create_topic, unique

# Python runs it at the start of each process, the workers included.
_WITNESS = """
import os, sys

class Witness:
    def find_spec(name, *_):
        print(name, file=log)

role = "worker" if "lagexporter.worker" in sys.orig_argv else "main"
log = open(os.path.join(os.path.dirname(__file__), role), "a", buffering=1)
sys.meta_path.insert(0, Witness)
"""
ONLY_FOR_A_SETTING = {
    *("aiokafka", "bcrypt", "boto3", "cryptography", "google", "javaproperties", "opentelemetry", "yaml"),
    *("lagexporter.lab", "lagexporter.otlp", "lagexporter.state", "lagexporter.web.config_file"),
    "lagexporter.service.exporter_client",
}
NEVER_USED = {"greenlet", "hypothesis", "pydantic_settings", "rich"}
OF_THE_WORKER = {"confluent_kafka", "kio", "lagexporter.reader"}
OF_THE_SERVER = {"aiohttp", "isal", "prometheus_client"}
OF_EVERY_COMMAND = {"pydantic", "structlog", "pathlib", "lagexporter.lag"}
HEAVY = ONLY_FOR_A_SETTING | NEVER_USED | OF_THE_WORKER | OF_THE_SERVER | OF_EVERY_COMMAND


@pytest.fixture
def witness(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_WITNESS)
    return {"PYTHONPATH": tmp_path}


@pytest.fixture
def group(lab):
    commit(lab, name := unique(), create_topic(lab, ends=[5]), 2)
    return name


def heavy_in(witness, role):
    return HEAVY.intersection((witness["PYTHONPATH"] / role).read_text().split())


def test_the_version_needs_no_library(witness):
    assert run("--version", env=witness).stdout.startswith("lagexporter ")
    assert heavy_in(witness, "main") == set()


def test_describe_loads_nothing_of_the_server(lab, group, witness):
    assert run("describe", group, f"--kafka.server={lab.bootstrap}", env=witness).returncode == 0
    assert heavy_in(witness, "main") == OF_EVERY_COMMAND
    assert heavy_in(witness, "worker") == OF_THE_WORKER


def test_the_daemon_loads_nothing_for_settings_that_are_off(lab, group, witness, tmp_path):
    flags = f"--kafka.server={lab.bootstrap}", f"--group.filter=^{group}$"
    with Exporter(tmp_path, *flags, env=witness) as daemon:
        daemon.scrape_until(lambda scrape: scrape.polls >= 2 and group in scrape.text)
    assert heavy_in(witness, "main") == OF_EVERY_COMMAND | OF_THE_SERVER
    assert heavy_in(witness, "worker") == OF_THE_WORKER
