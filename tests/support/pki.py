"""Certificates made for one test run."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Identity(NamedTuple):
    """`cert_file` holds the certificate and then any intermediates."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    cert_file: Path
    key_file: Path
    intermediates: bytes


def issue(folder, name, issuer=None, *, authority=False, hosts=()):
    """A certificate for CN=name. Without an issuer it is a root."""
    key = ec.generate_private_key(ec.SECP256R1())
    signer = issuer.key if issuer else key
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signs = authority or not issuer
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.BasicConstraints(ca=signs, path_length=None), critical=True)
        .add_extension(
            x509.KeyUsage(True, False, False, False, False, signs, signs, False, False), critical=True
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    if hosts:
        names = [
            x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts
        ]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    certificate = builder.sign(signer, hashes.SHA256())
    chain = certificate.public_bytes(serialization.Encoding.PEM) + (issuer.intermediates if issuer else b"")
    identity = Identity(
        key, certificate, folder / f"{name}.crt", folder / f"{name}.key", chain if issuer else b""
    )
    identity.cert_file.write_bytes(chain)
    identity.key_file.write_bytes(key_pem(identity))
    return identity


def key_pem(identity, password=None):
    encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return identity.key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


class Pki:
    """A root with a server and two clients under it, and a stranger under another root."""

    def __init__(self, folder):
        self.root = issue(folder, "root")
        self.server = issue(folder, "server", self.root, hosts=["127.0.0.1", "localhost"])
        self.misnamed = issue(folder, "misnamed", self.root, hosts=["broker.invalid"])
        self.client = issue(folder, "exporter", issue(folder, "intermediate", self.root, authority=True))
        self.rightless = issue(folder, "rightless", self.root)
        self.other_root = issue(folder, "other-root")
        self.stranger = issue(folder, "stranger", self.other_root, hosts=["127.0.0.1"])
        self.bundle = folder / "bundle.crt"
        self.bundle.write_bytes(self.other_root.cert_file.read_bytes() + self.root.cert_file.read_bytes())


def replace(path, content):
    """Swap a file in one step, as Kubernetes does with a Secret."""
    staged = path.with_suffix(".new")
    staged.write_bytes(content if isinstance(content, bytes) else content.encode())
    staged.replace(path)
    return path
