"""Certificates and keys out of PEM text, whatever surrounds them and however its lines were wrapped.

cryptography's loaders would refuse blank lines and TRUSTED CERTIFICATE blocks, and accept a bundle that is cut short.
"""

import re
from functools import lru_cache
from pathlib import Path

from lagexporter.settings.errors import SettingsError
from lagexporter.settings.files import CERTIFICATES_LIMIT, read_bytes

# No possessive quantifier: Python 3.11.2, which Debian 12 has, matches those wrongly.
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)(?=-----|\Z)(-----END \1-----)?", re.DOTALL)


def read_pem(path: Path, setting: str) -> str:
    # PEM is ASCII; comments between the blocks may be in any encoding.
    return read_bytes(path, setting, CERTIFICATES_LIMIT).decode("latin-1")


def read_certificates(path: Path, setting: str) -> str:
    return certificates(read_pem(path, setting), f"{setting}: {path}")


@lru_cache(maxsize=16)  # a large bundle is read again before every poll and probe
def certificates(text: str, source: str) -> str:
    """`source` starts the message: the setting and, if there is one, the file."""
    if blocks := _blocks(text, "CERTIFICATE", source):
        return "".join(blocks)
    raise SettingsError(
        f"{source} holds no PEM certificate; convert DER with `openssl x509 -inform der`, "
        "and PKCS#12 with `openssl pkcs12 -nokeys`"
    )


def private_key(text: str, source: str) -> str:
    if blocks := _blocks(text, "PRIVATE KEY", source):
        return blocks[0]
    raise SettingsError(f"{source} holds no PEM private key")


def is_encrypted(key: str) -> bool:
    return "ENCRYPTED" in key.partition("\n")[0] or "Proc-Type:" in key


def _blocks(text: str, kind: str, source: str) -> list[str]:
    blocks = []
    for label, body, end in _BLOCK.findall(text):
        if not label.endswith(kind):
            continue
        if not end:
            raise SettingsError(f"{source} is cut short: a {label} has no END line")
        if not body.isascii() or "\0" in body:
            raise SettingsError(f"{source} has characters in a {label} that are not base64")
        if "Proc-Type:" in body:  # an old encrypted key, whose headers need their lines
            lines = [line.strip() for line in body.strip().splitlines()]
        else:
            lines = re.findall(".{1,64}", "".join(body.split()))
        blocks.append("\n".join([f"-----BEGIN {label}-----", *lines, end, ""]))
    return blocks
