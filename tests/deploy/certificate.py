import trustme
from cryptography.hazmat.primitives import serialization

from lagexporter.lab.ports import HOST


def self_signed():
    """A certificate for loopback, followed by its root so that it can also be trusted, and its key. As PEM text."""
    root = trustme.CA()
    leaf = root.issue_cert("localhost", HOST)
    # Java reads only PKCS#8, which trustme does not write.
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (leaf.cert_chain_pems[0].bytes() + root.cert_pem.bytes()).decode(), key.decode()
