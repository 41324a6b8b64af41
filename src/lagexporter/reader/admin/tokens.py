"""Handing an OAUTHBEARER token to librdkafka."""

import signal
import sys
import threading
from collections.abc import Callable

_WAKE_AFTER = 0.01  # seconds, for librdkafka to take the token that the callback returns


def allow_waking() -> None:
    """Call once, on the main thread of the process that opens clients."""
    if sys.platform != "win32":
        signal.signal(signal.SIGURG, lambda *_: None)


def token_callback(answer: object) -> Callable[[str], object]:
    """A client's constructor sleeps a whole second before it looks for its token.

    A signal cuts that sleep short. If it comes at the wrong moment, the only loss is that second.
    """
    sleepers = [] if sys.platform == "win32" else [threading.current_thread()]

    def wake(thread: threading.Thread) -> None:
        if thread.ident and thread.is_alive():
            signal.pthread_kill(thread.ident, signal.SIGURG)

    def callback(_: str) -> object:
        if sleepers:
            threading.Timer(_WAKE_AFTER, wake, [sleepers.pop()]).start()
        return answer

    return callback
