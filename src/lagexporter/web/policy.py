"""Who may talk to the exporter's port: from --server.tls.* or Prometheus's web configuration file."""

import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lagexporter.settings import Settings, SettingsError, pem
from lagexporter.settings.errors import key_only, quoted
from lagexporter.settings.line_ends import without_line_end
from lagexporter.settings.yaml_file import read_yaml

_FILE = "--web.config.file"
_IF_EMPTY = {"tls_server_config": "it turns on no TLS", "basic_auth_users": "no password is asked for"}
_TLS_KEYS = ("cert_file", "key_file", "client_ca_file", "client_auth_type", "min_version", "max_version")
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-9])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")

Watch = Callable[[Path], None]


@dataclass(frozen=True)
class Policy:
    tls: ssl.SSLContext | None = None
    users: dict[str, str] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()


def read_policy(settings: Settings, watch: Watch = lambda _: None) -> Policy:
    """`watch` is told of each file before it is read, and so also of those that turn out to be broken."""
    flags = _from_flags(settings, watch)
    path = settings.web.config.file
    if not path:
        return flags
    watch(path)
    document = _section(read_yaml(path, _FILE), f"{_FILE}: {path}", tuple(_IF_EMPTY))
    served = flags
    if document.get("tls_server_config"):
        if flags.tls:
            raise SettingsError(
                f"--server.tls.enabled and tls_server_config in {_FILE} both set TLS; keep one"
            )
        served = _from_file(document["tls_server_config"], path, watch)
    users = _users(document.get("basic_auth_users") or {}, path)
    notes = [f"{_FILE}: {key} is empty, so {_IF_EMPTY[key]}" for key, value in document.items() if not value]
    if not (notes or users or served.tls):
        notes = [f"{_FILE} sets neither TLS nor users, so the port is open to all"]
    return Policy(served.tls, users, tuple(notes))


def _from_flags(settings: Settings, watch: Watch) -> Policy:
    tls = settings.server.tls
    if not tls.enabled:
        return Policy()
    if tls.mutual_auth_enabled and not tls.ca_file:
        raise SettingsError("--server.tls.ca-file is required with --server.tls.mutual-auth-enabled")
    return _tls(
        ("--server.tls.cert-file", tls.cert_file),
        ("--server.tls.key-file", tls.key_file),
        ("--server.tls.ca-file", tls.ca_file if tls.mutual_auth_enabled else None),
        ssl.CERT_REQUIRED if tls.mutual_auth_enabled else ssl.CERT_NONE,
        watch,
    )


def _from_file(section: object, path: Path, watch: Watch) -> Policy:
    where = f"{_FILE}: {path}: tls_server_config"
    tls = {
        key: without_line_end(str(value))
        for key, value in _section(section, where, _TLS_KEYS).items()
        if value
    }

    def choice(key: str, choices: dict[str, Any], default: str) -> Any:
        if (value := tls.get(key, default)) not in choices:
            raise SettingsError(
                f"{where}.{key}: {quoted(value)} is not supported; use {' or '.join(choices)}"
            )
        return choices[value]

    def file(key: str) -> tuple[str, Path | None]:
        return f"{where}.{key}", path.parent / tls[key] if key in tls else None

    client_auth = choice("client_auth_type", _CLIENT_AUTH, "NoClientCert")
    if (client_auth != ssl.CERT_NONE) != ("client_ca_file" in tls):
        raise SettingsError(f"{where}: client_ca_file and a client_auth_type that verifies go together")
    versions = choice("min_version", _VERSIONS, "TLS12"), choice("max_version", _VERSIONS, "TLS13")
    if versions[0] > versions[1]:
        raise SettingsError(f"{where}: min_version is above max_version")
    return _tls(file("cert_file"), file("key_file"), file("client_ca_file"), client_auth, watch, versions)


def _tls(
    certificate: tuple[str, Path | None],
    key: tuple[str, Path | None],
    authority: tuple[str, Path | None],
    client_auth: ssl.VerifyMode,
    watch: Watch,
    versions: tuple[ssl.TLSVersion, ssl.TLSVersion] = (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3),
) -> Policy:
    """Each file comes with the name of its setting."""
    (cert_setting, cert_file), (key_setting, key_file), (ca_setting, ca_file) = certificate, key, authority
    if not cert_file or not key_file:
        raise SettingsError(f"{key_setting if cert_file else cert_setting} is required to serve HTTPS")
    for path in filter(None, (cert_file, key_file, ca_file)):
        watch(path)
    pem.certificates(pem.read_pem(cert_file, cert_setting), f"{cert_setting}: {cert_file}")
    if pem.is_encrypted(pem.private_key(pem.read_pem(key_file, key_setting), f"{key_setting}: {key_file}")):
        raise SettingsError(f"{key_setting}: {key_file} is encrypted; decrypt it with `openssl pkey`")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.maximum_version = versions
    context.verify_mode = client_auth
    try:
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        reason = getattr(error, "reason", None) or "damaged PEM"
        raise SettingsError(
            f"{cert_setting}: {cert_file} and {key_file} are not a usable pair: {reason}"
        ) from None
    if ca_file:
        roots = pem.certificates(pem.read_pem(ca_file, ca_setting), f"{ca_setting}: {ca_file}")
        try:
            context.load_verify_locations(cadata=roots)
        except ssl.SSLError:
            raise SettingsError(f"{ca_setting}: {ca_file} holds a damaged certificate") from None
    return Policy(context)


def _users(section: object, path: Path) -> dict[str, str]:
    where = f"{_FILE}: {path}: basic_auth_users"
    if not isinstance(section, dict):
        raise SettingsError(f"{where}: must hold `user: hash` lines")
    users = {str(user): without_line_end(str(hashed)) for user, hashed in section.items()}
    for user, hashed in users.items():
        if not _BCRYPT.fullmatch(hashed):
            raise SettingsError(
                f"{where}: the password of {key_only(user)} is not a bcrypt hash of cost 4 to 19; "
                "make one with `htpasswd -nBC 10 USER`"
            )
    return users


def _section(section: object, where: str, supported: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(section, dict):
        raise SettingsError(f"{where}: must be a section")
    for key in section:
        if key not in supported:
            raise SettingsError(
                f"{where}: {key_only(str(key))} is not supported; only {', '.join(supported)} are"
            )
    return section
