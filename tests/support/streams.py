"""A real Kafka Streams application. It has to be compiled, so a test that uses it needs the mark `tool`."""

import contextlib
import functools
import subprocess
import tempfile
from pathlib import Path

import javaproperties

from lagexporter.lab.download import KAFKA_VERSION, jars
from tests.support.tools import require

STUCK = 86_400
"""As a delay: the stage never gets past its first record."""

_SOURCE = Path(__file__).with_name("StreamsApplication.java")


def repartition_topic(group):
    """The topic between two stages. The application creates it, as wide as its input."""
    return f"{group}-stage-repartition"


@contextlib.contextmanager
def streams_application(lab, group, source, sink, *, protocol="classic", delays=(0,), config=None):
    """One instance, which copies `source` to `sink` until it is killed at the end of the `with` block.

    `protocol` is "classic", or "streams" for KIP-1071. `delays` has the seconds that a record takes in each
    stage: give two for a topology with a repartition topic. `config` adds Streams settings, such as
    `num.stream.threads`; with one thread, the two stages take turns. Entering does not wait for it to join.
    """
    class_path = [streams_jars() / "*", _compiled(require("javac"), lab.folder)]
    folder = Path(tempfile.mkdtemp(dir=lab.folder))
    settings = {
        "bootstrap.servers": lab.bootstrap,
        "application.id": group,
        "group.protocol": protocol,
        "state.dir": folder,
        "commit.interval.ms": 100,
        "max.poll.records": 10,  # it commits only between batches
        **(config or {}),
    }
    file, log = folder / "streams.properties", folder / "log"
    file.write_text(javaproperties.dumps({key: str(value) for key, value in settings.items()}))
    arguments = file, source, sink, *(round(seconds * 1000) for seconds in delays)
    with log.open("w") as output:
        process = lab.spawn(_SOURCE.stem, *arguments, class_path=class_path, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(f"--- log of the Streams application {group}\n{log.read_text()[-3000:]}")  # shown on a failure


def streams_jars():
    return jars(f"kafka-streams-{KAFKA_VERSION}", (f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}",))


@functools.cache
def _compiled(javac, lab_folder):
    classes = lab_folder / "streams-classes"
    # The lab's Java runs the classes, and may be older than the compiler.
    options = "-J-XX:TieredStopAtLevel=1", "--release", "17", "-cp", streams_jars() / "*", "-d", classes
    subprocess.run([javac, *options, _SOURCE], check=True)
    return classes
