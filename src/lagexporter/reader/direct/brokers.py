"""One read's access to the brokers: asking one of them, or whichever answers first."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from lagexporter.model.reading import TIMED_OUT, TRANSPORT
from lagexporter.reader.direct.codec import Api, Schema
from lagexporter.reader.direct.link import Broker, DirectLink
from lagexporter.reader.direct.wire import CallError, Wire
from lagexporter.reader.trouble import LATE, Trouble

Result = TypeVar("Result")
Exchange = Callable[[Wire], Awaitable[Result]]

UNSUPPORTED = "unsupported_version"


def required(wire: Wire, api: Api) -> Schema:
    if (schema := wire.schema(api)) is None:
        raise CallError(UNSUPPORTED)
    return schema


class Brokers:
    def __init__(self, link: DirectLink, members: Sequence[Broker], trouble: Trouble) -> None:
        self.members = members
        self.refusal: str | None = None
        """Why a broker that accepted a connection never answered on it."""
        self._link, self._trouble = link, trouble

    async def ask(self, broker: Broker, exchange: Exchange[Result], *, aside: bool = False) -> Result:
        """Raises CallError."""
        if broker.id in self._trouble.silent:
            raise CallError(TIMED_OUT)
        wire = self._link.wire(broker, aside=aside)
        kept = wire.answered
        try:
            result = await exchange(await wire.opened())
        except CallError as error:
            if error.reason == TRANSPORT and kept:  # Its login has expired, or it was closed as idle.
                return await self.ask(broker, exchange, aside=aside)
            if error.reason == TIMED_OUT and not aside:
                self._trouble.silent.add(broker.id)
            self.refusal = error.refusal or self.refusal
            raise
        self._link.proven = True
        return result

    async def ask_any(self, exchange: Exchange[Result]) -> Result:
        """The next broker is tried when one fails or is late. Raises CallError if all fail."""
        untried = sorted(self.members, key=self._link.last_heard)
        tries: set[asyncio.Task[Result | CallError]] = set()
        failure = CallError(TRANSPORT)
        while untried or tries:
            if untried:
                tries.add(asyncio.create_task(outcome_of(self.ask(untried.pop(), exchange))))
            done, tries = await asyncio.wait(tries, timeout=LATE, return_when=asyncio.FIRST_COMPLETED)
            for outcome in (task.result() for task in done):
                if not isinstance(outcome, CallError):
                    return outcome
                failure = outcome
        raise failure


async def outcome_of(call: Awaitable[Result]) -> Result | CallError:
    try:
        return await call
    except CallError as error:
        return error
