"""The SASL part of a client's properties."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lagexporter.connect.tokens import MskIam, TokenFile, TokenSource
from lagexporter.settings import ClusterSettings, SettingsError, pem
from lagexporter.settings.addresses import WEB_URL
from lagexporter.settings.cluster import Sasl
from lagexporter.settings.errors import quoted
from lagexporter.settings.files import read_bytes, read_secret

MECHANISMS = {
    "plain": "PLAIN",
    "scram-sha256": "SCRAM-SHA-256",
    "scram-sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
    "awsiam": "AWS_MSK_IAM",
    "gssapi": "GSSAPI",
}
_OAUTH = "sasl.oauthbearer."
TOKEN_URL = _OAUTH + "token.endpoint.url"
# With any other OAuth property (assertions, unsecured tokens), librdkafka gets the token itself.
_OWN_OAUTH = {"method", "client.id", "client.secret", "scope", "token.endpoint.url", "extensions"}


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


def complete_login(properties: dict[str, str], cluster: ClusterSettings) -> TokenSource | None:
    """Check that the mechanism has what it needs. What only the token source uses is taken out."""
    mechanism = properties.get("sasl.mechanism", "").upper()
    mechanism = properties["sasl.mechanism"] = MECHANISMS.get(mechanism.lower(), mechanism)
    if not mechanism and "sasl.kerberos.service.name" in properties:  # the default of Kafka's own clients
        mechanism = properties["sasl.mechanism"] = "GSSAPI"
    aws = {name: properties.pop(f"aws.{name}", None) for name in ("profile", "role", "session")}
    if mechanism not in MECHANISMS.values():
        problem = f"{quoted(mechanism)} is not known" if mechanism else "is required with SASL"
        raise SettingsError(f"--sasl.mechanism {problem}; use one of {', '.join(MECHANISMS)}")
    if mechanism == "OAUTHBEARER":
        return _oauth(properties, cluster)
    if mechanism == "AWS_MSK_IAM":
        properties["sasl.mechanism"] = "OAUTHBEARER"
        return MskIam(_msk_region(cluster), **aws)
    if mechanism == "GSSAPI":
        _kerberos(properties, cluster.sasl)
    elif "sasl.username" not in properties:
        raise SettingsError(f"--sasl.username is required with {mechanism}")
    elif "sasl.password" not in properties:
        raise SettingsError(
            f"--sasl.password, --sasl.password-file or SASL_USER_PASSWORD is required with {mechanism}"
        )
    return None


def take_extensions(properties: dict[str, str]) -> dict[str, str]:
    pairs = [
        pair.partition("=") for pair in properties.pop(_OAUTH + "extensions", "").split(",") if pair.strip()
    ]
    extensions = {name.strip(): value.strip() for name, _, value in pairs}
    for name, value in extensions.items():
        if name == "auth" or not re.fullmatch(r"[A-Za-z]+", name) or not re.fullmatch(r"[ -~]+", value):
            raise SettingsError(f"{_OAUTH}extensions: must be name=value pairs, with only letters in a name")
    return extensions


def _oauth(properties: dict[str, str], cluster: ClusterSettings) -> TokenSource | None:
    sasl = cluster.sasl
    given = {key.removeprefix(_OAUTH): value for key, value in properties.items() if key.startswith(_OAUTH)}
    if given.get("grant.type", "").lower() == "client_credentials" and _roots_are_a_file(properties):
        del given["grant.type"], properties[_OAUTH + "grant.type"]  # the default, and the grant that we make
    if given.keys() - _OWN_OAUTH and not sasl.oauthbearer_token_file:
        if given.get("method", "").lower() != "oidc" and "config" not in given:
            raise SettingsError(
                f"{_OAUTH}{min(given.keys() - _OWN_OAUTH)}: cannot be translated; use librdkafka's own "
                f"properties with {_OAUTH}method=oidc, or --sasl.oauthbearer-token-file"
            )
        if sasl.oauthbearer_ca_file:
            properties["https.ca.location"] = str(sasl.oauthbearer_ca_file)
        return None
    for name in given.keys() - {"extensions"}:
        del properties[_OAUTH + name]
    client_id = properties.pop("sasl.username", None) or given.get("client.id")
    secret = properties.pop("sasl.password", None) or given.get("client.secret", "")
    url = given.get("token.endpoint.url", "")
    if sasl.oauthbearer_token_file:
        return TokenFile.read(sasl.oauthbearer_token_file, "--sasl.oauthbearer-token-file")
    if url.startswith("file:/"):
        return TokenFile.read(Path(unquote(urlsplit(url).path)), TOKEN_URL)
    if not url:
        raise SettingsError(
            "--sasl.oauthbearer-token-url or --sasl.oauthbearer-token-file is required with OAUTHBEARER"
        )
    if not WEB_URL.fullmatch(url):
        raise SettingsError(f"{TOKEN_URL}: must be an http, https or file URL without credentials")
    if not client_id:
        raise SettingsError("--sasl.username, the OAuth client id, is required with a token URL")

    from lagexporter.connect.oauth import ClientCredentials

    roots = properties.pop("https.ca.pem", None)
    if path := sasl.oauthbearer_ca_file or properties.pop("https.ca.location", None):
        setting = "--sasl.oauthbearer-ca-file"
        roots = pem.certificates(pem.read_pem(Path(path), setting), f"{setting}: {path}")
    return ClientCredentials(url, client_id, secret, given.get("scope", ""), roots, cluster.kafka.timeout)


def _roots_are_a_file(properties: dict[str, str]) -> bool:
    """librdkafka also takes a folder, or the word `probe`."""
    return "https.ca.location" not in properties or Path(properties["https.ca.location"]).is_file()


def _msk_region(cluster: ClusterSettings) -> str:
    if not find_spec("aws_msk_iam_sasl_signer"):
        raise SettingsError("--sasl.mechanism=awsiam needs the msk extra: install lagexporter[msk]")
    in_host = re.search(
        r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", " ".join(cluster.kafka.server)
    )
    region = cluster.sasl.aws_region or (in_host[1] if in_host else "")
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise SettingsError("--sasl.aws-region or AWS_REGION must name a region, such as eu-west-1")
    return region


def _kerberos(properties: dict[str, str], sasl: Sasl) -> None:
    user = properties.pop("sasl.username", None)
    if user:
        principal = f"{user}@{sasl.realm}" if sasl.realm and "@" not in user else user
        properties["sasl.kerberos.principal"] = principal
    password = properties.pop("sasl.password", None)
    if sasl.kerberos_auth_type == "keytabAuth":
        if not sasl.keytab_path:
            raise SettingsError("--sasl.keytab-path is required with --sasl.kerberos-auth-type=keytabAuth")
        read_bytes(sasl.keytab_path, "--sasl.keytab-path")
        properties["sasl.kerberos.keytab"] = str(sasl.keytab_path)
    elif password:
        raise SettingsError(
            "--sasl.password: librdkafka cannot log in to Kerberos with a password; make a keytab with "
            "ktutil, and set --sasl.keytab-path and --sasl.kerberos-auth-type=keytabAuth"
        )
    if " " not in properties.get("sasl.kerberos.kinit.cmd", " "):  # Java names only the program
        del properties["sasl.kerberos.kinit.cmd"]
    if "sasl.kerberos.keytab" not in properties:  # the ticket cache is someone else's to renew
        properties.setdefault("sasl.kerberos.min.time.before.relogin", "0")


def export_kerberos_config(path: Path) -> None:
    """The Kerberos library takes its configuration only from the environment, which workers inherit."""
    read_bytes(path, "--sasl.kerberos-config-path")
    os.environ["KRB5_CONFIG"] = str(path)
