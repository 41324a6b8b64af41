"""Getting hold of the daemon's polling worker, as opposed to the one that waits for probes."""

import contextlib

import psutil

from tests.support.exporter import alive
from tests.support.waiting import until


def stopped_in_mid_poll(daemon):
    """The worker, frozen while it has a connection to Kafka, which it has only during a poll."""

    def attempt():
        for worker in daemon.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if worker.net_connections("tcp") and _stopped_while_connected(worker):
                    return worker
        return None

    return until(attempt, every=0.002)


def _stopped_while_connected(worker):
    worker.suspend()
    until(lambda: not alive(worker) or worker.status() == psutil.STATUS_STOPPED, every=0.001)
    if worker.net_connections("tcp"):
        return True
    worker.resume()
    return False
