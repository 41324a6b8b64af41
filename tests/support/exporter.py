"""The real daemon and the real commands."""

import contextlib
import functools
import io
import logging
import os
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from email.message import Message
from json import loads
from typing import NamedTuple
from unittest import mock

import psutil
import pytest
import structlog
from prometheus_client.parser import text_string_to_metric_families

from lagexporter.cli import exits
from lagexporter.cli.main import main
from lagexporter.lab.ports import HOST, free_port
from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "lagexporter"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(extra=None):
    """This process's environment without the developer's own lagexporter settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LAGEXPORTER_")}
    return inherited | {name: str(value) for name, value in (extra or {}).items()}


def call(*args, env=None):
    """Run a command such as `describe` to its end in this process, which spares a start of Python.

    The result is like that of `run`. A command that reads Kafka still starts its real worker.
    """
    assert threading.current_thread() is threading.main_thread(), "the streams are shared: use run() here"
    words = [str(each) for each in args]
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace") for _ in range(2))
    with (
        _variables(environment(env)),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        _own_logging(),
    ):
        try:
            code = main(words)
        except SystemExit as ending:  # as after --help
            code = ending.code or 0
    if code == exits.INTERRUPTED:
        raise KeyboardInterrupt  # It was meant for the test run.
    written = (each.detach().getvalue().decode() for each in (stdout, stderr))
    return subprocess.CompletedProcess(words, code, *written)


@contextlib.contextmanager
def _variables(wanted):
    """Only what differs is touched, as other threads read the environment meanwhile."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - wanted.keys():
            patch.delenv(name)
        for name, value in wanted.items() - os.environ.items():
            patch.setenv(name, value)
        yield


@contextlib.contextmanager
def _own_logging():
    """A command sets logging up for its whole process."""
    root, before = logging.getLogger(), structlog.get_config()
    with mock.patch.object(root, "handlers", []), mock.patch.object(root, "level", root.level):
        try:
            yield
        finally:
            structlog.configure(**before)


def run(*args, env=None, timeout=120):
    """Like `call`, in a new process: on a thread, for what only a new process shows, and once for each command."""
    return subprocess.run(
        [*COMMAND, *map(str, args)],
        env=environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


@contextlib.contextmanager
def started_wait(lab, *args, stderr=subprocess.PIPE):
    """The process of a patient `wait`, which ends with the block."""
    command = [*COMMAND, "wait", *map(str, args), "--kafka.server", lab.bootstrap, "--timeout=5m"]
    with subprocess.Popen(
        command, env=environment(), stdout=subprocess.PIPE, stderr=stderr, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def alive(process):
    """Whether a psutil process still runs. A zombie does not: containers often have nobody to reap it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Response(NamedTuple):
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return loads(self.body)


def get(url, headers=None, timeout=120):
    """A response of any status."""
    try:
        response = _direct.open(urllib.request.Request(url, headers=headers or {}), timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Response(response.status, response.headers, response.read())


@functools.lru_cache(maxsize=1000)
def _samples(text):
    """Of one family. Most are the same from scrape to scrape, and parsing is most of what a waiting test costs."""
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


class Scrape(list):
    """The samples (`.name`, `.labels`, `.value`) of one exposition. Parsing refuses a repeated series."""

    def __init__(self, text):
        super().__init__(each for family in re.split(r"\n(?=# HELP )", text) for each in _samples(family))
        self.text = text
        series = {(sample.name, frozenset(sample.labels.items())) for sample in self}
        if len(series) != len(self):
            raise ValueError(f"a series appears twice in:\n{text}")

    def find(self, name=None, /, **labels):
        """The samples with this name, if one is given, and at least these labels."""
        wanted = {key: str(value) for key, value in labels.items()}.items()
        return [each for each in self if name in (None, each.name) and wanted <= each.labels.items()]

    def value(self, name, /, **labels):
        """The value of the one such sample, or None if it is absent."""
        found = self.find(name, **labels)
        if len(found) > 1:
            raise ValueError(f"several samples fit: {found}")
        return found[0].value if found else None

    def by(self, label, name, /, **labels):
        """Values by one label: `by("partition", "kafka_consumergroup_lag", consumergroup="billing")`."""
        found = self.find(name, **labels)
        values = {sample.labels[label]: sample.value for sample in found}
        if len(values) != len(found):
            raise ValueError(f"{label} does not tell these apart: {found}")
        return values

    @property
    def polls(self):
        """How many polls have ended; with several clusters, for the slowest."""
        return min((sample.value for sample in self.find("lagexporter_polls_total")), default=0)


class Exporter:
    """The daemon on a free loopback port, for the length of a `with` block.

    Entering waits until it listens, not until it has polled. It polls every `interval`, unless the
    arguments or `env` say otherwise; pass None to leave that to a settings file or the default.
    """

    def __init__(self, folder, *args, env=None, interval="500ms"):
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self._log = folder / f"exporter-{self.port}.log"
        self._args = [*map(str, args), f"--web.listen-address={HOST}:{self.port}"]
        self._env = environment(({"LAGEXPORTER_POLL__INTERVAL": interval} if interval else {}) | (env or {}))

    def __enter__(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *self._args], env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.pid = self.process.pid
        try:
            until(self._listens, every=0.05)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        print(f"--- log of the exporter at {self.url}\n{self.log()[-6000:]}")  # shown if the test fails

    def stop(self):
        """Send SIGTERM and return the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def log(self):
        return self._log.read_text(errors="replace")

    def children(self):
        """Its worker processes, as psutil's."""
        return [child for child in psutil.Process(self.pid).children(recursive=True) if alive(child)]

    def get(self, path, headers=None, timeout=120):
        """A Response, with `.status`, `.headers`, `.body`, `.text` and `.json()`."""
        self._require_running()
        return get(self.url + path, headers, timeout)

    def scrape(self, path="/metrics"):
        response = self.get(path)
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}: {response.text}")
        return Scrape(response.text)

    def next_poll(self, path="/metrics"):
        """A scrape of a poll that began after this call, and so shows all that was done before it."""
        wanted = self.scrape(path).polls + 2  # the next one to end may be under way already
        return self.scrape_until(lambda scrape: scrape.polls >= wanted, path=path)

    def scrape_until(self, condition, timeout=90, path="/metrics"):
        """The first scrape for which `condition(scrape)` is true."""

        def attempt():
            scrape = self.scrape(path)
            assert condition(scrape), f"not so after {timeout} s. The last scrape:\n{scrape.text[-6000:]}"
            return (scrape,)  # true even if it has no samples

        return until(attempt, timeout)[0]

    def _listens(self):
        self._require_running()
        sockets = psutil.Process(self.pid).net_connections("tcp")
        return any(each.status == psutil.CONN_LISTEN and each.laddr.port == self.port for each in sockets)

    def _require_running(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the exporter exited with {self.process.returncode}:\n{self.log()}")
