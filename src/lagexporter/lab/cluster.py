"""A KRaft cluster on loopback."""

import base64
import functools
import shutil
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import javaproperties
from confluent_kafka import KafkaException

from lagexporter.lab.clients import admin
from lagexporter.lab.errors import LabError
from lagexporter.lab.java import Java
from lagexporter.lab.node import PATIENCE, Node, server_properties
from lagexporter.lab.ports import HOST, free_port
from lagexporter.lab.workspace import Workspace


class Lab:
    """Apache Kafka, running for the length of a `with` block.

    `properties` are broker settings. `listeners` adds listeners, as name to security protocol, beside
    PLAINTEXT, on which clients are User:ANONYMOUS. `advertised` gives for a listener's name the address
    that each node tells clients to use, such as a proxy's. `format_args` go to `kafka-storage format`.
    Node ids count from 1. Addresses are known before the start, so a client can be pointed at them early.
    """

    def __init__(
        self,
        nodes: int = 1,
        *,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        advertised: Mapping[str, Sequence[str]] | None = None,
        format_args: Sequence[str] = (),
        heap: str = "512m",
    ) -> None:
        self._properties = dict(properties or {})
        self._protocols = dict.fromkeys(("PLAINTEXT", "INTERNAL", "CONTROLLER"), "PLAINTEXT")
        self._protocols.update(listeners or {})
        self.advertised = dict(advertised or {})
        self._format_args = format_args
        self._heap = heap
        self._addresses = [{name: f"{HOST}:{free_port()}" for name in self._protocols} for _ in range(nodes)]
        self.bootstrap = self.address("PLAINTEXT")
        self.nodes: list[Node] = []
        self.cluster_id = ""

    def address(self, listener: str) -> str:
        """Where that listener is bound on every node, as a comma list."""
        return ",".join(addresses[listener] for addresses in self._addresses)

    @property
    def folder(self) -> Path:
        """A temporary folder that goes with the lab."""
        return self._workspace.folder

    def prepare(self) -> None:
        """Find Java and the jars, downloading them if this is the first run. Entering does so too."""
        self._java = Java()

    def __enter__(self) -> Self:
        self.prepare()
        self._workspace = Workspace()
        try:
            self._configure()
            self.replace()
        except BaseException:
            self._workspace.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._workspace.close()

    def replace(self) -> None:
        """Put a new, empty cluster with another id at the same addresses."""
        # Kafka's ids are 16 bytes in URL-safe base64; the first is fixed so that none starts with a dash.
        self.cluster_id = base64.urlsafe_b64encode(b"L" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        for node in self.nodes:
            node.kill()
        for node in self.nodes:
            shutil.rmtree(node.data_folder, ignore_errors=True)
            node.begin_format(self.cluster_id, self._format_args)
        for node in self.nodes:
            node.wait_until_formatted()
        self.start()

    def start(self) -> None:
        """Start every node that is down, and wait until each knows of all the others."""
        for node in self.nodes:
            node.start(wait=False)
        for node in self.nodes:
            node.wait_until_started()
        if len(self.nodes) > 1:
            self._wait_until_acquainted()

    def tool(
        self, java_class: str, *args: object, stdin: str = "", timeout: float = PATIENCE
    ) -> subprocess.CompletedProcess[str]:
        """Run one of Kafka's own tools to its end. Its output is text; its exit code is not checked."""
        pipe = subprocess.PIPE
        with self.spawn(java_class, *args, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess([java_class, *map(str, args)], process.returncode, stdout, stderr)

    def spawn(
        self,
        java_class: str,
        *args: object,
        heap: str = "256m",
        log_level: str = "error",
        class_path: Sequence[Path] = (),
        **options: Any,
    ) -> subprocess.Popen[str]:
        """Start a class from Kafka's jars, with subprocess.Popen's options. It ends with the lab."""
        command = self._java.command(
            java_class, heap=heap, scratch=self.folder, log_level=log_level, class_path=class_path
        )
        return self._workspace.spawn([*command, *map(str, args)], **options)

    def _configure(self) -> None:
        run = functools.partial(self.spawn, heap=self._heap, log_level="warn", cwd=self.folder)
        self.nodes = [Node(number, each, self.folder, run) for number, each in enumerate(self._addresses, 1)]
        for index, node in enumerate(self.nodes):
            advertised = {name: addresses[index] for name, addresses in self.advertised.items()}
            settings = server_properties(node, self.nodes, self._protocols, advertised) | self._properties
            node.properties_file.write_text(javaproperties.dumps({k: str(v) for k, v in settings.items()}))

    def _wait_until_acquainted(self) -> None:
        deadline = time.monotonic() + PATIENCE
        for node in self.nodes:
            while _brokers_known_to(node) < len(self.nodes):
                if time.monotonic() > deadline:
                    raise LabError(f"Kafka node {node.id} did not find the others in {PATIENCE} s")
                time.sleep(0.1)


def _brokers_known_to(node: Node) -> int:
    with admin(node.addresses["INTERNAL"]) as client:
        try:
            return len(client.list_topics(timeout=5).brokers)
        except KafkaException:
            return 0
