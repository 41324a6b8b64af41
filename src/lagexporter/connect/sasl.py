"""The SASL part of a client's properties."""

import re
from dataclasses import dataclass, field

from lagexporter.connect import msk, token_settings
from lagexporter.connect.kerberos import TICKET_CACHE, complete_kerberos
from lagexporter.connect.token_settings import PREFIX as _OAUTH
from lagexporter.connect.token_settings import TOKEN_URL
from lagexporter.connect.tokens import TokenSource
from lagexporter.settings import ClusterSettings, SettingsError
from lagexporter.settings.cluster import Sasl
from lagexporter.settings.errors import quoted
from lagexporter.settings.files import read_secret

MECHANISMS = {
    "plain": "PLAIN",
    "scram-sha256": "SCRAM-SHA-256",
    "scram-sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
    "awsiam": "AWS_MSK_IAM",
    "gssapi": "GSSAPI",
}
_ONLY_FOR = {"GSSAPI": "sasl.kerberos.", "OAUTHBEARER": _OAUTH}


@dataclass(frozen=True, repr=False)
class Login:
    """What a login needs besides librdkafka's properties."""

    tokens: TokenSource | None = None
    extensions: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


def sasl_properties(sasl: Sasl) -> dict[str, str]:
    """What the --sasl.* settings say, as properties."""
    password = sasl.password.get_secret_value() if sasl.password else None
    if sasl.password_file:
        password = read_secret(sasl.password_file, "--sasl.password-file")
    properties = {
        "sasl.mechanism": MECHANISMS.get(sasl.mechanism or ""),
        "sasl.username": sasl.username,
        "sasl.password": password,
        TOKEN_URL: sasl.oauthbearer_token_url,
        _OAUTH + "scope": sasl.oauthbearer_scopes,
        "sasl.kerberos.service.name": sasl.service_name,
    }
    return {key: value for key, value in properties.items() if value}


def mechanism_of(properties: dict[str, str]) -> str:
    mechanism = properties.get("sasl.mechanism", "").upper()
    mechanism = MECHANISMS.get(mechanism.lower(), mechanism)
    if not mechanism and "sasl.kerberos.service.name" in properties:  # the default of Kafka's own clients
        return "GSSAPI"
    if mechanism not in MECHANISMS.values():
        problem = f"{quoted(mechanism)} is not known" if mechanism else "is required with SASL"
        raise SettingsError(f"--sasl.mechanism {problem}; use one of {', '.join(MECHANISMS)}")
    return mechanism


def for_other_mechanisms(properties: dict[str, str]) -> set[str]:
    mechanism = mechanism_of(properties)
    prefixes = tuple(prefix for owner, prefix in _ONLY_FOR.items() if owner != mechanism)
    return {key for key in properties if key.startswith(prefixes)}


def complete_login(properties: dict[str, str], cluster: ClusterSettings, notes: list[str]) -> Login:
    """Check that the mechanism has what it needs. What is not for librdkafka is taken out."""
    mechanism = properties["sasl.mechanism"] = mechanism_of(properties)
    aws, oauth = msk.take_options(properties), token_settings.take_options(properties)
    if mechanism == "GSSAPI":
        return Login(environment=complete_kerberos(properties, cluster.sasl))
    properties.pop(TICKET_CACHE, None)
    if mechanism == "OAUTHBEARER":
        tokens = token_settings.token_source(properties, oauth, cluster, notes)
        return Login(tokens, _take_extensions(properties)) if tokens else Login()
    if mechanism == "AWS_MSK_IAM":
        properties["sasl.mechanism"] = "OAUTHBEARER"
        return Login(msk.token_source(aws, cluster), _take_extensions(properties))
    if "sasl.username" not in properties:
        raise SettingsError(f"--sasl.username is required with {mechanism}")
    if "sasl.password" not in properties:
        raise SettingsError(
            f"--sasl.password, --sasl.password-file or SASL_USER_PASSWORD is required with {mechanism}"
        )
    return Login()


def _take_extensions(properties: dict[str, str]) -> dict[str, str]:
    pairs = [
        pair.partition("=") for pair in properties.pop(_OAUTH + "extensions", "").split(",") if pair.strip()
    ]
    extensions = {name.strip(): value.strip() for name, _, value in pairs}
    for name, value in extensions.items():
        if name == "auth" or not re.fullmatch(r"[A-Za-z]+", name) or not re.fullmatch(r"[ -~]+", value):
            raise SettingsError(f"{_OAUTH}extensions: must be name=value pairs, with only letters in a name")
    return extensions
