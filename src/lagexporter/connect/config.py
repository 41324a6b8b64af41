"""From a cluster's settings to the Connection that a worker opens."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lagexporter.connect.guarantees import FORCED, read_only
from lagexporter.connect.java import translate
from lagexporter.connect.paths import PathChoice, obstacle
from lagexporter.connect.sasl import (
    TOKEN_URL,
    complete_login,
    export_kerberos_config,
    sasl_properties,
    take_extensions,
)
from lagexporter.connect.tls import apply_tls, check_tls
from lagexporter.connect.tokens import TokenCache, TokenSource
from lagexporter.model.connection import Connection, CredentialsError, join_address
from lagexporter.settings import ClusterSettings, SettingsError
from lagexporter.settings.addresses import broker_address, named_protocol
from lagexporter.settings.errors import key_only
from lagexporter.settings.properties_file import SETTING as CONFIG_FILE
from lagexporter.settings.properties_file import read_properties
from lagexporter.text import printable

_DEFAULTS = {
    "client.id": "lagexporter",
    # Bootstrapping again skips the back-off: 600 connections a second to a listener that hangs up.
    # The reader makes a new client instead, at most once a read.
    "metadata.recovery.strategy": "none",
}
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_CERTIFICATE = "ssl.certificate.pem"
_SECRET_KEY = re.compile(r"password|secret|passphrase|key\.pem|oauthbearer\.config")
_NAMES_A_FILE = (".location", ".keytab", ".file")
_NO_GSSAPI = (
    "--sasl.mechanism=gssapi: this build of confluent-kafka has no Kerberos. Install librdkafka with its "
    "headers and Cyrus SASL's GSSAPI module, then: pip install --force-reinstall --no-binary confluent-kafka "
    "confluent-kafka"
)


@dataclass
class _Plan:
    properties: dict[str, str] = field(repr=False)
    notes: list[str]
    tokens: TokenSource | None = None
    extensions: dict[str, str] = field(default_factory=dict)


class Connector:
    """Layers, lowest first: the properties file, the --tls.* and --sasl.* settings, --kafka.property."""

    def __init__(self, cluster: ClusterSettings) -> None:
        self._cluster = cluster
        self._tokens = TokenCache()
        self._name = cluster.kafka.name or ""
        self._prefix = f"cluster {cluster.kafka.name!r}: " if cluster.kafka.name else ""
        self.paths = PathChoice(cluster.kafka.group_calls)
        try:
            self._plan = _plan(cluster)
            self._goes_direct(self._plan)
            if self.mechanism == "GSSAPI" and cluster.sasl.kerberos_config_path:
                export_kerberos_config(cluster.sasl.kerberos_config_path)
        except SettingsError as error:
            raise SettingsError(f"{self._prefix}{error}") from None
        self.notes = [printable(self._prefix + note) for note in self._plan.notes]

    @property
    def protocol(self) -> str:
        return self._plan.properties["security.protocol"]

    @property
    def mechanism(self) -> str | None:
        return self._plan.properties.get("sasl.mechanism")

    def connection(self) -> Connection:
        """Reads every file again, and renews the token when it is due. Blocks, and is safe across threads."""
        try:
            plan = _plan(self._cluster)
            direct = self._goes_direct(plan)
        except SettingsError as error:
            raise CredentialsError(str(error)) from None
        if plan.properties["security.protocol"] != self.protocol:  # as when the file is caught half written
            raise CredentialsError(f"{CONFIG_FILE}: changing security.protocol takes a restart")
        if _CERTIFICATE in self._plan.properties and _CERTIFICATE not in plan.properties:
            raise CredentialsError("the client certificate is gone; going on without one takes a restart")
        self._plan = plan
        token = self._tokens.token(plan.tokens) if plan.tokens else None
        files = tuple(_version(path) for key, path in plan.properties.items() if key.endswith(_NAMES_A_FILE))
        return Connection(plan.properties, token, plan.extensions, self._name, direct, files)

    def offline_connection(self) -> Connection:
        """For librdkafka to judge the properties at start, when a token endpoint may be down."""
        return Connection(self._plan.properties, cluster=self._name, direct=self.paths.path == "direct")

    def _goes_direct(self, plan: _Plan) -> bool:
        return self.paths.choose(obstacle(plan.properties, has_token=plan.tokens is not None)) == "direct"

    def explain_rejection(self, text: str) -> SettingsError:
        """librdkafka's refusal of the properties, in terms of the setting that they came from."""
        if "No provider for SASL mechanism GSSAPI" in text or re.search("sasl.kerberos.*not supported", text):
            return SettingsError(self._prefix + _NO_GSSAPI)
        text = text.removeprefix("Failed to create admin client: ")
        setting = self._setting_behind(text)
        if unknown := re.search(r'No such configuration property: "(.*)"', text, re.S):
            text = f"{key_only(unknown[1])} is not a property of librdkafka, nor a known one of Java's client"
        for key, value in self._plan.properties.items():
            if _SECRET_KEY.search(key):
                text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "(not shown)", text)
        return SettingsError(f"{self._prefix}{setting}: {text[:400]}")

    def _setting_behind(self, text: str) -> str:
        kafka, tls = self._cluster.kafka, self._cluster.tls
        if any(key.lower() in text for key in kafka.property):
            return "--kafka.property"
        if tls.ca_file and "ssl.ca.pem" in text:
            return f"--tls.ca-file: {tls.ca_file} cannot be used"
        if tls.cert_file and re.search(r"ssl\.(key|certificate)\.pem|[Pp]rivate key", text):
            return "--tls.cert-file and --tls.key-file are not a usable pair"
        return f"{CONFIG_FILE}: {kafka.config_file}" if kafka.config_file else "--kafka.property"


