"""What a worker keeps open to each cluster between sessions, and when it lets go."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from lagexporter.model.connection import Connection
from lagexporter.reader.admin.keeper import Keeper
from lagexporter.reader.admin.pauses import Pauses
from lagexporter.reader.admin.tails import TailReader
from lagexporter.reader.direct.link import DirectLink

_IDLE_LIMIT = 540.0  # As in Kafka's own clients: just short of when a broker would hang up.
_TEND_EVERY = 5.0


class Link:
    """All connections to one cluster under one set of credentials. Each is opened when it is first needed."""

    def __init__(self, connection: Connection, timeout: float, log: Callable[[str], None]) -> None:
        self.connection, self.timeout = connection, timeout
        self.keeper = Keeper(connection, log)
        self.tails = TailReader()
        self.pauses = Pauses()
        self.users = 0
        self.used = time.monotonic()
        self._direct: DirectLink | None = None
        self._lock = threading.Lock()

    @property
    def direct(self) -> DirectLink:
        """Raises DirectLinkError."""
        with self._lock:
            if self._direct is None:
                self._direct = DirectLink(self.connection, self.timeout)
            return self._direct

    @property
    def stale(self) -> bool:
        """A client would go on logging in with a token that has lapsed."""
        token = self.connection.token
        return time.monotonic() - self.used > _IDLE_LIMIT or (token is not None and token[1] < time.time())

    def tend(self) -> None:
        self.keeper.tend()
        self.tails.tend()

    def close(self) -> None:
        self.keeper.keep(None)
        self.tails.close()
        if self._direct:
            self._direct.close()


class Links:
    def __init__(self, log: Callable[[str, str], None]) -> None:
        """`log` takes a cluster's name and a line of librdkafka's."""
        self._log = log
        self._links: dict[str, Link] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._tend, daemon=True).start()

    @contextmanager
    def use(self, connection: Connection, timeout: float) -> Iterator[Link]:
        """A link whose credentials have changed is replaced, and closed when its last user has left."""
        name = connection.cluster
        with self._lock:
            link = former = self._links.get(name)
            if link is None or (link.connection, link.timeout) != (connection, timeout):
                link = self._links[name] = Link(connection, timeout, partial(self._log, name))
                if former:
                    link.pauses = former.pauses
                    self._close_if_unused(former)
            link.users += 1
        try:
            yield link
        finally:
            with self._lock:
                link.users -= 1
                link.used = time.monotonic()
                self._close_if_unused(link)

    def _close_if_unused(self, link: Link) -> None:
        if not link.users and self._links.get(link.connection.cluster) is not link:
            link.close()

    def _tend(self) -> None:
        while True:
            time.sleep(_TEND_EVERY)
            with self._lock:
                for name, link in list(self._links.items()):
                    if link.stale and not link.users:
                        self._links.pop(name).close()
                links = list(self._links.values())
            for link in links:
                link.tend()
