"""What it costs to read a mirror's positions. Its source topics do not exist: no lab holds that many partitions."""

import json
import os
import time

import psutil

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.report import Cell, progress
from lagexporter.lab import clients
from lagexporter.service.cluster import Cluster
from lagexporter.service.positions import Positions
from lagexporter.settings.load import settings_from
from lagexporter.worker.supervisor import Worker

_OFFSETS_TOPIC, _ITS_PARTITIONS = "mm2-offsets.east.internal", 25  # Connect's default


def mirror(bench: Bench) -> None:
    """Reads of a mirror's offsets topic: the first, one with nothing new, and one after every position has moved."""
    count, width = bench.options.mirrored_partitions, bench.options.partitions
    places = [(f"mirrored-{number // width}", number % width) for number in range(count)]
    kafka = {"server": bench.lab.bootstrap, "timeout": bench.options.kafka_timeout}
    settings = settings_from(
        {
            "clusters": [{"name": name, "kafka": kafka} for name in ("east", "west")],
            "mirrors": [{"name": "east-to-west", "source": "east", "target": "west"}],
        }
    )
    clients.create_topic(bench.lab.bootstrap, _OFFSETS_TOPIC, _ITS_PARTITIONS)
    producer, rows = clients.producer(bench.lab.bootstrap, {"queue.buffering.max.messages": 0}), []
    with Worker() as worker:
        positions = Positions(settings.mirrors[0], Cluster(settings.cluster("west")), worker)
        positions.read()  # The worker's start and its connections are the same for any number of partitions.
        for label, shift, flushes in ("First", 0, True), ("Nothing new", 0, False), ("All moved", 7, True):
            for number, (topic, partition) in enumerate(places if flushes else ()):
                key = ["MirrorSourceConnector", {"cluster": "east", "partition": partition, "topic": topic}]
                producer.produce(_OFFSETS_TOPIC, json.dumps({"offset": number + shift}), json.dumps(key))
            producer.flush()
            progress(f"reading {count:,} positions: {label.lower()}")
            rows.append({"Read": label, **_measure(bench, positions, places, first=shift + 1)})
    bench.report.table(f"A mirror of {count:,} partitions", rows)


def _measure(
    bench: Bench, positions: Positions, places: list[tuple[str, int]], first: int
) -> dict[str, Cell]:
    """This process stands in for the daemon's main one."""
    ours = [each for each in usage.family(os.getpid()) if each.pid == os.getpid() or _is_worker(each)]
    pids, before = [each.pid for each in ours], usage.anonymous(ours)
    with usage.peak_memory(os.getpid(), lambda _: usage.anonymous(ours)) as peak:
        cpu, began = usage.cpu_seconds(pids), time.monotonic()
        found = positions.read()
        wall, cpu = time.monotonic() - began, usage.cpu_seconds(pids) - cpu
    kept = usage.anonymous(ours) - before
    read = {(topic, p): at for topic, each in found.copied.items() for p, at in enumerate(each.positions)}
    is_right = read == {place: number for number, place in enumerate(places, first)}
    bench.check("every position is right", None if is_right else found.cause or "some differ")
    return {
        "Wall, s": wall,
        "Own CPU, s": cpu,
        "Added at the peak, MiB": peak.megabytes - before,
        "Added, MiB": kept,
    }


def _is_worker(process: psutil.Process) -> bool:
    return "lagexporter.worker" in process.cmdline()