def _version(path: str) -> object:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _plan(cluster: ClusterSettings) -> _Plan:
    kafka, notes = cluster.kafka, list[str]()
    properties = dict(_DEFAULTS)
    if kafka.config_file:
        properties |= _accept(
            read_properties(kafka.config_file), f"{CONFIG_FILE}: {kafka.config_file}", notes
        )
    overrides = _accept(
        {key.lower(): value for key, value in kafka.property.items()}, "--kafka.property", notes
    )
    protocol = _protocol(cluster, (properties | overrides).get("security.protocol", "PLAINTEXT").upper())
    uses_tls, uses_sasl = protocol.endswith("SSL"), protocol.startswith("SASL")
    notes += _unused_security(properties, overrides, protocol)

    if uses_tls:
        apply_tls(properties, cluster, notes)
    elif any(cluster.tls.model_dump().values()):
        notes.append(
            "the other --tls.* settings do nothing without --tls.enabled: the connection is not encrypted"
        )
    if uses_sasl:
        properties |= sasl_properties(cluster.sasl)
    elif cluster.sasl.mechanism or cluster.sasl.username or cluster.sasl.password_file:
        notes.append("the other --sasl.* settings do nothing without --sasl.enabled: no login is made")

    properties |= overrides | FORCED
    properties.pop("metadata.broker.list", None)
    properties["bootstrap.servers"] = ",".join(join_address(*broker_address(each)) for each in kafka.server)
    properties["security.protocol"] = protocol
    if uses_tls:
        check_tls(properties, cluster, notes)
    if not uses_sasl:
        return _Plan({k: v for k, v in properties.items() if not k.startswith(("sasl.", "aws."))}, notes)
    if (password := properties.get("sasl.password", "")) != password.strip():
        notes.append("the SASL password begins or ends with a space, which is taken as part of it")
    if properties.get(TOKEN_URL, "").lower().startswith("http:"):
        notes.append("--sasl.oauthbearer-token-url is not https, so the client secret travels unencrypted")
    tokens = complete_login(properties, cluster)
    return _Plan(properties, notes, tokens, take_extensions(properties) if tokens else {})


def _unused_security(from_file: dict[str, str], overrides: dict[str, str], protocol: str) -> Iterator[str]:
    """Properties that were given for a protection which the protocol does not include."""
    stated = from_file.get("security.protocol", "").upper()
    for part, prefix, effect in (
        ("SSL", "ssl.", "the connection is not encrypted"),
        ("SASL", "sasl.", "no login is made"),
    ):
        given = any(key.startswith(prefix) for key in (from_file | overrides).keys() - _DEFAULTS.keys())
        if part not in protocol and (given or part in stated):
            yield f"security.protocol is {protocol}, so {prefix}* properties do nothing: {effect}"


def _accept(given: dict[str, str], source: str, notes: list[str]) -> dict[str, str]:
    try:
        safe, not_ours = read_only(given)
        properties, without_effect = translate(safe)
    except SettingsError as error:
        raise SettingsError(f"{source}: {error}") from None
    if ignored := sorted({*map(key_only, not_ours), *without_effect}):
        notes.append(f"{source}: ignored, as they have no effect here: {', '.join(ignored)}")
    return properties


def _protocol(cluster: ClusterSettings, stated: str) -> str:
    """Either the flags or the properties can turn TLS or SASL on. Neither can turn the other's off."""
    if stated not in _PROTOCOLS:
        raise SettingsError(f"security.protocol: must be one of {', '.join(_PROTOCOLS)}")
    uses_tls = cluster.tls.enabled or stated.endswith("SSL")
    uses_sasl = cluster.sasl.enabled or stated.startswith("SASL")
    protocol = _PROTOCOLS[2 * uses_sasl + uses_tls]
    for server in cluster.kafka.server:
        named = named_protocol(server)
        if (named.endswith("SSL") and not uses_tls) or (named.startswith("SASL") and not uses_sasl):
            raise SettingsError(
                f"--kafka.server: {server} asks for {named}, but the settings give {protocol}; "
                "see --tls.enabled and --sasl.enabled"
            )
    return protocol
