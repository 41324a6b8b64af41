"""The child process. It answers questions on one event loop, and holds nothing but connections.

It exists because librdkafka can crash, as it does when a group's coordinator moves during its OffsetFetch.
"""

import asyncio
import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from lagexporter import lean
from lagexporter.model.connection import Connection, DirectLinkError, RejectedConfigError
from lagexporter.model.questions import Question
from lagexporter.reader.admin.tokens import allow_waking
from lagexporter.reader.connections import Connections
from lagexporter.reader.session import Session
from lagexporter.worker.answers import answer

_ALIVE_EVERY = 0.5
_MOST_ABANDONED_CALLS = 500  # Each leaks some kilobytes inside the client, or more.
# For name look-ups and librdkafka's blocking calls. One cluster's hanging DNS must not take them all.
_MOST_THREADS = 512  # Each is started only when all others are busy.
_PR_SET_PDEATHSIG = 1
_NO_SESSION = -1


class _Server:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies = replies
        self._writing = threading.Lock()
        self._abandoned = 0
        self._clusters: dict[str, Connections] = {}
        self._sessions: dict[int, Session] = {}

    async def serve(self, requests: BinaryIO) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        loop.set_exception_handler(
            lambda _, told: self._tell_of(told.get("exception") or Exception(told["message"]))
        )
        await asyncio.to_thread(self._listen, requests, loop)

    def _listen(self, requests: BinaryIO, loop: asyncio.AbstractEventLoop) -> None:
        try:
            while True:
                loop.call_soon_threadsafe(self._take, *pickle.load(requests))
        except EOFError:
            os._exit(0)
        except Exception as error:
            self._tell_of(error)
        finally:
            os._exit(1)

    def _take(
        self, number: int, connection: Connection, timeout: float, question: Question[Any] | None
    ) -> None:
        """A session's next question comes only after its last answer. None ends it."""
        if question is not None:
            if number not in self._sessions:
                self._sessions[number] = Session(self._connections_for(connection, timeout))
            self._sessions[number].start(self._answer(number, self._sessions[number], question))
        elif session := self._sessions.pop(number, None):
            self._abandoned += session.close()
            if self._abandoned > _MOST_ABANDONED_CALLS:
                self._send(_NO_SESSION, "worn_out")

    def _connections_for(self, connection: Connection, timeout: float) -> Connections:
        name = connection.cluster
        kept = self._clusters.get(name) or Connections(
            connection, timeout, lambda line: self._send(_NO_SESSION, "log", (name, line))
        )
        self._clusters[name] = kept.serving(connection, timeout)
        return self._clusters[name]

    async def _answer(self, number: int, session: Session, question: Question[Any]) -> None:
        pulse = session.start(self._pulse(number, session.connections))
        try:
            self._send(number, "answer", await answer(session, question))
        except (RejectedConfigError, DirectLinkError) as error:
            self._send(number, "raise", error)
        except Exception as error:
            session.drop_client()
            self._tell_of(error)
            self._send(number, "failed", f"{type(error).__name__}: {error}")
        finally:
            pulse.cancel()
            lean.release_heap()

    async def _pulse(self, number: int, connections: Connections) -> None:
        """Every wait has an end, except that for a new client. If that one hangs, the supervisor must step in."""
        while True:
            await asyncio.sleep(_ALIVE_EVERY)
            if not connections.clients_in_making:
                self._send(number, "alive")

    def _tell_of(self, bug: BaseException) -> None:
        place = "".join([type(bug).__name__, *traceback.format_tb(bug.__traceback__)[-1:]])
        self._send(_NO_SESSION, "bug", (place, "".join(traceback.format_exception(bug))))

    def _send(self, number: int, kind: str, value: object = None) -> None:
        """Safe on any thread."""
        message = pickle.dumps((number, kind, value), pickle.HIGHEST_PROTOCOL)
        with self._writing:
            self._replies.write(message)
            self._replies.flush()


def main() -> None:
    if sys.platform == "linux":
        import resource

        # A closed pipe ends us too, but not while we are frozen.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # Crashes are routine, and a core file would hold the credentials.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore", DeprecationWarning)
    allow_waking()
    lean.limit_heaps()
    gc.freeze()
    gc.set_threshold(50_000)  # A poll makes a few hundred thousand objects, and hardly a cycle.
    asyncio.run(_Server(replies).serve(sys.stdin.buffer))
