"""librdkafka's security properties, for the direct link. `connect/paths.py` says which properties may come here."""

import asyncio
import os
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from typing import Any

from lagexporter.memory_file import memory_file
from lagexporter.model.connection import CIPHER_SUITES, ONLY_TLS_13, Connection, is_off
from lagexporter.model.reading import TRANSPORT
from lagexporter.reader.anchors import Anchors
from lagexporter.reader.direct.codec import SASL_AUTHENTICATE, SASL_HANDSHAKE
from lagexporter.reader.direct.stream import CallError

# librdkafka's wheel takes the first of these that exists. Python looks only where its own build expects them.
_SYSTEM_ROOTS = (
    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs",
)  # fmt: skip


async def log_in(connection: Connection, ask: Callable[..., Awaitable[Any]]) -> None:
    """The steps of SASL. `ask` makes one call of an API. Raises CallError."""

    async def send(message: bytes) -> Any:
        return (await ask(SASL_AUTHENTICATE, auth_bytes=message)).auth_bytes

    mechanism = connection.properties["sasl.mechanism"]
    user, password = (connection.properties.get(key, "") for key in ("sasl.username", "sasl.password"))
    await ask(SASL_HANDSHAKE, mechanism=mechanism)
    if mechanism == "PLAIN":
        await send(f"\0{user}\0{password}".encode())
    elif connection.token:
        pairs = {"auth": f"Bearer {connection.token[0]}"} | connection.extensions
        message = "n,,\1" + "".join(f"{key}={value}\1" for key, value in pairs.items()) + "\1"
        if await send(message.encode()):  # A broker refuses a token with a message and no error code.
            raise CallError(TRANSPORT, "the login failed (the token was refused)")
    else:
        from aiokafka.conn import ScramAuthenticator  # Only here, since it loads the whole of aiokafka.

        login = {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}
        scram = ScramAuthenticator(loop=asyncio.get_running_loop(), **login)
        reply = None
        try:
            while step := await scram.step(reply):
                reply = await send(step[0])
        except (ValueError, KeyError):
            raise CallError(TRANSPORT, "the login failed (the broker's proof was wrong)") from None


class _Context(ssl.SSLContext):
    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        """A name's final dot is for DNS alone. No certificate holds it, and Java refuses it in SNI."""
        options["server_hostname"] = options["server_hostname"].removesuffix(".")
        return super().wrap_bio(*args, **options)


def tls_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    """Raises OSError if a certificate or key cannot be loaded."""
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
            files.enter_context(memory_file(text.encode()))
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
    context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
