"""What the worker needs to open a client. Plain data: the worker imports nothing of the settings stack."""

import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_WAKE_AFTER = 0.01  # seconds, for librdkafka to take the token that the callback returns


@dataclass(frozen=True, slots=True)
class Connection:
    """librdkafka properties and, for OAUTHBEARER, a token with its expiry in epoch seconds."""

    properties: dict[str, str] = field(repr=False)
    token: tuple[str, float] | None = field(default=None, repr=False)
    extensions: dict[str, str] = field(default_factory=dict, repr=False)

    def client_config(self) -> dict[str, Any]:
        config: dict[str, Any] = dict(self.properties)
        if self.token is not None:
            config["oauth_cb"] = _token_callback((*self.token, "", self.extensions))
        return config


def allow_waking() -> None:
    """Call once, on the main thread of the process that opens clients."""
    if sys.platform != "win32":
        signal.signal(signal.SIGURG, lambda *_: None)


def _token_callback(answer: object) -> Callable[[str], object]:
    """A client's constructor sleeps a whole second before it looks for its token, and we open many clients.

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


@dataclass(frozen=True, slots=True)
class ClientError:
    """Why a connection failed, as librdkafka told `error_cb` or, for a hang-up, only its log."""

    code: str
    text: str


class CredentialsError(Exception):
    """A secret or token could not be had just now. The message names the setting and is safe to log."""
