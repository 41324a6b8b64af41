"""Certificates made for one test run."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CLIENT_PRINCIPAL = "CN=exporter,OU=tests,O=tests"
"""Who `Pki.client` is to a broker."""


class Identity(NamedTuple):
    """`cert_file` holds the certificate and then any intermediates."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    cert_file: Path
    key_file: Path


def _save(folder, name, key, chain):
    identity = Identity(
        serialization.load_pem_private_key(key.bytes(), None),
        x509.load_pem_x509_certificate(chain[0].bytes()),
        folder / f"{name}.crt",
        folder / f"{name}.key",
    )
    identity.cert_file.write_bytes(b"".join(each.bytes() for each in chain))
    identity.key_file.write_bytes(key_pem(identity))  # Java reads only PKCS#8, which trustme does not write
    return identity


def key_pem(identity, password=None):
    encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return identity.key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


class Pki:
    """A root with servers and clients under it, and a stranger under another root. `intermediate` issued `chained`."""

    def __init__(self, folder):
        def issue(name, authority, *hosts):
            leaf = authority.issue_cert(
                *hosts, common_name=name, organization_name="tests", organization_unit_name="tests"
            )
            return _save(folder, name, leaf.private_key_pem, leaf.cert_chain_pems)

        root, other = trustme.CA(), trustme.CA()
        self.root = _save(folder, "root", root.private_key_pem, [root.cert_pem])
        self.server = issue("server", root, "127.0.0.1", "localhost")
        self.misnamed = issue("misnamed", root, "broker.invalid")
        self.client = issue("exporter", root.create_child_ca(), "exporter.invalid")
        self.rightless = issue("rightless", root, "rightless.invalid")
        self.other_root = _save(folder, "other-root", other.private_key_pem, [other.cert_pem])
        self.stranger = issue("stranger", other, "127.0.0.1")
        issuing, sibling = root.create_child_ca(), root.create_child_ca()
        self.intermediate = _save(folder, "intermediate", issuing.private_key_pem, [issuing.cert_pem])
        self.sibling = _save(folder, "sibling", sibling.private_key_pem, [sibling.cert_pem])
        self.chained = issue("chained", issuing, "127.0.0.1")
        self.named = self._renamed(folder / "named.crt", "dotted.kafka.test", "b*.kafka.test")
        self.bundle = folder / "bundle.crt"
        self.bundle.write_bytes(self.other_root.cert_file.read_bytes() + self.root.cert_file.read_bytes())

    def _renamed(self, file, *hosts):
        """`server` under other names. trustme refuses a wildcard for a part of a label."""
        old = self.server.certificate
        builder = x509.CertificateBuilder(
            old.issuer, old.subject, old.public_key(), 1, old.not_valid_before_utc, old.not_valid_after_utc
        ).add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
        new = builder.sign(self.root.key, hashes.SHA256())
        replace(file, new.public_bytes(serialization.Encoding.PEM))
        return self.server._replace(certificate=new, cert_file=file)

    def revoking(self, identity):
        """The root's revocation list, as PEM."""
        now, day = datetime.now(UTC), timedelta(days=1)
        entry = x509.RevokedCertificateBuilder(identity.certificate.serial_number, now - day).build()
        builder = x509.CertificateRevocationListBuilder(
            self.root.certificate.subject, now - day, now + day, revoked_certificates=[entry]
        )
        return builder.sign(self.root.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def replace(path, content):
    """Swap a file in one step, as Kubernetes does with a Secret."""
    staged = path.with_suffix(".new")
    staged.write_bytes(content if isinstance(content, bytes) else content.encode())
    staged.replace(path)
    return path
