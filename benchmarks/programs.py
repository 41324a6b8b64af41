"""The programs under measurement, each a subprocess on loopback."""

import http.client
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Self

from benchmarks.errors import BenchmarkError
from benchmarks.exposition import Exposition
from lagexporter.lab.ports import HOST, free_port

PATIENCE = 300
_ROOT = Path(__file__).parent.parent


def bare_environment() -> dict[str, str]:
    """Nothing is inherited that could configure a program."""
    return {"PATH": os.environ.get("PATH", "")}


class Program:
    """Runs for the length of a `with` block."""

    name: str
    lag_series = ("kafka_consumergroup_lag", "consumergroup", "topic", "partition")

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self._log = folder / f"program-{self.port}.log"
        self._command: Sequence[object] = ()
        self._environment: Mapping[str, str] = {}

    def __enter__(self) -> Self:
        environment = {**bare_environment(), **self._environment}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [str(part) for part in self._command],
                env=environment,
                cwd=_ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if self._command[0] == sys.executable else log,
                stderr=log,
                bufsize=0,
            )
        self.pid = self._process.pid
        try:
            self._wait_until_started()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.terminate()
            try:
                self._process.wait(30)
            finally:
                self._process.kill()

    def get(self, path: str, encoding: str = "gzip") -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE)) as connection:
            connection.request("GET", path, headers={"Accept-Encoding": encoding})
            response = connection.getresponse()
            return response.status, response.read()

    def scrape(self) -> bytes:
        status, body = self.get("/metrics")
        if status != http.HTTPStatus.OK:
            raise self._failure(f"answered {status}")
        return body

    def refresh(self, scrapers: int = 1) -> bytes:
        """All that it takes for that many scrapers to get new numbers. Returns the gzip of one."""
        with ThreadPoolExecutor(scrapers) as pool:
            return list(pool.map(lambda _: self.scrape(), range(scrapers)))[-1]

    def fault(self, exposition: Exposition) -> str | None:
        """What the program itself says went wrong."""
        return None

    def _step(self, line: bytes = b"poll") -> None:
        """For a program that works once for each line that it is sent, and answers with one."""
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(line + b"\n")
        if not (select.select([self._process.stdout], [], [], PATIENCE)[0] and self._process.stdout.read(1)):
            raise self._failure("did not finish a poll")

    def _wait_until_started(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as link:
                if link.connect_ex((HOST, self.port)) == 0:
                    return
            time.sleep(0.05)
        raise self._failure("did not start")

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def _failure(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"{self.name} {what}: {self.log()[-1500:]}")


class Daemon(Program):
    """lagexporter as users run it, on its own clock."""

    name = "lagexporter"
    _module = "lagexporter"

    def __init__(self, folder: Path, bootstrap: str, *flags: str) -> None:
        super().__init__(folder)
        where = f"--kafka.server={bootstrap}", f"--web.listen-address={HOST}:{self.port}"
        self._command = [sys.executable, "-m", self._module, *where, *flags]

    def start_probe_worker(self) -> None:
        """So that its memory counts. It ends after two idle minutes, unless the daemon is stepped."""
        self.get("/probe/offset?group=none")

    def fault(self, exposition: Exposition) -> str | None:
        errors = [labels for labels, _ in exposition.samples("lagexporter_poll_errors_total")]
        restarts = exposition.total("lagexporter_worker_restarts_total")
        if errors or restarts or not exposition.total("lagexporter_poll_complete"):
            return f"not every poll was whole: errors {errors}, {restarts:.0f} worker restarts"
        return None


class Stepped(Daemon):
    """lagexporter, polling when it is told to."""

    _module = "benchmarks.stepped"

    def poll(self) -> None:
        self._step()

    def save(self, *, and_poll: bool = False) -> None:
        self._step(b"save and poll" if and_poll else b"save")

    def refresh(self, scrapers: int = 1) -> bytes:
        self.poll()
        return super().refresh(scrapers)


class Causeless(Stepped):
    _module = "benchmarks.causeless"


class Bare(Program):
    name = "bare script"

    def __init__(self, folder: Path, bootstrap: str) -> None:
        super().__init__(folder)
        self._output = self._log.with_suffix(".gz")
        self._command = [sys.executable, "-m", "benchmarks.bare", bootstrap, self._output]

    def refresh(self, scrapers: int = 1) -> bytes:
        self._step()
        return self._output.read_bytes()

    def _wait_until_started(self) -> None:
        """It has no port, and its input waits in the pipe."""


class Kminion(Program):
    name = "kminion"
    lag_series = (
        "kminion_kafka_consumer_group_topic_partition_lag",
        "group_id",
        "topic_name",
        "partition_id",
    )

    def __init__(self, folder: Path, bootstrap: str, path: Path) -> None:
        super().__init__(folder)
        self._command = [path]
        self._environment = {
            "KAFKA_BROKERS": bootstrap,
            "EXPORTER_HOST": HOST,
            "EXPORTER_PORT": str(self.port),
            "MINION_LOGDIRS_ENABLED": "false",  # work that the others do not do
        }


class KafkaExporter(Program):
    name = "kafka_exporter"

    def __init__(self, folder: Path, bootstrap: str, path: Path) -> None:
        super().__init__(folder)
        servers = [f"--kafka.server={address}" for address in bootstrap.split(",")]
        self._command = [path, *servers, f"--web.listen-address={HOST}:{self.port}"]
