"""Keeps a cluster's AdminClient between sessions, and closes a replaced one when its last user has left."""

import threading
import time
from collections.abc import Callable

from lagexporter.model.connection import Connection
from lagexporter.reader.admin.handle import Handle


class Keeper:
    def __init__(self, connection: Connection, log: Callable[[str], None]) -> None:
        self.connection = connection
        self._log = log
        self._kept: Handle | None = None
        self._lock = threading.RLock()

    def borrow(self) -> Handle:
        """The kept client, or a new one that is kept from now on."""
        with self._lock:
            self._drop_if_expired()
            if self._kept is None:
                self._kept = Handle(self.connection, self._log)
            self._kept.users += 1
            return self._kept

    def borrow_spare(self, servers: str | None) -> Handle:
        """A new client, which is closed when it is given back unless `keep` is called."""
        handle = Handle(self.connection, self._log, servers)
        handle.users = 1
        return handle

    def give_back(self, handle: Handle) -> None:
        with self._lock:
            handle.users -= 1
            self._close_if_unused(handle)

    def keep(self, handle: Handle | None) -> None:
        with self._lock:
            replaced, self._kept = self._kept, handle
            if replaced:
                self._close_if_unused(replaced)

    def drop(self, handle: Handle) -> None:
        with self._lock:
            if handle is self._kept:
                self.keep(None)

    def tend(self) -> None:
        """Call now and then, since an idle client goes on queueing what it has to tell."""
        with self._lock:
            self._drop_if_expired()
            if self._kept and not self._kept.users:
                self._kept.drain()

    def _drop_if_expired(self) -> None:
        if self._kept and time.monotonic() > self._kept.keep_until:
            self.keep(None)

    def _close_if_unused(self, handle: Handle) -> None:
        if not handle.users and handle is not self._kept:
            # Closing waits for a name look-up that hangs.
            threading.Thread(target=handle.close, daemon=True).start()
