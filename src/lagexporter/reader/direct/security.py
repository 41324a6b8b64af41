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

# librdkafka's wheel takes the first of these that exists. Python looks only where its own build expects them.
_SYSTEM_ROOTS = (
    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs",
)  # fmt: skip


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


class _Context(ssl.SSLContext):
    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        """A name's final dot is for DNS alone. No certificate holds it, and Java refuses it in SNI."""
        options["server_hostname"] = options["server_hostname"].removesuffix(".")
        return super().wrap_bio(*args, **options)


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext:
    # Not ssl.create_default_context, whose rules for a chain differ from librdkafka's in newer Pythons.
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context._host_flags = 0  # type: ignore[attr-defined]  # Only Python refuses a name like b*.example.com.
    if (suites := properties.get(CIPHER_SUITES, "DEFAULT")) == ONLY_TLS_13:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    else:
        context.set_ciphers(suites)
    if properties.get("ssl.endpoint.identification.algorithm") == "none":
        context.check_hostname = False
    if is_off(properties.get("enable.ssl.certificate.verification", "")):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    anchors = Anchors(properties)
    _trust(context, anchors.properties)
    with ExitStack() as files:
        certificate, key = (
            files.enter_context(_in_memory(text))
            if (text := properties.get(f"ssl.{part}.pem"))
            else properties.get(f"ssl.{part}.location")
            for part in ("certificate", "key")
        )
        if certificate and key:
            context.load_cert_chain(certificate, key, password=properties.get("ssl.key.password", ""))
    return context


def _trust(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    """As in librdkafka, the roots that are given take the place of the system's."""
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, each certificate given is an anchor.
    pem, location = properties.get("ssl.ca.pem", ""), properties.get("ssl.ca.location", "probe")
    if pem:  # Its comments may not be ASCII.
        context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    if location != "probe":
        _load(context, location)
    elif not pem:
        context.load_default_certs()
        if roots := next(filter(os.path.exists, _SYSTEM_ROOTS), None):
            _load(context, roots)
    if revoked := properties.get("ssl.crl.location"):
        _load(context, revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF


def _load(context: ssl.SSLContext, path: str) -> None:
    context.load_verify_locations(**{"capath" if Path(path).is_dir() else "cafile": path})


@contextmanager
def _in_memory(text: str) -> Iterator[str]:
    """Python's TLS takes a key only from a file, and a key must not touch the disk."""
    with os.fdopen(os.memfd_create("pem"), "w") as file:
        file.write(text)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
