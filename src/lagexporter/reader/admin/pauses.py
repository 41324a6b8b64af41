"""When a look-up by time has to wait: for its topic's pause to end, or for its broker's turn.

Both outlast sessions and clients, since a broker goes on working for a connection that was closed.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from lagexporter.model.reading import TimeQuery

_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 600.0
_BROKERS_PATIENCE = 30.0  # Kafka's default for remote.list.offsets.request.timeout.ms


class Flight(NamedTuple):
    queries: Sequence[TimeQuery]
    futures: Sequence[Future[Any]]
    sent: float


class Turn:
    """The right to have one batch in flight on a broker, of look-ups that may be remote."""

    def __init__(self) -> None:
        self.closed_until = 0.0
        """After a batch was lost: until the broker, too, will have given it up."""
        self._held = threading.Lock()
        self._left: Flight | None = None
        self._settling = threading.Lock()

    def take(self, now: float) -> bool:
        return now >= self.closed_until and self._held.acquire(blocking=False)

    def release(self) -> None:
        self._held.release()

    def leave(self, flight: Flight) -> None:
        """For a holder that cannot wait for the answer. The turn stays taken until `settle` frees it."""
        self._left = flight

    def settle(self, now: float, timeout: float) -> Flight | None:
        """Free the turn of a flight that was left, once it has ended or is overdue. Returns it if it went badly."""
        with self._settling:
            if (flight := self._left) is None:
                return None
            ended = all(future.done() for future in flight.futures)
            if not ended and now < flight.sent + timeout:
                return None
            went_well = ended and not any(future.exception() for future in flight.futures)
            if not went_well:
                self.closed_until = flight.sent + _BROKERS_PATIENCE
            self._left = None
            self.release()
            return None if went_well else flight


class Pauses:
    """After a failed look-up a topic is left alone, for twice as long each time."""

    def __init__(self) -> None:
        self._pauses: dict[str, tuple[float, float]] = {}
        self._turns: dict[int, Turn] = {}

    def turn_at(self, broker: int) -> Turn:
        return self._turns.setdefault(broker, Turn())

    def holds(self, topic: str, now: float) -> bool:
        return now < self._pauses.get(topic, (now, 0))[0]

    def failed(self, topic: str, now: float) -> None:
        if not self.holds(topic, now):
            self._forget_quiet_topics(now)
            last = self._pauses.get(topic)
            length = min(2 * last[1], _LONGEST_PAUSE) if last else _FIRST_PAUSE
            self._pauses[topic] = now + length, length

    def _forget_quiet_topics(self, now: float) -> None:
        pauses = list(self._pauses.items())
        self._pauses = {topic: pause for topic, pause in pauses if now < pause[0] + _LONGEST_PAUSE}
