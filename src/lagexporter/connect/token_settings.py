"""Where an OAUTHBEARER token comes from: the flags, or Java's, Strimzi's or librdkafka's properties."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lagexporter.connect.stores import read_truststore
from lagexporter.connect.tokens import TokenFile, TokenSource
from lagexporter.settings import ClusterSettings, SettingsError, pem
from lagexporter.settings.addresses import WEB_URL
from lagexporter.settings.files import read_secret

PREFIX = "sasl.oauthbearer."
TOKEN_URL = PREFIX + "token.endpoint.url"
UNSIGNED_SUBJECT, UNSIGNED_SCOPE = "oauth.unsigned.subject", "oauth.unsigned.scope"
# The JAAS options of Strimzi's handler that librdkafka has no property for.
STRIMZI_KEYS = (
    "oauth.access.token", "oauth.access.token.location", "oauth.audience", "oauth.client.assertion",
    "oauth.client.assertion.location", "oauth.client.assertion.type", "oauth.client.credentials.grant.type",
    "oauth.max.token.expiry.seconds", "oauth.password.grant.password", "oauth.password.grant.username",
    "oauth.refresh.token", "oauth.refresh.token.location", "oauth.ssl.endpoint.identification.algorithm",
    "oauth.ssl.truststore.certificates", "oauth.ssl.truststore.location", "oauth.ssl.truststore.password",
    "oauth.ssl.truststore.type",
)  # fmt: skip
# With any other OAuth property (assertions, unsecured tokens), librdkafka gets the token itself.
_OWN_OAUTH = {"method", "client.id", "client.secret", "scope", "token.endpoint.url", "extensions"}
_JWT_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_ON_THIS_MACHINE = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?(/\S*)?", re.I)


def take_options(properties: dict[str, str]) -> dict[str, str]:
    keys = (*STRIMZI_KEYS, UNSIGNED_SUBJECT, UNSIGNED_SCOPE)
    return {key: properties.pop(key) for key in keys if key in properties}


def token_source(
    properties: dict[str, str], options: dict[str, str], cluster: ClusterSettings, notes: list[str]
) -> TokenSource | None:
    """None if librdkafka gets the token itself. Otherwise the properties for that are taken out."""
    sasl = cluster.sasl
    if properties.get(TOKEN_URL, "").lower().startswith("http:"):
        notes.append("--sasl.oauthbearer-token-url is not https, so the client secret travels unencrypted")
    if not sasl.oauthbearer_token_file and _leave_to_librdkafka(properties, options):
        if sasl.oauthbearer_ca_file:
            properties["https.ca.location"] = str(sasl.oauthbearer_ca_file)
        return None
    given = _given(properties)
    for name in given.keys() - {"extensions"}:
        del properties[PREFIX + name]
    client_id = properties.pop("sasl.username", None) or given.get("client.id")
    secret = properties.pop("sasl.password", None) or given.get("client.secret", "")
    url = given.get("token.endpoint.url", "")
    if ready := _ready_token(url, options, cluster):
        return ready
    url = _web_address(url)
    if not client_id:
        raise SettingsError("--sasl.username, the OAuth client id, is required with a token URL")
    any_name = options.get("oauth.ssl.endpoint.identification.algorithm") == ""
    if any_name:
        notes.append("the token endpoint's host name is not verified")

    from lagexporter.connect.oauth import ClientCredentials

    return ClientCredentials(
        url,
        client_id,
        secret,
        given.get("scope", ""),
        _roots(properties, options, cluster),
        cluster.kafka.timeout,
        form=tuple(_form(options, has_secret=bool(secret)).items()),
        checks_name=not any_name,
        longest_life=_longest_life(options),
    )


def _given(properties: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(PREFIX): value for key, value in properties.items() if key.startswith(PREFIX)}


def _leave_to_librdkafka(properties: dict[str, str], options: dict[str, str]) -> bool:
    has_source = TOKEN_URL in properties or any(key.startswith("oauth.access.token") for key in options)
    if UNSIGNED_SUBJECT in options and not has_source:  # what Java does when it is given no handler
        scope = f" scope={options[UNSIGNED_SCOPE]}" if UNSIGNED_SCOPE in options else ""
        properties[PREFIX + "config"] = f"principal={options[UNSIGNED_SUBJECT]}{scope}"
        properties["enable.sasl.oauthbearer.unsecure.jwt"] = "true"
    grant = PREFIX + "grant.type"
    if properties.get(grant, "").lower() == "client_credentials" and _roots_are_a_file(properties):
        del properties[grant]  # the default, and the grant that we make
    given = _given(properties)
    foreign = given.keys() - _OWN_OAUTH
    if foreign and given.get("method", "").lower() != "oidc" and "config" not in given:
        raise SettingsError(
            f"{PREFIX}{min(foreign)}: cannot be translated; use librdkafka's own "
            f"properties with {PREFIX}method=oidc, or --sasl.oauthbearer-token-file"
        )
    return bool(foreign)


def _roots_are_a_file(properties: dict[str, str]) -> bool:
    """librdkafka also takes a folder, or the word `probe`."""
    return "https.ca.location" not in properties or Path(properties["https.ca.location"]).is_file()


def _ready_token(url: str, options: dict[str, str], cluster: ClusterSettings) -> TokenFile | None:
    if path := cluster.sasl.oauthbearer_token_file:
        return TokenFile.read(path, "--sasl.oauthbearer-token-file")
    if not cluster.sasl.oauthbearer_token_url and (token := _text_or_file(options, "oauth.access.token")):
        return TokenFile(
            "oauth.access.token" + ".location" * ("oauth.access.token.location" in options), token
        )
    if url.startswith("file:/"):
        return TokenFile.read(Path(unquote(urlsplit(url).path)), TOKEN_URL)
    return None


def _web_address(url: str) -> str:
    if not url:
        raise SettingsError(
            "--sasl.oauthbearer-token-url or --sasl.oauthbearer-token-file is required with OAUTHBEARER"
        )
    # librdkafka takes a missing scheme for http, which Google's local token server relies on.
    # For any other host that guess would send the secret over the network in the clear.
    if _ON_THIS_MACHINE.fullmatch(url):
        return f"http://{url}"
    if not WEB_URL.fullmatch(url):
        raise SettingsError(
            f"{TOKEN_URL}: must start with https://, http:// or file:, and hold no credentials"
        )
    return url


def _form(options: dict[str, str], *, has_secret: bool) -> dict[str, str]:
    """The fields of the token request. Of several ways to log in, the first here wins, as in Strimzi."""
    form = {
        "grant_type": options.get("oauth.client.credentials.grant.type"),
        "audience": options.get("oauth.audience"),
    }
    if refresh_token := _text_or_file(options, "oauth.refresh.token"):
        form |= {"grant_type": "refresh_token", "refresh_token": refresh_token}
    elif user := options.get("oauth.password.grant.username"):
        if not (password := options.get("oauth.password.grant.password")):
            raise SettingsError("sasl.jaas.config: oauth.password.grant.password is required with a username")
        form |= {"grant_type": "password", "username": user, "password": password}
    elif not has_secret and (assertion := _text_or_file(options, "oauth.client.assertion")):
        kind = options.get("oauth.client.assertion.type", _JWT_ASSERTION)
        form |= {"client_assertion": assertion, "client_assertion_type": kind}
    return {name: value for name, value in form.items() if value}


def _text_or_file(options: dict[str, str], key: str) -> str | None:
    if path := options.get(f"{key}.location"):
        return read_secret(Path(path), f"{key}.location").strip()
    return options.get(key)


def _longest_life(options: dict[str, str]) -> float | None:
    stated = options.get("oauth.max.token.expiry.seconds", "0")
    if not re.fullmatch(r"-?[0-9]{1,10}", stated):
        raise SettingsError("sasl.jaas.config: oauth.max.token.expiry.seconds must be a whole number")
    return int(stated) if int(stated) > 0 else None


def _roots(properties: dict[str, str], options: dict[str, str], cluster: ClusterSettings) -> str | None:
    inline, location = properties.pop("https.ca.pem", None), properties.pop("https.ca.location", None)
    if path := cluster.sasl.oauthbearer_ca_file or location:
        return pem.read_certificates(Path(path), "--sasl.oauthbearer-ca-file")
    store = "oauth.ssl.truststore"
    if text := options.get(f"{store}.certificates"):
        return pem.certificates(text, f"{store}.certificates")
    if path := options.get(f"{store}.location"):
        return read_truststore(Path(path), options.get(f"{store}.password"), store)
    return inline
