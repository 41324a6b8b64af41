"""Getting hold of the daemon's polling worker, as opposed to the one that waits for probes."""

import contextlib

import psutil

from tests.support.exporter import alive
from tests.support.waiting import until


def stopped_in_mid_poll(daemon):
    """The worker that is connected to Kafka, frozen just after it has read a question."""
    worker = until(lambda: _connected(daemon.children()), every=0.01)
    with contextlib.suppress(psutil.NoSuchProcess):
        read = worker.io_counters().read_chars
        until(lambda: not alive(worker) or worker.io_counters().read_chars > read, every=0.002)
        worker.suspend()
    return worker if alive(worker) else stopped_in_mid_poll(daemon)


def _connected(workers):
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.net_connections("tcp"):
                return worker
    return None
