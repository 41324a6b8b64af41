"""What the worker needs to open a client, and what can go wrong with that."""

from dataclasses import dataclass, field

CIPHER_SUITES = "ssl.cipher.suites"
# librdkafka has no setting for the TLS version. This list is for TLS 1.2, and its one suite needs a pre-shared key.
# The client has none, so OpenSSL neither offers nor accepts that suite, and only TLS 1.3 can succeed.
ONLY_TLS_13 = "PSK-AES256-GCM-SHA384"


@dataclass(frozen=True, slots=True)
class Connection:
    """librdkafka properties and, for OAUTHBEARER, a token with its expiry in epoch seconds."""

    properties: dict[str, str] = field(repr=False)
    token: tuple[str, float] | None = field(default=None, repr=False)
    extensions: dict[str, str] = field(default_factory=dict, repr=False)
    cluster: str = ""
    """The cluster's name. A worker keeps one link for each, and replaces it when any field here changes."""
    direct: bool = False
    """Group calls go over the direct link, not through the AdminClient."""
    file_versions: tuple[object, ...] = ()
    """Of the files that the properties name, so that replacing one counts as a change."""
    environment: dict[str, str] = field(default_factory=dict)
    """Variables for the Kerberos library. Such a cluster has its workers to itself."""


@dataclass(frozen=True, slots=True)
class ClientError:
    """Why a connection failed, as librdkafka told `error_cb` or, for a hang-up, only its log."""

    code: str
    text: str


class CredentialsError(Exception):
    """A secret or token could not be had just now. The message names the setting and is safe to log."""


class RejectedConfigError(Exception):
    """librdkafka refused to make a client of these properties."""


class DirectLinkError(Exception):
    """The direct link cannot log in where the AdminClient can. The message says why, and is safe to log."""


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(address: str) -> tuple[str, int]:
    """The reverse of `join_address`."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def is_off(value: str) -> bool:
    """Whether librdkafka reads a switch's value as false."""
    return value.strip().lower() in ("false", "f", "0")
