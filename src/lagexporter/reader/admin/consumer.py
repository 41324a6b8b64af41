"""A librdkafka consumer that only fetches, and that keeps its connections between reads."""

import threading
import time

from confluent_kafka import Consumer

_IDLE_LIMIT = 540.0  # A consumer goes on asking for the metadata of every topic that it has read.

FETCH_ONLY = {
    # It must have a group id, but it is assigned its partitions, joins nothing and commits nothing.
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    # At an open transaction the end-of-partition event then comes early, and proves nothing beyond it.
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "client.rack": "",  # A follower may be behind.
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 100,
    "fetch.min.bytes": 1,
    "topic.metadata.propagation.max.ms": 0,
}


class KeptConsumer:
    """Reads take turns. It is kept while it is in use."""

    def __init__(self) -> None:
        self.consumer: Consumer | None = None
        self.made_for: object = None
        """The brokers, and whatever else calls for a new consumer when it changes."""
        self.turn = threading.Lock()
        self.used = 0.0

    def tend(self) -> None:
        """Call it every few seconds. It never waits."""
        if self.turn.acquire(blocking=False):
            try:
                if time.monotonic() - self.used > _IDLE_LIMIT:
                    self.drop()
                elif self.consumer:
                    self.consumer.poll(0)  # Log lines and throttles queue up until then.
            finally:
                self.turn.release()

    def close(self) -> None:
        with self.turn:
            self.drop()

    def drop(self) -> None:
        if self.consumer:  # Closing waits for a name look-up that hangs.
            threading.Thread(target=self.consumer.close, daemon=True).start()
        self.consumer = self.made_for = None
