"""librdkafka's security properties, as aiokafka's options. `connect/paths.py` says which properties may come here."""

import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from aiokafka.abc import AbstractTokenProvider

from lagexporter.model.connection import CIPHER_SUITES, ONLY_TLS_13, Connection, is_off
from lagexporter.reader.anchors import Anchors


class _Token(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, token: str, extensions: Mapping[str, str]) -> None:
        self._token, self._extensions = token, extensions

    async def token(self) -> str:
        return self._token

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


def connection_options(connection: Connection) -> dict[str, Any]:
    """Raises OSError if a certificate or key cannot be loaded."""
    properties = connection.properties
    protocol = properties["security.protocol"]
    return {
        "client_id": properties["client.id"],
        "security_protocol": protocol,
        "ssl_context": _tls(properties) if protocol.endswith("SSL") else None,
        "sasl_mechanism": properties.get("sasl.mechanism"),
        "sasl_plain_username": properties.get("sasl.username"),
        "sasl_plain_password": properties.get("sasl.password"),
        "sasl_oauth_token_provider": connection.token and _Token(connection.token[0], connection.extensions),
    }


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext:
    # Not ssl.create_default_context, whose rules for a chain differ from librdkafka's in newer Pythons.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if properties.get(CIPHER_SUITES) == ONLY_TLS_13:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    if properties.get("ssl.endpoint.identification.algorithm") == "none":
        context.check_hostname = False
    if is_off(properties.get("enable.ssl.certificate.verification", "")):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    anchors = Anchors(properties)
    _trust(context, anchors.properties.get("ssl.ca.pem"), anchors.properties.get("ssl.ca.location"))
    with ExitStack() as files:
        certificate, key = (
            files.enter_context(_in_memory(text))
            if (text := properties.get(f"ssl.{part}.pem"))
            else properties.get(f"ssl.{part}.location")
            for part in ("certificate", "key")
        )
        if certificate:
            context.load_cert_chain(certificate, key, password=properties.get("ssl.key.password", ""))
    return context


def _trust(context: ssl.SSLContext, pem: str | None, location: str | None) -> None:
    """As in librdkafka, the roots that are given take the place of the system's."""
    if pem:
        context.load_verify_locations(
            cadata=pem.encode("ascii", "ignore").decode()
        )  # Comments may not be ASCII.
    if location and location != "probe":
        if Path(location).is_dir():
            context.load_verify_locations(capath=location)
        else:
            context.load_verify_locations(cafile=location)
    elif not pem:
        context.load_default_certs()


@contextmanager
def _in_memory(text: str) -> Iterator[str]:
    """Python's TLS takes a key only from a file, and a key must not touch the disk."""
    with os.fdopen(os.memfd_create("pem"), "w") as file:
        file.write(text)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
