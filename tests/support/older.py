"""One node of an older Kafka release. The steps of tests/support/kafka.py take it in place of a lab."""

import contextlib
import os
import subprocess
from typing import NamedTuple

import javaproperties
from confluent_kafka import KafkaException

from lagexporter.lab import clients
from lagexporter.lab.download import jars
from lagexporter.lab.java import Java
from lagexporter.lab.node import PATIENCE
from lagexporter.lab.ports import HOST, free_port
from lagexporter.lab.workspace import Workspace
from tests.support import marks
from tests.support.waiting import until

RELEASES = os.environ.get("OLDER_KAFKA", "3.9.1 2.8.2 1.1.1").split()
_LOGGER = "org.slf4j:slf4j-simple:1.7.36"
# The ZooKeeper 3.4 that came with Kafka before 2.4 cannot connect under a current Java.
_ZOOKEEPER = "org.apache.zookeeper:zookeeper:3.5.9", "org.apache.zookeeper:zookeeper-jute:3.5.9"


class OlderKafka(NamedTuple):
    release: str
    bootstrap: str


@contextlib.contextmanager
def older_kafka(release):
    """Runs a release such as "2.8.2": with ZooKeeper before 3.0, and with KRaft from 3.3."""
    marks.demand("cluster", "starts a broker")
    kafka = OlderKafka(release, f"{HOST}:{free_port()}")
    with contextlib.closing(Programs(older_jars(release))) as programs:
        settings = _broker_settings(kafka.bootstrap, programs.folder)
        if _number(release) < (3,):
            settings["zookeeper.connect"] = _start_zookeeper(programs)
            file = programs.write("server", settings)
        else:
            file = programs.write("server", settings | _kraft_settings(kafka.bootstrap))
            arguments = "format", "--cluster-id=TG9sZGVyLWthZmthLWxhYg", f"--config={file}"
            assert programs.start("kafka.tools.StorageTool", *arguments).wait() == 0, programs.log()
        broker = programs.start("kafka.Kafka", file)
        until(lambda: broker.poll() is not None or _has_a_broker(kafka.bootstrap), PATIENCE)
        assert broker.poll() is None, programs.log()
        yield kafka


class Programs:
    """Classes from one release's jars, with one folder and one log."""

    def __init__(self, jar_folder):
        self._java, self._workspace = Java(jar_folder), Workspace()
        self.folder, self.close = self._workspace.folder, self._workspace.close

    def write(self, name, settings):
        file = self.folder / f"{name}.properties"
        file.write_text(javaproperties.dumps({key: str(value) for key, value in settings.items()}))
        return file

    def start(self, java_class, *args):
        command = self._java.command(java_class, heap="256m", scratch=self.folder, log_level="warn")
        with (self.folder / "log").open("a") as log:
            return self._workspace.spawn(
                [*command, *map(str, args)], stdout=log, stderr=subprocess.STDOUT, cwd=self.folder
            )

    def log(self):
        return (self.folder / "log").read_text(errors="replace")[-6000:]


def older_jars(release):
    if _number(release) < (2, 4):
        return jars(f"kafka-{release}", (f"org.apache.kafka:kafka_2.12:{release}", _LOGGER, *_ZOOKEEPER))
    return jars(f"kafka-{release}", (f"org.apache.kafka:kafka_2.13:{release}", _LOGGER))


def _number(release):
    return tuple(map(int, release.split(".")))


def _broker_settings(address, folder):
    return {
        "broker.id": 1,
        "listeners": f"PLAINTEXT://{address}",
        "advertised.listeners": f"PLAINTEXT://{address}",
        "log.dirs": folder / "data",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 2,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.enable": "false",
        "log.index.size.max.bytes": 1 << 20,
        "zookeeper.connection.timeout.ms": PATIENCE * 1000,  # the two start side by side
        "zookeeper.session.timeout.ms": 60_000,
    }


def _kraft_settings(address):
    controller = f"{HOST}:{free_port()}"
    return {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
    }


def _start_zookeeper(programs):
    port = free_port()
    settings = {
        "dataDir": programs.folder / "zookeeper",
        "clientPortAddress": HOST,
        "clientPort": port,
        "admin.enableServer": "false",
    }
    programs.start("org.apache.zookeeper.server.ZooKeeperServerMain", programs.write("zookeeper", settings))
    return f"{HOST}:{port}"


def _has_a_broker(address):
    """An old broker answers before it has a controller, and so before it can create a topic."""
    with clients.admin(address) as client, contextlib.suppress(KafkaException):
        metadata = client.list_topics(timeout=5)
        return metadata.controller_id in metadata.brokers
    return False
