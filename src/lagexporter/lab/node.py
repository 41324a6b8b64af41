"""One Kafka server process, its settings, and the faults that can be done to it."""

import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lagexporter.lab.errors import LabError

PATIENCE = 240  # seconds; a start takes a few, but many more on a busy machine


class Node:
    def __init__(
        self, node_id: int, addresses: dict[str, str], folder: Path, run: Callable[..., subprocess.Popen[str]]
    ) -> None:
        self.id = node_id
        self.addresses = addresses
        """Where each listener is bound, by name."""
        self.address = addresses["PLAINTEXT"]
        self.data_folder = folder / f"data-{node_id}"
        self.properties_file = folder / f"server-{node_id}.properties"
        self._log_file = folder / f"server-{node_id}.log"
        self._run = run
        self._process: subprocess.Popen[str] | None = None

    @property
    def pid(self) -> int:
        assert self._process, "the node has not been started"
        return self._process.pid

    @property
    def running(self) -> bool:
        """Whether its process exists, frozen or not."""
        return self._process is not None and self._process.poll() is None

    def log(self) -> str:
        """The warnings and errors since its latest start."""
        return self._log_file.read_text(errors="replace")

    def start(self, *, wait: bool = True) -> None:
        """Start it, unless it runs. Starting ends only when a majority of the nodes run."""
        if not self.running:
            self._launch("kafka.Kafka", str(self.properties_file))
        if wait:
            self.wait_until_started()

    def wait_until_started(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while "Kafka Server started" not in self.log():
            if not self.running:
                raise LabError(f"Kafka node {self.id} did not start: {self._complaint()}")
            if time.monotonic() > deadline:
                raise LabError(f"Kafka node {self.id} did not start in {PATIENCE} s: {self._complaint()}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Shut down in order, handing leadership over first, as in a rolling restart."""
        self._signal(signal.SIGTERM)
        self.thaw()
        try:
            if self._process:
                self._process.wait(60)
        except subprocess.TimeoutExpired:  # without a majority there is nobody to hand over to
            self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.wait()

    def freeze(self) -> None:
        """Stay connected, and answer nothing."""
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def begin_format(self, cluster_id: str, arguments: Sequence[str]) -> None:
        self._launch(
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster_id}",
            f"--config={self.properties_file}",
            *arguments,
        )

    def wait_until_formatted(self) -> None:
        assert self._process
        if self._process.wait():
            raise LabError(f"cannot format Kafka node {self.id}: {self._complaint()}")

    def _launch(self, java_class: str, *arguments: str) -> None:
        with self._log_file.open("w") as log:
            self._process = self._run(java_class, *arguments, stdout=log, stderr=log)

    def _signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def _complaint(self) -> str:
        """The line of the log that best says what went wrong."""
        lines = [line for line in self.log().splitlines() if line.strip() and not line.startswith("\t")]
        causes = [line for line in lines if "Exception" in line]
        return (causes or lines or ["it printed nothing"])[-1]


def server_properties(
    node: Node, nodes: Sequence[Node], protocols: Mapping[str, str], advertised: Mapping[str, str]
) -> dict[str, object]:
    copies = min(len(nodes), 3)
    majority = copies // 2 + 1
    return {
        "node.id": node.id,
        "process.roles": "broker,controller",
        "log.dirs": node.data_folder,
        "controller.quorum.voters": ",".join(f"{each.id}@{each.addresses['CONTROLLER']}" for each in nodes),
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "INTERNAL",
        "listeners": ",".join(f"{name}://{address}" for name, address in node.addresses.items()),
        "advertised.listeners": ",".join(
            f"{name}://{advertised.get(name, address)}" for name, address in node.addresses.items()
        ),
        "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
        "offsets.topic.replication.factor": copies,
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": majority,
        "share.coordinator.state.topic.replication.factor": copies,
        "share.coordinator.state.topic.min.isr": majority,
        # Small and quick, where Kafka's defaults suit a large cluster.
        "offsets.topic.num.partitions": 6,
        "transaction.state.log.num.partitions": 1,
        "share.coordinator.state.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.streams.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "group.consumer.min.heartbeat.interval.ms": 500,
        "group.consumer.heartbeat.interval.ms": 500,
        "group.share.min.heartbeat.interval.ms": 500,
        "group.share.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "log.index.size.max.bytes": 1 << 20,
    }
