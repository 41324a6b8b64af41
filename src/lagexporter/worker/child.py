"""The child process. It answers questions, a thread per session, and holds nothing worth keeping.

It exists because librdkafka segfaults when a group's coordinator moves during an OffsetFetch.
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

from lagexporter.model.connection import Connection, RejectedConfigError
from lagexporter.model.questions import Question, Read
from lagexporter.reader.admin.client import AdminCalls
from lagexporter.reader.admin.tokens import allow_waking
from lagexporter.worker.answers import answer

_ALIVE_EVERY = 0.5
_MOST_ABANDONED_CALLS = 500  # Each leaks about 4 kB inside the client.
_PR_SET_PDEATHSIG = 1


class _Server:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies = replies
        self._writing = threading.Lock()
        self._abandoned = 0

    def serve(self, requests: BinaryIO) -> None:
        sessions: dict[int, SimpleQueue[Question[Any] | None]] = {}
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

    def _session(
        self,
        number: int,
        connection: Connection,
        timeout: float,
        questions: SimpleQueue[Question[Any] | None],
    ) -> None:
        told = time.monotonic()

        def alive() -> None:
            nonlocal told
            if time.monotonic() - told > _ALIVE_EVERY:
                told = time.monotonic()
                self._send(number, "alive")

        client = AdminCalls(connection, timeout, alive, lambda line: self._send(number, "log", line))
        collecting = True
        while (question := questions.get()) is not None:
            if isinstance(question, Read) and question.list_groups:
                # A full poll makes a few hundred thousand objects, and looking for cycles among them is wasted.
                collecting = False
                gc.disable()
            try:
                self._send(number, "answer", answer(client, question))
            except RejectedConfigError as error:
                self._send(number, "rejected", str(error))
            except Exception as error:
                self._send(number, "failed", f"{type(error).__name__}: {error}")
        client.close()
        if not collecting:
            gc.enable()
            gc.collect()
        self._abandoned += client.in_flight
        if self._abandoned > _MOST_ABANDONED_CALLS:
            self._send(number, "worn_out")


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
    try:
        _Server(replies).serve(sys.stdin.buffer)
    except EOFError:
        os._exit(0)


if __name__ == "__main__":
    main()
