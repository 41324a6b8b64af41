"""What all calls of the AdminClient have in common: how they end on the event loop, and how they fail."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from lagexporter.model.reading import MALFORMED, reason_named

# librdkafka aborts the process if a group call times out and the connection comes up later. So it is never
# allowed to time out: the deadlines are ours, and closing the client ends the calls.
NEVER = 3600

Futures = dict[Any, Future[Any]]
"""What an AdminClient call returns: a future for each item. They finish together, the last one last."""


def reason_of(error: BaseException | KafkaError) -> str:
    """A short name for a failure, fit to be a label value."""
    cause = error.args[0] if isinstance(error, KafkaException) else error
    return reason_named(cause.name()) if isinstance(cause, KafkaError) else MALFORMED


def last_of(futures: Futures) -> Future[Any]:
    return next(reversed(futures.values()))


def when_done(futures: Futures, then: Callable[[asyncio.Future[None]], object] = id) -> asyncio.Future[None]:
    """Ends when the call does, however that went. Cancelling it leaves the call alone, and `then` is still told."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[None] = loop.create_future()

    def finish() -> None:
        then(done)
        if not done.cancelled():
            done.set_result(None)

    last_of(futures).add_done_callback(lambda _: loop.call_soon_threadsafe(finish))
    return done
