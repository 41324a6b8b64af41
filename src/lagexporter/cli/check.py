"""Say which of settings, DNS, TCP, TLS, SASL, advertised address or ACL is wrong, and what to change."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from lagexporter.kafka.checkup import Checkup, Line
from lagexporter.kafka.config import Connector
from lagexporter.kafka.questions import Validate
from lagexporter.kafka.reading import RejectedConfigError
from lagexporter.kafka.supervisor import Worker, WorkerError
from lagexporter.settings import ClusterSettings, Settings
from lagexporter.settings.errors import one_line
from lagexporter.web.policy import read_policy

_CANNOT_TELL = 3


def add_arguments(parser: ArgumentParser) -> None:
    """It takes the daemon's settings and nothing else, so that it checks what the daemon would do."""


def run(args: Namespace, settings: Settings) -> int:
    clusters = [settings.cluster(args.cluster)] if args.cluster else settings.each_cluster()
    read_policy(settings)
    failed = False
    with Worker() as worker:
        connectors = [_validated(cluster, worker) for cluster in clusters]
        for cluster, connector in zip(clusters, connectors, strict=True):
            if settings.clusters:
                print(one_line(f"cluster {cluster.kafka.name}"))
            for line in _lines(cluster, connector, worker, settings):
                print(f"{line.outcome:<8} {line.step:<9} {one_line(line.text)}", flush=True)
                failed |= line.outcome == "failed"
    return _CANNOT_TELL if failed else 0


def _validated(cluster: ClusterSettings, worker: Worker) -> Connector:
    connector = Connector(cluster)
    try:
        with worker.session(connector.offline_connection(), cluster.kafka.timeout) as session:
            session.ask(Validate())
    except RejectedConfigError as error:
        raise connector.explain_rejection(str(error)) from None
    return connector


def _lines(
    cluster: ClusterSettings, connector: Connector, worker: Worker, settings: Settings
) -> Iterator[Line]:
    yield Line("ok", "settings", " with ".join(filter(None, (connector.protocol, connector.mechanism))))
    for note in (*settings.notes, *connector.notes):
        yield Line("warning", "settings", note)
    try:
        yield from Checkup(cluster, connector, worker, read_tail=settings.lag.read_tail).lines()
    except WorkerError as error:
        yield Line("failed", "worker", f"the Kafka client's process gave no answer: {error}")
