"""What the worker needs to open a client, and what can go wrong with that."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Connection:
    """librdkafka properties and, for OAUTHBEARER, a token with its expiry in epoch seconds."""

    properties: dict[str, str] = field(repr=False)
    token: tuple[str, float] | None = field(default=None, repr=False)
    extensions: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class ClientError:
    """Why a connection failed, as librdkafka told `error_cb` or, for a hang-up, only its log."""

    code: str
    text: str


class CredentialsError(Exception):
    """A secret or token could not be had just now. The message names the setting and is safe to log."""


class RejectedConfigError(Exception):
    """librdkafka refused to make a client of these properties."""
