"""The settings that the rules about lag go by."""

from dataclasses import dataclass
from typing import Literal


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
