"""The TLS part of a client's properties. Files are passed as text, so a change is seen at once."""

import os
from pathlib import Path

from lagexporter.model.connection import is_off
from lagexporter.settings import ClusterSettings, SettingsError, pem
from lagexporter.settings.addresses import broker_address

IDENTIFICATION = "ssl.endpoint.identification.algorithm"
_VERIFICATION = "enable.ssl.certificate.verification"


def apply_tls(properties: dict[str, str], cluster: ClusterSettings, notes: list[str]) -> None:
    """Put what the --tls.* settings say over the client properties."""
    tls = cluster.tls
    if tls.ca_file:
        properties.pop("ssl.ca.location", None)
        properties["ssl.ca.pem"] = _roots(tls.ca_file, "--tls.ca-file")
    pair = [path for path in (tls.cert_file, tls.key_file) if path]
    if len(pair) == 2 and not any(os.access(path, os.R_OK) for path in pair):
        # The community Helm chart names both files even when its Secret holds only a CA.
        notes.append(
            "neither --tls.cert-file nor --tls.key-file can be read, so no client certificate is sent"
        )
    elif tls.cert_file and tls.key_file:
        properties.pop("ssl.certificate.location", None)
        properties.pop("ssl.key.location", None)
        properties["ssl.certificate.pem"] = pem.read_certificates(tls.cert_file, "--tls.cert-file")
        key = pem.read_pem(tls.key_file, "--tls.key-file")
        properties["ssl.key.pem"] = pem.private_key(key, f"--tls.key-file: {tls.key_file}")
    elif pair:
        raise SettingsError("--tls.cert-file and --tls.key-file go together: give both or neither")
    if tls.insecure_skip_tls_verify:
        properties |= {_VERIFICATION: "false", IDENTIFICATION: "none"}


def check_tls(properties: dict[str, str], cluster: ClusterSettings, notes: list[str]) -> None:
    if pem.is_encrypted(properties.get("ssl.key.pem", "")) and "ssl.key.password" not in properties:
        raise SettingsError(
            "--tls.key-file: the key is encrypted; set the property ssl.key.password, "
            "or decrypt it with `openssl pkey`"
        )
    unverified = is_off(properties.get(_VERIFICATION, ""))
    unnamed = unverified or properties.get(IDENTIFICATION) == "none"
    if unnamed:
        notes.append(f"the brokers' {'certificates' if unverified else 'host names'} are not verified")
    if name := cluster.tls.server_name:
        if not unnamed and any(
            broker_address(each)[0].lower() != name.lower() for each in cluster.kafka.server
        ):
            raise SettingsError(
                "--tls.server-name is not supported: librdkafka verifies each broker under the name that "
                "it dials. Remove it, and see that the certificates hold those names"
            )
        notes.append("--tls.server-name is ignored: each broker is addressed under its own name")


def _roots(path: Path, setting: str) -> str:
    # Path.is_dir would raise where the file cannot be read, which has a message of its own.
    files = sorted(path.glob("*.crt")) if os.path.isdir(path) else [path]  # noqa: PTH112
    if not files:
        raise SettingsError(f"{setting}: {path} is a directory with no *.crt file")
    return "".join(pem.read_certificates(file, setting) for file in files)
