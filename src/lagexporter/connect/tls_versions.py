"""Java's limits on TLS versions and cipher suites, as librdkafka's."""

import re

from lagexporter.model.connection import CIPHER_SUITES, ONLY_TLS_13
from lagexporter.settings import SettingsError

VERSIONS = "ssl.enabled.protocols"
_KNOWN_VERSIONS = {"sslv2hello", "sslv3", "tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3"}
_WEAKEST_OF_13 = "TLS_AES_128_GCM_SHA256"
# librdkafka offers all three, and has no setting for them.
_SUITES_OF_13 = {_WEAKEST_OF_13, "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}


def translate_versions(properties: dict[str, str]) -> list[str]:
    """Returns warnings. Nothing older than TLS 1.2 is ever spoken, and 1.3 always may be."""
    versions = _names(properties.pop(VERSIONS, "").lower())
    if versions - _KNOWN_VERSIONS:
        raise SettingsError(f"{VERSIONS}: must be a list of TLS versions, such as TLSv1.2,TLSv1.3")
    suites = _names(properties.get(CIPHER_SUITES, ""))
    by_version = "tlsv1.3" in versions and "tlsv1.2" not in versions
    if by_version or (suites and suites <= _SUITES_OF_13):
        if suites and _WEAKEST_OF_13 not in suites:
            raise SettingsError(
                f"{CIPHER_SUITES}: librdkafka cannot rule out {_WEAKEST_OF_13}; "
                "add it here, and leave it out on the brokers"
            )
        properties[CIPHER_SUITES] = ONLY_TLS_13
    if any(suite.startswith("TLS_") for suite in suites) and not suites >= _SUITES_OF_13:
        return [f"{CIPHER_SUITES} does not limit TLS 1.3, where the broker chooses among its three suites"]
    return []


def _names(text: str) -> set[str]:
    return set(re.findall(r"[^\s,:]+", text))
