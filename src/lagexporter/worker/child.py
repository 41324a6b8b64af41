"""The child process. It answers questions, a thread per session, and holds nothing but connections.

It exists because librdkafka can crash, as it does when a group's coordinator moves during its OffsetFetch.
"""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from queue import SimpleQueue
from typing import Any, BinaryIO

from lagexporter.model.connection import Connection, DirectLinkError, RejectedConfigError
from lagexporter.model.questions import Question
from lagexporter.reader.admin.calls import AdminCalls
from lagexporter.reader.admin.tokens import allow_waking
from lagexporter.reader.link import Links
from lagexporter.reader.trouble import Trouble
from lagexporter.worker.answers import answer

_ALIVE_EVERY = 0.5
_MOST_ABANDONED_CALLS = 500  # Each leaks some kilobytes inside the client, or more.
_PR_SET_PDEATHSIG = 1
_NO_SESSION = -1

_Questions = SimpleQueue[Question[Any] | None]


class _Server:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies = replies
        self._writing = threading.Lock()
        self._abandoned = 0
        self._links = Links(lambda *said: self._send(_NO_SESSION, "log", said))

    def serve(self, requests: BinaryIO) -> None:
        sessions: dict[int, _Questions] = {}
        while True:
            number, connection, timeout, question = pickle.load(requests)
            if question is None:
                sessions.pop(number).put(None)
                continue
            if number not in sessions:
                sessions[number] = SimpleQueue()
                arguments = (number, connection, timeout, sessions[number])
                threading.Thread(target=self._session, args=arguments, daemon=True).start()
            sessions[number].put(question)

    def _send(self, number: int, kind: str, value: object = None) -> None:
        with self._writing:
            pickle.dump((number, kind, value), self._replies, pickle.HIGHEST_PROTOCOL)
            self._replies.flush()

    def _session(self, number: int, connection: Connection, timeout: float, questions: _Questions) -> None:
        told = time.monotonic()

        def alive() -> None:
            nonlocal told
            if time.monotonic() - told > _ALIVE_EVERY:
                told = time.monotonic()
                self._send(number, "alive")

        with self._links.use(connection, timeout) as link:
            client = AdminCalls(link.keeper, Trouble(timeout), alive)
            while (question := questions.get()) is not None:
                try:
                    self._send(number, "answer", answer(link, client, question))
                except (RejectedConfigError, DirectLinkError) as error:
                    self._send(number, "raise", error)
                except Exception as error:
                    client.drop_client()
                    self._send(number, "failed", f"{type(error).__name__}: {error}")
            self._abandoned += client.close()
        if self._abandoned > _MOST_ABANDONED_CALLS:
            self._send(_NO_SESSION, "worn_out")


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
    gc.freeze()
    gc.set_threshold(50_000)  # A poll makes a few hundred thousand objects, and hardly a cycle.
    try:
        _Server(replies).serve(sys.stdin.buffer)
    except EOFError:
        os._exit(0)
