"""What the worker needs to open a client. Plain data: the worker imports nothing of the settings stack."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Connection:
    """librdkafka properties and, for OAUTHBEARER, a token with its expiry in epoch seconds."""

    properties: dict[str, str] = field(repr=False)
    token: tuple[str, float] | None = field(default=None, repr=False)
    extensions: dict[str, str] = field(default_factory=dict, repr=False)

    def client_config(self) -> dict[str, Any]:
        config: dict[str, Any] = dict(self.properties)
        if self.token is not None:
            answer = (*self.token, "", self.extensions)
            config["oauth_cb"] = lambda _: answer
        return config


@dataclass(frozen=True, slots=True)
class ClientError:
    """What librdkafka told `error_cb`: the only place where it says why a connection failed."""

    code: str
    text: str


class CredentialsError(Exception):
    """A secret or token could not be had just now. The message names the setting and is safe to log."""
