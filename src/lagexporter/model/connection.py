"""What the worker needs to open a client, and what can go wrong with that."""

import re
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
    """The cluster's name. A worker keeps connections to each, and replaces them when any field here changes."""
    direct: bool = False
    """Group calls go over the direct link, not through the AdminClient."""
    file_versions: tuple[object, ...] = ()
    """Of the files that the properties name, so that replacing one counts as a change."""
    environment: dict[str, str] = field(default_factory=dict)
    """Variables for the Kerberos library. Such a cluster has its workers to itself."""
    fell_back: bool = False
    """The direct link has failed, and the AdminClient stands in for a while."""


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
    """The direct link fails on a broker that answers the AdminClient. The message says why, and is safe to log."""


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(address: str) -> tuple[str, int]:
    """The reverse of `join_address`."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def number_in(value: str) -> int:
    """As librdkafka reads one, by C's strtol: 0x begins hexadecimal, 0 begins octal, and what follows is ignored."""
    found = re.match(r"\s*\+?(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))", value)
    return int(found[found.lastindex], (16, 8, 10)[found.lastindex - 1]) if found and found.lastindex else 0


def is_off(value: str) -> bool:
    """Whether librdkafka reads a switch's value as false."""
    return value.strip().lower() in ("false", "f", "0")
