"""What is known to be in Kafka at each moment, recorded by those who put it there."""

import bisect
import threading
import time
from collections import defaultdict
from typing import NamedTuple


class Fact(NamedTuple):
    """An offset is between `low` and `high`. Unless it is `certain`, it may also not exist."""

    low: int
    high: int
    certain: bool = True


class Truth:
    """Keys are (group, topic, partition) for a commit, and (None, topic, partition) for a log end.

    A share group has a start offset for a commit. Kafka stores it late, so its `low` is 0, and its `high` is
    the number of records that the group has acknowledged.
    """

    def __init__(self, clock=time.monotonic):
        self._clock = clock
        self._history = defaultdict(lambda: [(float("-inf"), None)])
        self._lock = threading.RLock()
        self.duplicates = 0

    def record(self, key, fact):
        """From now on; None if it does not exist."""
        with self._lock:
            self._history[key].append((self._clock(), fact))

    def now(self):
        with self._lock:
            return {key: history[-1][1] for key, history in self._history.items() if history[-1][1]}

    def may_reach(self, key, offset):
        """Call before a write."""
        with self._lock:
            fact = self._history[key][-1][1] or Fact(0 if key[0] is None else offset, offset, certain=False)
            self.record(key, fact._replace(high=max(fact.high, offset)))

    def has_reached(self, key, offset):
        """Call when Kafka has acknowledged it."""
        with self._lock:
            fact = self._history[key][-1][1]
            self.record(key, Fact(max(fact.low, offset), fact.high))

    def was_higher(self, key, by, since):
        """Call on learning that a write made at `since` was stored more than once."""
        with self._lock:
            self._history[key] = [
                (at, fact._replace(high=fact.high + by) if fact and at >= since else fact)
                for at, fact in self._history[key]
            ]
            self.duplicates += by

    def may_vanish(self, chosen):
        keys = [key for key in self.now() if chosen(*key)]
        for key in keys:
            self.record(key, self.now()[key]._replace(certain=False))
        return keys

    def has_vanished(self, keys):
        for key in keys:
            self.record(key, None)

    def between(self, since, until):
        """For each key, every fact that held at some moment of that span."""

        def held(history):
            first, last = (bisect.bisect(history, at, key=lambda each: each[0]) for at in (since, until))
            return [fact for _, fact in history[first - 1 : last]]

        with self._lock:
            return {key: held(history) for key, history in self._history.items()}
