"""Every CA certificate that is given ends a chain, as in Java and Go, even if it is an intermediate.

OpenSSL stops only at a root, or at a certificate marked as trusted. librdkafka reads that mark only from a file.
"""

import base64
import re
import weakref
from collections.abc import Mapping
from contextlib import ExitStack

from lagexporter.memory_file import memory_file

_PEM, _LOCATION = "ssl.ca.pem", "ssl.ca.location"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----")
# What `openssl x509 -addtrust serverAuth` puts after a certificate.
_TRUSTED_FOR_SERVERS = bytes.fromhex("300c300a06082b06010505070301")


class Anchors:
    """`properties` names a file of the marked certificates, which lasts as long as this object."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        self.properties = dict(properties)
        text = _given(properties)
        if "CERTIFICATE-----" not in text:
            return
        files = ExitStack()
        weakref.finalize(self, files.close)
        self.properties[_LOCATION] = files.enter_context(memory_file(_marked(text)))
        self.properties.pop(_PEM, None)


def _given(properties: Mapping[str, str]) -> str:
    text, location = properties.get(_PEM, ""), properties.get(_LOCATION, "probe")
    if location == "probe":
        return text
    try:
        with open(location, encoding="latin-1") as file:
            return f"{text}\n{file.read()}"
    except OSError:  # A folder of hashed names, or a fault that the client will report.
        return ""


def _marked(text: str) -> bytes:
    return _CERTIFICATE.sub(_mark, text).encode("ascii", "ignore")  # Comments may not be ASCII.


def _mark(block: re.Match[str]) -> str:
    try:
        body = base64.b64encode(base64.b64decode(block[1]) + _TRUSTED_FOR_SERVERS).decode()
    except ValueError:
        return block[0]  # for OpenSSL to refuse
    lines = re.findall(".{1,64}", body)
    return "\n".join(["-----BEGIN TRUSTED CERTIFICATE-----", *lines, "-----END TRUSTED CERTIFICATE-----"])
