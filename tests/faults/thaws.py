"""The one excuse for a wrong poll: a thawed broker gives old answers until it learns what it has missed."""

import math
from dataclasses import dataclass

GRACE = 5
"""Seconds that a thawed broker gets to learn it. A poll that begins later has no excuse."""


@dataclass
class Thaw:
    keys: set
    """The truth's keys for which the broker was leader or coordinator when it froze."""
    frozen_at: float
    thawed_at: float
    recovered_at: float = math.inf

    def touches(self, since, until):
        """Whether a poll within that span may have had old answers."""
        return self.thawed_at <= until and since <= min(self.thawed_at + GRACE, self.recovered_at)


def old_answers(thaws, truth, until):
    """For each key that a thawed broker held, the facts since it froze."""
    answers = {}
    for thaw in thaws:
        facts = truth.between(thaw.frozen_at, until)
        for key in thaw.keys:
            answers.setdefault(key, []).extend(facts[key])
    return answers
