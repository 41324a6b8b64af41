"""Reports that a command reads from Kafka itself."""

from collections.abc import Sequence

from lagexporter import logs
from lagexporter.cli.report import Report, did_you_mean
from lagexporter.lag.snapshot import Snapshot
from lagexporter.service.oneshot import Inspector
from lagexporter.views.documents import group_document, poll_document
from lagexporter.views.sentences import failure_text


class FromKafka:
    def __init__(self, client: Inspector) -> None:
        self._client = client
        self._fallback_told: str | None = None
        logs.say(client.cluster.connector.notes)

    def report(self, names: Sequence[str], *, ages: bool = True) -> Report:
        """On the named groups, or all."""
        return self.report_of(self._client.describe(names, ages=ages), names)

    def report_of(self, snapshot: Snapshot, names: Sequence[str]) -> Report:
        self._tell_fallback()
        missing = [name for name in dict.fromkeys(names) if snapshot.up and name not in snapshot.groups]
        remarks = [
            f"Consumer group '{name}' does not exist.{did_you_mean(self._client.nearest_group(name))}"
            for name in missing
        ]
        remarks += [f"Ages or statuses may be less exact: {failure_text(each)}" for each in snapshot.setbacks]
        if not snapshot.complete:
            remarks.append(
                f"{'Not all could be read' if snapshot.up else 'Cannot read Kafka'}: {snapshot.explanation}"
            )
        elif not names and not snapshot.groups:
            filtered = snapshot.reading.filtered_groups
            remarks.append(
                f"--group.filter and --group.exclude leave no consumer group, of {filtered} visible."
                if filtered
                else "No consumer groups are visible."
            )
        groups = [group_document(group) for group in snapshot.groups.values()]
        return Report(poll_document(self._client.cluster.name, snapshot), groups, missing, remarks)

    def _tell_fallback(self) -> None:
        """Only a read shows that the direct link cannot log in. A watch is told once."""
        note = self._client.cluster.connector.paths.fallback_note()
        if note and note != self._fallback_told:
            logs.say([note])
        self._fallback_told = note
