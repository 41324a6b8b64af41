"""What has gone wrong so far in one session. The AdminClient's calls and the direct link's share it."""

import time

from lagexporter.model.reading import DENIED, Problem

LATE = 1.0
"""Seconds of silence after which a broker is suspect, though not yet given up."""


def reason_named(error_name: str) -> str:
    """A Kafka error's name as a reason, fit to be a label value."""
    reason = error_name.strip("_").lower()
    return DENIED if reason.endswith("authorization_failed") else reason


class Trouble:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.began = time.monotonic()
        self.silent: set[int] = set()
        """The brokers that were given up. They are not asked again, so that timeouts do not add up."""
        self._problems: dict[tuple[str, str], Problem] = {}

    def note(self, stage: str, reason: str, example: str, times: int = 1) -> None:
        """Record a failure. A denial is none: it is how the cluster is meant to answer."""
        if reason != DENIED:
            seen = self._problems.get((stage, reason), Problem(stage, reason, 0, example))
            self._problems[stage, reason] = seen._replace(times=seen.times + times)

    def problems(self) -> list[Problem]:
        return list(self._problems.values())
