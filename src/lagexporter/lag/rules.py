"""The settings that the rules go by: a whole cluster's or, with policies applied, one group's on a topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lagexporter.model.policies import Entry

_RAREST_COMMITS = 60.0  # Seconds. Of the common clients, Kafka Connect commits least often.


@dataclass(frozen=True, slots=True)
class Rules:
    tolerance: int
    """This much backlog on a partition counts as none."""
    window: float
    resolution: float
    """Seconds to which ages are narrowed."""
    periodic: bool = False
    """Reads come about a resolution apart, and a bracket between two of them is narrow enough."""
    tails: Literal["never", "permitted", "always"] = "never"
    """Where a fetch may look past a commit."""
    tolerates_records: bool = True
    """If not, the tolerance is for markers alone, and does not cover a record that a fetch has found."""
    for_waits: bool = False
    """No policy may then raise the tolerance."""
    policies: Sequence[Entry] = ()

    # Only a policy sets these.
    objective: float | None = None
    alerts: Literal["all", "late", "none"] = "all"
    detail: Literal["partition", "topic"] | None = None

    @property
    def soonest(self) -> float:
        """After how long a commit may count as stuck. A group can be late long before a window has passed."""
        return min(self.window, max(self.objective, _RAREST_COMMITS)) if self.objective else self.window
