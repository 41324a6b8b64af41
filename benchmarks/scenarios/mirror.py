"""What it costs to read a mirror's positions. Its source topics do not exist: no lab holds that many partitions."""

import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.report import Cell, progress
from lagexporter.lab import clients
from lagexporter.service.cluster import Cluster
from lagexporter.service.positions import Found, Positions
from lagexporter.settings.load import settings_from
from lagexporter.worker.supervisor import Worker

_OFFSETS_TOPIC, _ITS_PARTITIONS = "mm2-offsets.east.internal", 25  # Connect's default


def mirror(bench: Bench) -> None:
    """Reads of a mirror's offsets topic: the first, one with nothing new, and one after every position has moved."""
    count, width = bench.options.mirrored_partitions, bench.options.partitions
    places = [(f"mirrored-{number // width}", number % width) for number in range(count)]
    target = bench.lab.bootstrap, bench.options.kafka_timeout
    clients.create_topic(bench.lab.bootstrap, _OFFSETS_TOPIC, _ITS_PARTITIONS)
    producer, rows = clients.producer(bench.lab.bootstrap, {"queue.buffering.max.messages": 0}), []
    # A new process stands in for the daemon's main one. This one's free heap would hide what a read adds.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as main:
        main.submit(_read, *target).result()  # Starting and connecting cost the same for any mirror.
        for label, shift, flushes in ("First", 0, True), ("Nothing new", 0, False), ("All moved", 7, True):
            for number, (topic, partition) in enumerate(places if flushes else ()):
                key = ["MirrorSourceConnector", {"cluster": "east", "partition": partition, "topic": topic}]
                producer.produce(_OFFSETS_TOPIC, json.dumps({"offset": number + shift}), json.dumps(key))
            producer.flush()
            progress(f"reading {count:,} positions: {label.lower()}")
            found, costs = main.submit(_read, *target).result()
            rows.append({"Read": label, **costs})
            read = {
                (name, p): at for name, each in found.copied.items() for p, at in enumerate(each.positions)
            }
            is_right = read == {place: number + shift + 1 for number, place in enumerate(places)}
            bench.check("every position is right", None if is_right else found.cause or "some differ")
    bench.report.table(f"A mirror of {count:,} partitions", rows)


def _read(server: str, timeout: float) -> tuple[Found, dict[str, Cell]]:
    """With what it cost this process and its worker."""
    positions, ours = _positions(server, timeout), usage.family(os.getpid())
    pids, before = [each.pid for each in ours], usage.anonymous(ours)
    with usage.peak_memory(os.getpid(), usage.anonymous) as peak:
        cpu, began = usage.cpu_seconds(pids), time.monotonic()
        found = positions.read()
        wall, cpu = time.monotonic() - began, usage.cpu_seconds(pids) - cpu
    memory = {"Added at the peak, MiB": peak.megabytes - before, "Added, MiB": usage.anonymous(ours) - before}
    return found, {"Wall, s": wall, "Own CPU, s": cpu, **memory}


@cache
def _positions(server: str, timeout: float) -> Positions:
    """Its worker ends with the process."""
    clusters = [{"name": name, "kafka": {"server": server, "timeout": timeout}} for name in ("east", "west")]
    mirrors = [{"name": "east-to-west", "source": "east", "target": "west"}]
    settings = settings_from({"clusters": clusters, "mirrors": mirrors})
    return Positions(settings.mirrors[0], Cluster(settings.cluster("west")), Worker())
