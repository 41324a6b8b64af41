"""Reports that a command gets from a daemon's last poll, with `--exporter`."""

from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

from lagexporter.cli.report import Report, did_you_mean
from lagexporter.model.selection import Shard
from lagexporter.service.exporter_client import POLL_FIELDS, Answer, ExporterClient, NoAnswerError
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.cluster import Tls
from lagexporter.settings.flags import flag_layer
from lagexporter.text import nearest
from lagexporter.views.documents import Document, poll_document
from lagexporter.waiting.targets import check_group_id

_TLS_FLAGS = ("ca_file", "cert_file", "key_file", "insecure_skip_tls_verify")
_STILL_APPLY = {"log.level", "log.format", "verbosity", *(f"tls.{name}" for name in _TLS_FLAGS)}
_ONLY_IN_ROUTES = {*POLL_FIELDS, "topic_names", "trend", "unavailable_topics", "partition_count"}
_REQUESTS_AT_ONCE = 4


class FromExporter:
    def __init__(self, args: Namespace, settings: Settings) -> None:
        """Raises SettingsError."""
        flags = flag_layer(args)
        if idle := [given.origin for path, given in flags.items() if path not in _STILL_APPLY]:
            raise SettingsError(
                f"{idle[0]} has no effect with --exporter, as the daemon's own settings apply"
            )
        # From flags alone: the variables and the settings file hold the certificates for Kafka.
        tls = {name: getattr(settings.tls, name) for name in _TLS_FLAGS if f"tls.{name}" in flags}
        self.client = ExporterClient(args.exporter, Tls().model_copy(update=tls))
        self._cluster = args.cluster

    def report(self, names: Sequence[str]) -> Report:
        """On the named groups, or all."""
        for name in names:
            check_group_id(name)
        try:
            return self._named(list(dict.fromkeys(names))) if names else self._all()
        except NoAnswerError as error:
            poll = poll_document(self._cluster, None) | {"problem": str(error), "shard": None}
            return Report(poll, remarks=[f"Cannot ask the exporter: {error}"])

    def _named(self, names: Sequence[str]) -> Report:
        answers = self._ask_about(names)
        report = _report(list(answers.values()))
        for name, (status, document) in answers.items():
            if status != HTTPStatus.NOT_FOUND:
                continue
            if _is_elsewhere(name, document):
                report.remarks.append(f"Ask another replica about '{name}': {document['error']}.")
            else:
                report.missing.append(name)
                report.remarks.append(
                    f"The exporter has no group '{name}': {document['error']}.{did_you_mean(self._nearest(name))}"
                )
        report.unanswered = len(report.groups) + len(report.missing) < len(names)
        return report

    def _all(self) -> Report:
        """The list has no partitions, so each group takes a request. One that has gone since is left out."""
        listing = self._list()
        answers = self._ask_about([group["group"] for group in listing.document.get("groups", ())])
        report = _report([listing, *answers.values()])
        if any(_is_elsewhere(name, answer.document) for name, answer in answers.items()):
            report.unanswered = True
            report.remarks.append(
                "Several shards answer at this URL, so groups are missing. Ask each replica."
            )
        elif (shard := listing.document["shard"])["count"] > 1:
            report.remarks.append(
                f"This replica is shard {shard['index']} of {shard['count']}, and has only its own groups."
            )
        elif report.poll["complete"] and not report.groups:
            report.remarks.append("The exporter has no consumer groups.")
        return report

    def _list(self) -> Answer:
        return self.client.get("groups", {"cluster": self._cluster, "sort": "name"})

    def _ask_about(self, names: Sequence[str]) -> dict[str, Answer]:
        def ask(name: str) -> Answer:
            return self.client.get("group", {"cluster": self._cluster, "name": name})

        if len(names) == 1:  # On this thread, Ctrl-C need not wait for the answer.
            return {names[0]: ask(names[0])}
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return dict(zip(names, pool.map(ask, names), strict=True))

    def _nearest(self, name: str) -> str | None:
        with suppress(NoAnswerError):
            return nearest(name, (each["group"] for each in self._list().document.get("groups", ())))
        return None


def _report(answers: Sequence[Answer]) -> Report:
    """The answers may come from several polls. The worst of those speaks for all."""
    documents = [answer.document for answer in answers]
    worst = min(documents, key=lambda document: (document["up"], document["complete"]))
    report = Report({field: worst[field] for field in POLL_FIELDS})
    report.groups = [
        {field: value for field, value in each.items() if field not in _ONLY_IN_ROUTES}
        for each in documents
        if "partitions" in each
    ]
    if not worst["complete"]:
        said = "The exporter could not read all" if worst["up"] else "The exporter cannot tell"
        report.remarks.append(f"{said}: {worst['problem']}")
    return report


def _is_elsewhere(name: str, document: Document) -> bool:
    return not Shard(document["shard"]["index"], document["shard"]["count"]).owns(name)
