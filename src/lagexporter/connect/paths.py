"""Which way group calls go: over the direct link, or through the AdminClient."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Literal

from lagexporter.model.connection import CIPHER_SUITES, is_off
from lagexporter.settings import SettingsError

Path = Literal["direct", "admin-client"]

# What reader/direct/security.py acts on. Any other property of these kinds may ask for more than it does.
_KINDS = ("ssl.", "sasl.", "enable.ssl.", "enable.sasl.")
_HONOURED = {
    "enable.ssl.certificate.verification", "sasl.mechanism", "sasl.password", "sasl.username",
    "ssl.ca.certificate.stores", "ssl.ca.location", "ssl.ca.pem", "ssl.certificate.location",
    "ssl.certificate.pem", "ssl.crl.location", "ssl.endpoint.identification.algorithm", "ssl.key.location",
    "ssl.key.password", "ssl.key.pem",
}  # fmt: skip
_TRY_AGAIN_AFTER = 600.0


def obstacle(properties: Mapping[str, str], *, has_token: bool) -> str | None:
    """Why the direct link cannot do what these properties ask, if it cannot."""
    mechanism = properties.get("sasl.mechanism")
    if mechanism == "GSSAPI":
        return "it cannot log in with Kerberos"
    if mechanism == "OAUTHBEARER" and not has_token:
        return "only librdkafka can get a token with these sasl.oauthbearer.* properties"
    uses_tls = properties["security.protocol"].endswith("SSL")
    for key, value in sorted(properties.items()):
        without_effect = is_off(value) or ("ssl." in key and not uses_tls)
        # Python's OpenSSL may be too old for Java's names of suites, which begin with TLS_.
        honoured = key in _HONOURED or (key == CIPHER_SUITES and "TLS_" not in value)
        if key.startswith(_KINDS) and not honoured and not without_effect:
            return f"it cannot honour the property {key}"
    if uses_tls and "ssl.key.pem" in properties and not hasattr(os, "memfd_create"):
        return "on this system it would have to write the client's key to disk"
    return None


class PathChoice:
    """--kafka.group-calls, and what has become of it."""

    def __init__(self, wanted: Literal["auto"] | Path, clock: Callable[[], float] = time.monotonic) -> None:
        self.why_not_direct: str | None = None
        """Set while `auto` has fallen back."""
        self._wanted, self._clock = wanted, clock
        self._refusal: tuple[str, float] | None = None

    @property
    def path(self) -> Path:
        return "admin-client" if self._wanted == "admin-client" or self.why_not_direct else "direct"

    @property
    def fell_back(self) -> bool:
        """The link could be used with these settings, but has failed."""
        return self._refusal is not None and self.why_not_direct == self._refusal[0]

    def choose(self, obstacle: str | None) -> Path:
        """Raises SettingsError if the direct link is demanded in spite of an obstacle."""
        if self._wanted == "direct" and obstacle:
            raise SettingsError(f"--kafka.group-calls=direct: {obstacle}; use auto or admin-client")
        if self._wanted == "auto":
            refusal, until = self._refusal or (None, 0.0)
            self.why_not_direct = obstacle or (refusal if self._clock() < until else None)
        return self.path

    def fall_back(self, refusal: str) -> bool:
        """Whether the AdminClient may take over from a direct link that has failed. It does so for a while."""
        if self._wanted == "auto":
            self._refusal, self.why_not_direct = (refusal, self._clock() + _TRY_AGAIN_AFTER), refusal
        return self._wanted == "auto"

    def fallback_note(self) -> str | None:
        if self.why_not_direct is None:
            return None
        return (
            "group calls go through the AdminClient, which sends more requests and cannot read share groups, "
            f"because the direct link cannot be used: {self.why_not_direct}"
        )
