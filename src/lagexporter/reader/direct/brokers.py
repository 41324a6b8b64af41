"""One read's access to the brokers: asking one or any, trying again, and when the link gives way to the AdminClient."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from lagexporter.model.connection import DirectLinkError
from lagexporter.model.reading import TIMED_OUT, TRANSPORT
from lagexporter.reader.admin.metadata import answers_a_new_client
from lagexporter.reader.direct.codec import RETRIABLE
from lagexporter.reader.direct.stream import CallError, Result, first_answer
from lagexporter.reader.direct.wire import Broker, Wire
from lagexporter.reader.session import Session

Item = TypeVar("Item")
Calls = Callable[[Wire], Awaitable[Result]]
Attempt = Callable[[Sequence[Item]], Awaitable[Sequence[Item]]]

PASSING = RETRIABLE | {TRANSPORT}
"""The reasons that are worth another try."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_FEWEST_TRIES = 3


class Brokers:
    def __init__(self, session: Session, members: Sequence[Broker]) -> None:
        self.members = members
        self._session = session
        self._faults: dict[Broker, CallError] = {}

    async def ask(self, broker: Broker, calls: Calls[Result], *, aside: bool = False) -> Result:
        """Raises CallError. Silence `aside` gives no broker up, since it may be waiting for another."""
        session, began = self._session, time.monotonic()
        outcome: Result | CallError = CallError(TIMED_OUT)
        patience = partial(session.patience_with, broker.id)
        if broker.id not in session.silent:
            wire = session.connections.wire(broker, aside=aside)
            # A kept connection may have been closed, or dropped in silence. It gets half of the time, and a fresh
            # one the rest: so a frozen broker costs one timeout.
            is_kept, in_doubt = wire.answered, wire.is_idle and wire.heard < session.began
            outcome = await wire.run(calls, (lambda: patience() / 2) if in_doubt else patience, began)
            reason = outcome.reason if isinstance(outcome, CallError) else None
            proved_dead = (is_kept and reason == TRANSPORT) or (in_doubt and reason == TIMED_OUT)
            if proved_dead and broker.id not in session.silent:
                since = max(began, wire.heard) if reason == TIMED_OUT else time.monotonic()
                outcome = await session.connections.wire(broker, aside=aside).run(calls, patience, since)
        if not isinstance(outcome, CallError):
            return outcome
        if outcome.reason == TIMED_OUT and not aside:
            session.silent.add(broker.id)
        outcome.broker = broker
        raise CallError(TIMED_OUT) if broker.id in session.silent else outcome

    async def ask_any(self, calls: Calls[Result]) -> Result:
        """Raises CallError. Open connections come first, in any order, so that a second try may go elsewhere."""
        shuffled = random.sample(self.members, len(self.members))
        in_order = sorted(shuffled, key=self._session.connections.is_ready, reverse=True)
        return await first_answer(partial(self.ask, broker, calls) for broker in in_order)

    def blame(self, error: CallError) -> None:
        """For a failed call that the AdminClient could make in the link's place."""
        if error.fault:
            self._faults[error.broker] = error

    async def insist(self, attempt: Attempt[Item], items: Sequence[Item]) -> None:
        """Repeat the attempt, within the read's first timeout, for the items that it returns.

        Raises DirectLinkError if the link then fails on a broker both before and after it answers the AdminClient.
        """
        deadline = self._session.began + self._session.timeout
        left, tries, pause = await attempt(items), 1, _FIRST_PAUSE
        while left and (tries < _FEWEST_TRIES or time.monotonic() + pause < deadline):
            await asyncio.sleep(pause)
            self._faults = {at: error for at, error in self._faults.items() if error.reason not in PASSING}
            left, tries, pause = await attempt(left), tries + 1, min(2 * pause, _LONGEST_PAUSE)
        blamed, self._faults = list(self._faults), {}
        answering = await asyncio.gather(*(answers_a_new_client(self._session, *broker) for broker in blamed))
        if any(answering):
            await attempt(items)
            for broker, answers in zip(blamed, answering, strict=True):
                if answers and broker in self._faults:
                    raise DirectLinkError(f"{self._faults[broker].fault}, on broker {broker.id}")
            self._faults = {}
