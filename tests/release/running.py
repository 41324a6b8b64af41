"""The facts that the real daemon and the real commands show on a real broker."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from lagexporter.lab import Lab
from lagexporter.lab.ports import HOST, free_port
from tests.support import kafka
from tests.support.exporter import Exporter, run
from tests.support.waiting import until

RECORDS = 5000
REQUESTS = """
    /metrics /healthz /-/healthy /-/ready / /status /elsewhere /api/elsewhere
    /api/v1/status
    /api/v1/groups
    /api/v1/groups?cluster=down
    /api/v1/groups?cluster=up
    /api/v1/groups?cluster=up&search=GROUP&status=steady&status=ahead&sort=name&limit=1&offset=0
    /api/v1/groups?cluster=up&sort=status /api/v1/groups?cluster=up&sort=lag /api/v1/groups?cluster=up&sort=age
    /api/v1/groups/GROUP?cluster=up&limit=9&offset=0
    /api/v1/groups/absent?cluster=up
    /api/v1/group?cluster=up&name=GROUP
    /probe/offset
    /probe/offset?cluster=up&group=GROUP
    /probe/offset?cluster=up&group=GROUP&topic=TOPIC&partition=0&offset=1&exact=true&timeout=1m
    /probe/offset?cluster=up&group=GROUP&at=TOPIC:0:1&max_lag=99999&max_lag_seconds=1h&hold=1ms&timeout=1m
"""
COMMANDS = (
    "--version",
    "--no-such-flag",
    "serve",
    "check UP",
    "check DOWN",
    "describe GROUP UP --json",
    "describe absent UP",
    "describe GROUP DOWN",
    "wait GROUP UP --offset=1",
    "wait GROUP UP --timeout=0 --json",
    "wait GROUP UP --partition=0",
    "wait GROUP DOWN --timeout=0",
)
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}


class Scene(NamedTuple):
    """A group with one member, far behind on one partition. The daemon also watches a cluster that is down."""

    lab: Lab
    daemon: Exporter
    group: str
    topic: str
    down: str

    def fill_in(self, text):
        places = {
            "GROUP": self.group,
            "TOPIC": self.topic,
            "UP": f"--kafka.server={self.lab.bootstrap} --group.filter={self.group} --kafka.timeout=1m",
            "DOWN": f"--kafka.server={self.down} --kafka.timeout=1s",
        }
        return re.sub(r"\b[A-Z]+\b", lambda found: places[found[0]], text)


@contextlib.contextmanager
def scene(lab, folder):
    group, topic, down = (
        kafka.unique("group"),
        kafka.create_topic(lab, ends=[RECORDS]),
        f"{HOST}:{free_port()}",
    )
    clusters = [
        {"name": "up", "kafka.server": lab.bootstrap, "kafka.timeout": "1m"},
        {"name": "down", "kafka.server": down, "kafka.timeout": "1s"},
    ]
    file = folder / "clusters.yaml"
    file.write_text(json.dumps({"clusters": clusters, "group.filter": group, "topic.filter": topic}))
    arguments = f"--config.file={file}", "--metrics.owners", "--status.window=3s"
    with kafka.Member(lab, group, topic) as member, Exporter(folder, *arguments, interval="200ms") as daemon:
        member.commit(1)
        daemon.scrape_until(lambda now: now.polls and now.find("kafka_consumergroup_retention_left_seconds"))
        yield Scene(lab, daemon, group, topic, down)


def routes(scene):
    for request in REQUESTS.split():
        response = scene.daemon.get(scene.fill_in(request))
        kind = response.headers.get_content_type()
        yield f"routes: {request} answers {response.status} with {kind}"
        if kind == "application/json":
            route = request.partition("?")[0]
            yield from _fields(f"routes: {route} {response.status} has ", response.json())


def commands(scene):
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda command: run(*scene.fill_in(command).split()), COMMANDS)
    for command, result in zip(COMMANDS, results, strict=True):
        yield f"commands: {command} exits with {result.returncode}"
        if "--json" in command:
            yield from _fields(f"commands: {command} has ", json.loads(result.stdout))


def _fields(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _fields(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if item is not None:
                yield f"{path}.{key} as {JSON_TYPES[type(item)]}"
            yield from _fields(f"{path}.{key}", item)


def series(scene):
    scrape = _while_catching_up(scene)
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)$", scrape.text, re.MULTILINE):
        yield f"series: {name} is a {kind}"
    for sample in scrape:
        yield from (f"series: {sample.name} has the label {label}" for label in sample.labels)


def _while_catching_up(scene):
    """A scrape that has every family: one is there only while a group gains ground."""
    group = f"{scene.group}-gaining"
    offsets = iter(range(RECORDS))

    def step():
        kafka.commit(scene.lab, group, scene.topic, next(offsets))
        scrape = scene.daemon.scrape()
        return scrape.find("kafka_consumergroup_status", status="catching_up") and scrape

    return until(step, every=0.05)
