"""What `describe` and `explain` learn about some groups, from Kafka or from a daemon."""

import sys
from dataclasses import dataclass, field

from lagexporter.cli import exits
from lagexporter.text import printable
from lagexporter.views.documents import Document


@dataclass(slots=True)
class Report:
    poll: Document
    groups: list[Document] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Lines for standard error."""
    unanswered: bool = False
    """Some group that was asked for may exist, but is not here."""

    def exit_code(self, *, named: bool) -> int:
        denied = named and any(
            group["error"] or group["partly_hidden"] or group["unknown_partitions"] for group in self.groups
        )
        if denied or self.unanswered or not self.poll["complete"]:
            return exits.CANNOT_TELL
        return exits.NOT_REACHED if self.missing else exits.DONE

    def print_remarks(self) -> None:
        for line in self.remarks:
            print(printable(line), file=sys.stderr)


def did_you_mean(nearest: str | None) -> str:
    return f" Did you mean '{nearest}'?" if nearest else ""
