"""OAUTHBEARER tokens. They are kept in the main process, so that one serves every worker and connection."""

import base64
import json
import math
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from lagexporter.model.connection import CredentialsError
from lagexporter.settings.files import read_secret
from lagexporter.text import printable

Token = tuple[str, float]  # with its expiry in epoch seconds

_RENEW_AT = 0.75  # of the lifetime
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_LEAST_LIFE_SECONDS = 1.0
_HOUR = 3600


class BusyEndpointError(CredentialsError):
    """The token endpoint failed, and said for how many seconds to stay away."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TokenSource(Protocol):
    """Compared by value: a changed secret or token file is a new source, and gets a new token."""

    def fetch(self, now: float) -> Token: ...


class TokenCache:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._source: TokenSource | None = None
        self._token: Token = ("", 0)
        self._failure = ""
        self._fetch_at = 0.0
        self._pause = _FIRST_PAUSE

    def token(self, source: TokenSource) -> Token:
        """While renewal fails, the old token serves for as long as it is valid."""
        with self._lock:
            now = self._clock()
            if source != self._source:
                self._source, self._token, self._fetch_at = source, ("", 0), 0
                self._pause = _FIRST_PAUSE
            if now >= self._fetch_at:
                try:
                    self._token, self._failure = source.fetch(now), ""
                    self._fetch_at = now + (self._token[1] - now) * _RENEW_AT
                    self._pause = _FIRST_PAUSE
                except CredentialsError as error:
                    self._back_off(error)
            if self._failure and self._token[1] < self._clock() + _LEAST_LIFE_SECONDS:
                raise CredentialsError(printable(self._failure))
            return self._token

    def _back_off(self, error: CredentialsError) -> None:
        asked_for = error.retry_after if isinstance(error, BusyEndpointError) else 0
        self._failure, self._fetch_at = str(error), self._clock() + max(self._pause, asked_for)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)


def checked(value: str, expiry: float, now: float, source: str) -> Token:
    """A JWT's own expiry counts too. librdkafka would stall for 10 s on a token that it does not like."""
    if not re.fullmatch(r"[A-Za-z0-9._~+/-]+=*", value):
        raise CredentialsError(f"{source} gave something that is not a bearer token")
    expiry = min(expiry, _jwt_expiry(value))
    if expiry <= now:
        raise CredentialsError(f"{source} gave a token that has expired; is this machine's clock right?")
    return value, expiry


def _jwt_expiry(value: str) -> float:
    try:
        expiry = float(json.loads(base64.urlsafe_b64decode(value.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return math.inf  # an opaque token
    return expiry if math.isfinite(expiry) else math.inf


@dataclass(frozen=True, repr=False)
class TokenFile:
    source: str
    content: str

    @classmethod
    def read(cls, path: Path, setting: str) -> "TokenFile":
        return cls(f"{setting}: {path}", read_secret(path, setting).strip())

    def fetch(self, now: float) -> Token:
        return checked(self.content, now + _HOUR, now, self.source)
