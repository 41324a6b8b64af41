"""The settings that the rules about lag go by."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Rules:
    tolerance: int
    """This much backlog on a partition counts as none."""
    window: float
    resolution: float
    """Seconds to which ages are narrowed."""
    periodic: bool = False
    """Reads come about a resolution apart, and a bracket between two of them is narrow enough."""
    read_tail: bool = False
