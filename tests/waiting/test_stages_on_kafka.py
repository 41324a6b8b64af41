"""A wait on a real Kafka Streams application with a repartition topic."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lagexporter.lab import clients
from tests.support.exporter import run
from tests.support.kafka import create_topic, produce, unique
from tests.support.streams import streams_application


@pytest.mark.tool
@pytest.mark.parametrize("names_its_input", [False, True])
def test_a_wait_ends_only_when_the_last_stage_has_written_and_despite_live_traffic(lab, names_its_input):
    group, source, sink = unique("app"), create_topic(lab, ends=[200]), create_topic(lab)
    topics = ["--topic", source] if names_its_input else []
    done = threading.Event()

    def trickle():
        while not done.wait(0.5):
            produce(lab, source)

    threads = {"num.stream.threads": 1}
    with (
        streams_application(lab, group, source, sink, delays=(0.02, 0.05), config=threads),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(trickle)
        try:
            ended = run(
                "wait", group, *topics, "--timeout=200s", "--kafka.server", lab.bootstrap, timeout=240
            )
        finally:
            done.set()
        (written,) = clients.log_ends(lab.bootstrap, sink, 1)

    assert ended.returncode == 0, ended.stderr
    assert written >= 200
