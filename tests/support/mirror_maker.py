"""The real MirrorMaker 2, in its dedicated mode, from one lab to another."""

import contextlib

from lagexporter.lab.download import jars
from lagexporter.lab.ports import HOST, free_port
from tests.support.older import Programs

RELEASE = "3.9.1"
_ONE_COPY = (
    "replication.factor",
    "checkpoints.topic.replication.factor",
    "heartbeats.topic.replication.factor",
    "offset-syncs.topic.replication.factor",
    "offset.storage.replication.factor",
    "status.storage.replication.factor",
    "config.storage.replication.factor",
)


def mirror_jars():
    artifacts = [f"org.apache.kafka:connect-{name}:{RELEASE}" for name in ("mirror", "runtime")]
    return jars(f"connect-mirror-{RELEASE}", (*artifacts, "org.slf4j:slf4j-simple:1.7.36"))


@contextlib.contextmanager
def mirror_maker(east, west, topics, settings=None):
    """Copies the `topics`, a Java pattern, to `east.NAME` on `west`. It is killed at the end of the block."""
    properties = {
        "clusters": "east, west",
        "east.bootstrap.servers": east.bootstrap,
        "west.bootstrap.servers": west.bootstrap,
        "east->west.enabled": "true",
        "east->west.topics": topics,
        "west->east.emit.heartbeats.enabled": "false",  # or a second worker starts, for the other way
        "listeners": f"http://{HOST}:{free_port()}",
        # The default scans every class, for many seconds.
        **dict.fromkeys(("plugin.discovery", "west.plugin.discovery"), "service_load"),
        **dict.fromkeys(_ONE_COPY, 1),
        **(settings or {}),
    }
    with contextlib.closing(Programs(mirror_jars())) as programs:
        try:
            yield programs.start(
                "org.apache.kafka.connect.mirror.MirrorMaker", programs.write("mm2", properties)
            )
        finally:
            print(f"--- log of MirrorMaker\n{programs.log()}")  # shown on a failure
