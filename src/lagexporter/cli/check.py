"""`lagexporter check`: which of settings, DNS, TCP, TLS, SASL, advertised address or ACL is wrong."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from lagexporter.check.checkup import Checkup, Line
from lagexporter.cli import exits
from lagexporter.cli.policies import review
from lagexporter.model.selection import NameFilter
from lagexporter.service.cluster import Cluster, with_targets
from lagexporter.service.oneshot import Inspector
from lagexporter.settings import Settings
from lagexporter.settings.cluster import Topic
from lagexporter.settings.model import Mirror
from lagexporter.text import printable
from lagexporter.web.policy import read_policy
from lagexporter.worker.supervisor import Worker, WorkerError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="check only the settings, and contact nobody")


def run(args: Namespace, settings: Settings) -> int:
    chosen = [settings.cluster(args.cluster)] if args.cluster else settings.each_cluster()
    clusters = [Cluster(each) for each in chosen]
    web_notes = read_policy(settings).notes
    failed = False
    with Worker() as worker:
        for cluster in clusters:
            cluster.validate(worker, offline=args.offline)
        for note in web_notes:
            _print(Line("warning", "settings", note))
        for cluster in clusters:
            if settings.clusters:
                print(printable(f"cluster {cluster.name}"))
            for line in _lines(cluster, worker, settings, offline=args.offline):
                _print(line)
                failed |= line.outcome == "failed"
    if settings.policies:
        readable = [] if args.offline or failed else [each.name for each in clusters]
        for line in _on_policies(settings, readable):
            _print(line)
            failed |= line.outcome == "failed"
    if any(settings.policy_files.values()):
        return exits.USAGE
    return exits.CANNOT_TELL if failed else exits.DONE


def _on_policies(settings: Settings, readable: list[str | None]) -> Iterator[Line]:
    for file, fault in settings.policy_files.items():
        yield Line("failed" if fault else "ok", "policies", fault or file)
    yield from review(settings, readable, {})[1]


def _print(line: Line) -> None:
    print(f"{line.outcome:<8} {line.step:<9} {printable(line.text)}", flush=True)


def _lines(cluster: Cluster, worker: Worker, settings: Settings, *, offline: bool) -> Iterator[Line]:
    connector = cluster.connector
    yield Line("ok", "settings", " with ".join(filter(None, (connector.protocol, connector.mechanism))))
    for note in connector.notes:
        yield Line("warning", "settings", note)
    if offline:
        return
    try:
        yield from Checkup(cluster.settings, connector, worker, read_tail=settings.lag.read_tail).lines()
        for mirror in settings.mirrors:
            if mirror.source == cluster.name:
                source = with_targets(_with_all_topics(cluster), settings, [mirror.name])
                yield _mirror_line(mirror, Inspector(settings, source, worker), cluster.selection().topics)
    except WorkerError as error:
        yield Line("failed", "worker", f"the worker process gave no answer: {error}")


def _with_all_topics(cluster: Cluster) -> Cluster:
    return cluster.with_settings(cluster.settings.model_copy(update={"topic": Topic()}))


def _mirror_line(mirror: Mirror, client: Inspector, kept: NameFilter) -> Line:
    snapshot, name = client.describe([mirror.name], ages=False), mirror.name
    if not snapshot.complete:
        return Line("failed", "mirror", f"{name}: {snapshot.explanation}")
    if (group := snapshot.groups.get(name)) is None:
        return Line("warning", "mirror", f"{name} is dropped by --group.filter or --group.exclude")
    if denied := sorted(filter(kept.keeps, group.unavailable_topics)):
        return Line("failed", "mirror", f"{name} needs Describe on the topic {denied[0]}")
    if not (copied := sum(row.offsets.lag is not None for row in group.topics)):
        where = f"for the alias {mirror.alias} in {mirror.offsets_topic}"
        return Line("warning", "mirror", f"{name} has no position {where}")
    said = f"{name} has positions on {copied} of its {len(group.topics)} topics"
    if not (mirror.topics and any(NameFilter(mirror.topics).keeps(row.log.name) for row in group.topics)):
        risk = "`topics` matches none, so a wait passes over one that was never copied"
        return Line("warning", "mirror", f"{said}; {risk}")
    if dropped := sorted(topic for topic in group.reading.topic_names() if not kept.keeps(topic)):
        risk = f"a wait passes over {dropped[0]}, which --topic.filter or --topic.exclude drops"
        return Line("warning", "mirror", f"{said}; {risk}")
    return Line("ok", "mirror", said)
