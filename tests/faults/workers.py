"""Getting hold of the daemon's polling worker, as opposed to the one that waits for probes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.faults import health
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


def kill_as_coordinator_moves(daemons, lab, group):
    """Stop the group's coordinator. The first to ask the next one is a worker that never knew the last."""
    leaving = lab.nodes[health.coordinator(health.in_sync(lab), group) - 1]
    staying = next(node for node in lab.nodes if node is not leaving)

    def has_moved():
        return health.coordinator(health.placement(health.metadata(staying)), group) not in (leaving.id, -1)

    workers = [stopped_in_mid_poll(daemon) for daemon in daemons]
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(leaving.stop)
        until(has_moved, every=0.01)
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):  # The daemon may have given it up by now.
                worker.kill()
        stopping.result()


@contextlib.contextmanager
def suspended(daemon):
    process = psutil.Process(daemon.pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def connections(daemon):
    """Those of all its workers, as pairs of addresses."""
    found = set()
    for worker in daemon.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {(each.laddr, each.raddr) for each in worker.net_connections("tcp")}
    return found


def _connected(workers):
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.net_connections("tcp"):
                return worker
    return None
