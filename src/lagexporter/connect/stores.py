"""Java's truststores and keystores, as PEM. Content decides: keytool writes PKCS#12 into .jks files."""

import hashlib
import io
import shlex
import ssl
import warnings
from functools import lru_cache
from pathlib import Path

from lagexporter.settings import SettingsError, pem
from lagexporter.settings.files import CERTIFICATES_LIMIT, read_bytes

_JKS = b"\xfe\xed\xfe\xed"
_JCEKS = b"\xce\xce\xce\xce"
_JKS_PRIVATE_KEY, _JKS_CERTIFICATE = 1, 2
_DIGEST_SIZE = 20


def read_truststore(path: Path, password: str | None, store: str = "ssl.truststore") -> str:
    setting = f"{store}.location"
    data, source = read_bytes(path, setting, CERTIFICATES_LIMIT), f"{setting}: {path}"
    if data.startswith(_JCEKS):
        raise SettingsError(f"{source} is a JCEKS store; {_conversion(path)}")
    if data.startswith(_JKS):
        found, _ = _jks_certificates(data, password, source, f"{store}.password")
    elif b"-----BEGIN" in data:
        found = data.decode("latin-1")
    else:
        found, _ = _pkcs12(data, password, source, f"{store}.password")
    return pem.certificates(found, source)


def read_keystore(path: Path, password: str | None) -> tuple[str, str] | None:
    """The certificate chain and the private key. Many files name their truststore here too, which has no key."""
    setting = "ssl.keystore.location"
    data, source = read_bytes(path, setting, CERTIFICATES_LIMIT), f"{setting}: {path}"
    if data.startswith(_JKS) and not _jks_certificates(data, password, source, "ssl.keystore.password")[1]:
        return None
    if data.startswith((_JKS, _JCEKS)):
        raise SettingsError(f"{source} keeps its private key in Java's own format; {_conversion(path)}")
    if b"-----BEGIN" in data:
        chain = key = data.decode("latin-1")
    else:
        chain, key = _pkcs12(data, password, source, "ssl.keystore.password")
        if not key:
            return None
    return pem.certificates(chain, source), pem.private_key(key, source)


def _conversion(path: Path) -> str:
    old, new = shlex.quote(str(path)), shlex.quote(f"{path}.p12")
    return f"convert it: keytool -importkeystore -srckeystore {old} -destkeystore {new} -deststoretype PKCS12"


@lru_cache(maxsize=32)  # stores are read before every poll, and their key derivation is slow by design
def _pkcs12(data: bytes, password: str | None, source: str, password_setting: str) -> tuple[str, str]:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12

    try:
        with warnings.catch_warnings(action="ignore"):  # about old roots and BER, which Java's stores hold
            key, own, others = pkcs12.load_key_and_certificates(data, password.encode() if password else None)
    except ValueError:
        raise SettingsError(
            f"{source} cannot be opened: {password_setting} is wrong, or it is not PEM, PKCS#12 or JKS"
        ) from None
    chain = b"".join(each.public_bytes(Encoding.PEM) for each in [own, *others] if each)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) if key else b""
    return chain.decode(), private.decode()


def _jks_certificates(
    data: bytes, password: str | None, source: str, password_setting: str
) -> tuple[str, bool]:
    """And whether it holds a key. JKS does not encrypt certificates: its password only guards a digest at the end."""
    body, digest = data[:-_DIGEST_SIZE], data[-_DIGEST_SIZE:]
    if password:
        salted = password.encode("utf-16-be") + b"Mighty Aphrodite" + body
        if hashlib.sha1(salted, usedforsecurity=False).digest() != digest:
            raise SettingsError(f"{source} cannot be opened: {password_setting} is wrong, or it is damaged")
    stream = io.BytesIO(body[len(_JKS) :])

    def take(size: int) -> bytes:
        if len(piece := stream.read(size)) < size:
            raise SettingsError(f"{source} is a damaged JKS store")
        return piece

    def number(size: int) -> int:
        return int.from_bytes(take(size))

    def certificate() -> str:
        if version == 2:
            take(number(2))  # "X.509"
        return ssl.DER_cert_to_PEM_cert(take(number(4)))

    version, found, has_key = number(4), [], False
    for _ in range(number(4)):
        kind = number(4)
        take(number(2) + 8)  # the alias and a date
        if kind == _JKS_CERTIFICATE:
            found.append(certificate())
        elif kind == _JKS_PRIVATE_KEY:
            has_key = True
            take(number(4))
            found += [certificate() for _ in range(number(4))][:1]  # Java trusts a chain's first too
        else:
            raise SettingsError(f"{source} is a damaged JKS store")
    return "".join(found), has_key
