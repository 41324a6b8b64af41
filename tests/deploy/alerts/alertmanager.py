"""A real Alertmanager on the file that we ship, with short waits, and with a webhook behind every receiver."""

import contextlib
import json
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from lagexporter.lab.ports import HOST, free_port
from tests.support.exporter import get
from tests.support.tools import ROOT, require
from tests.support.waiting import until

FILE = ROOT / "deploy/alertmanager/alertmanager.yml"


class Alertmanager:
    def __init__(self):
        self.address = f"{HOST}:{free_port()}"
        self.notifications = []
        """The bodies that the webhook has got."""

    def inhibited_and_not(self):
        """The labels of each alert that it holds: first those that are inhibited, then the others."""
        alerts = get(f"http://{self.address}/api/v2/alerts").json()
        return [
            [each["labels"] for each in alerts if bool(each["status"]["inhibitedBy"]) is it]
            for it in (True, False)
        ]

    def post(self, alerts):
        body = json.dumps([{"labels": labels} for labels in alerts]).encode()
        request = urllib.request.Request(
            f"http://{self.address}/api/v2/alerts", body, {"Content-Type": "application/json"}
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).close()


@contextlib.contextmanager
def _webhook(bodies):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, free_port()), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def alertmanager(folder):
    program, running = require("alertmanager"), Alertmanager()
    with _webhook(running.notifications) as url, (folder / "alertmanager.log").open("w") as log:
        settings = yaml.safe_load(FILE.read_text())
        settings["route"] |= {"group_wait": "4s", "group_interval": "2s"}
        for receiver in settings["receivers"]:
            receiver["webhook_configs"] = [{"url": url}]
        (folder / "alertmanager.yml").write_text(yaml.safe_dump(settings))
        flags = [
            f"--config.file={folder / 'alertmanager.yml'}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={running.address}",
            "--cluster.listen-address=",
        ]
        process = subprocess.Popen([program, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def ready():
            if process.poll() is not None:
                raise RuntimeError(f"Alertmanager exited:\n{(folder / 'alertmanager.log').read_text()}")
            with contextlib.suppress(OSError):
                return get(f"http://{running.address}/-/ready").status == 200

        try:
            until(ready)
            yield running
        finally:
            process.kill()
            process.wait()
