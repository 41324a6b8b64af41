"""The TLS context of the exporter's port, from certificates in files or given inline."""

import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from lagexporter.memory_file import memory_file
from lagexporter.settings import SettingsError, pem

Watch = Callable[[Path], None]


class Pem(NamedTuple):
    """Where PEM text comes from. False if it was not given."""

    setting: str
    file: Path | None
    inline: str = ""

    def __bool__(self) -> bool:
        return bool(self.file or self.inline)

    def __repr__(self) -> str:
        return f"{self.setting}: {self.file}" if self.file else self.setting

    def read(self) -> str:
        return pem.read_pem(self.file, self.setting) if self.file else self.inline


def serving_context(certificate: Pem, key: Pem, authority: Pem, watch: Watch) -> ssl.SSLContext:
    """With an authority, it requires a client certificate."""
    if not (certificate and key):
        raise SettingsError(f"{(key if certificate else certificate).setting} is required to serve HTTPS")
    for path in filter(None, (certificate.file, key.file, authority.file)):
        watch(path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    _load_identity(context, certificate, key)
    if authority:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(cadata=pem.certificates(authority.read(), repr(authority)))
        except ssl.SSLError:
            raise SettingsError(f"{authority!r} holds a damaged certificate") from None
    return context


def _load_identity(context: ssl.SSLContext, certificate: Pem, key: Pem) -> None:
    chain = pem.certificates(certificate.read(), repr(certificate))
    private = pem.private_key(key.read(), repr(key))
    if pem.is_encrypted(private):
        raise SettingsError(f"{key!r} is encrypted; decrypt it with `openssl pkey`")
    try:
        with _as_file(certificate, chain) as cert_file, _as_file(key, private) as key_file:
            context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        reason = getattr(error, "reason", None) or "damaged PEM"
        raise SettingsError(
            f"{certificate!r} and {key.file or 'the key'} are not a usable pair: {reason}"
        ) from None


def _as_file(source: Pem, text: str) -> AbstractContextManager[Path | str]:
    return nullcontext(source.file) if source.file else memory_file(text.encode())
