"""A real Prometheus and promtool. PROMETHEUS_BIN names a folder that holds another version of both."""

import os
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

import yaml

from lagexporter.lab.ports import HOST, free_port
from tests.support.exporter import get
from tests.support.tools import require
from tests.support.waiting import until


def program(name):
    folder = os.environ.get("PROMETHEUS_BIN")
    return str(Path(folder, name)) if folder else require(name)


def promtool(*args, stdin=""):
    """The finished process, with both of its streams in `.stdout`."""
    return subprocess.run(
        [program("promtool"), *map(str, args)],
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def target(exporter, **labels):
    return {"targets": [f"{HOST}:{exporter.port}"], "labels": {"job": "lagexporter", **labels}}


class Prometheus:
    """Scrapes the targets every second, for the length of a `with` block."""

    _flags = ()

    def __init__(self, folder, targets, rules="groups: []", alertmanager=None):
        self._program = program("prometheus")
        self._folder = folder
        self._address = f"{HOST}:{free_port()}"
        (folder / "rules.yml").write_text(rules)
        settings = {
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "lagexporter", "static_configs": targets}],
        }
        if alertmanager:
            settings["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))

    def __enter__(self):
        with (self._folder / "prometheus.log").open("w") as log:
            self._process = subprocess.Popen(
                [
                    self._program,
                    f"--config.file={self._folder / 'prometheus.yml'}",
                    f"--storage.tsdb.path={self._folder / 'data'}",
                    f"--web.listen-address={self._address}",
                    *self._flags,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            until(self._ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def scrape_only(self, targets):
        """As when a pod has gone from service discovery. It takes effect within seconds."""
        file = self._folder / "prometheus.yml"
        settings = yaml.safe_load(file.read_text())
        settings["scrape_configs"][0]["static_configs"] = targets
        file.write_text(yaml.safe_dump(settings))
        self._process.send_signal(signal.SIGHUP)

    def api(self, path, **parameters):
        response = get(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}")
        if response.status != 200:
            raise RuntimeError(f"{response.text}\nfor {parameters}")
        return response.json()["data"]

    def query(self, expr, **parameters):
        """Series, each with `metric` and `value`."""
        return self.api("query", query=expr, **parameters)["result"]

    def query_range(self, expr, seconds):
        """Series, each with `metric` and `values`, up to now."""
        now = time.time()
        return self.api("query_range", query=expr, start=now - seconds, end=now, step=1)["result"]

    def by(self, label, expr):
        return {each["metric"].get(label): float(each["value"][1]) for each in self.query(expr)}

    def _ready(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Prometheus exited:\n{(self._folder / 'prometheus.log').read_text()}")
        try:
            return get(f"http://{self._address}/-/ready").status == 200
        except OSError:
            return False


class OtlpReceiver(Prometheus):
    """Prometheus 3, which scrapes nothing. `endpoint` is what its own guide tells a sender to use."""

    def __init__(self, folder):
        self._program = require("prometheus3")
        self._flags = ["--web.enable-otlp-receiver"]
        self._folder = folder
        self._address = f"{HOST}:{free_port()}"
        self.endpoint = f"http://{self._address}/api/v1/otlp"
        (folder / "prometheus.yml").write_text("{}")
