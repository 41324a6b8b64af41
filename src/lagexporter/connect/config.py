"""From a cluster's settings to the Connection that a worker opens."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lagexporter.connect.guarantees import FORCED
from lagexporter.connect.java import Translation, translate
from lagexporter.connect.leftovers import listed
from lagexporter.connect.paths import PathChoice, obstacle
from lagexporter.connect.sasl import Login, complete_login, for_other_mechanisms, sasl_properties
from lagexporter.connect.tls import apply_tls, check_tls
from lagexporter.connect.tokens import TokenCache
from lagexporter.model.connection import (
    CIPHER_SUITES,
    ONLY_TLS_13,
    Connection,
    CredentialsError,
    join_address,
)
from lagexporter.settings import ClusterSettings, SettingsError
from lagexporter.settings.addresses import broker_address, named_protocol
from lagexporter.settings.errors import key_only
from lagexporter.settings.files import stamp_of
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
    "--sasl.mechanism=gssapi: this build of confluent-kafka has no Kerberos. Use the image's kerberos target, "
    "or in a checkout run: micromamba create --yes --name lagexporter --file deploy/kerberos.yml"
)


@dataclass
class _Plan:
    properties: dict[str, str] = field(repr=False)
    notes: list[str]
    login: Login = field(default_factory=Login)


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
        login = plan.login
        token = self._tokens.token(login.tokens) if login.tokens else None
        files = tuple(stamp_of(path) for key, path in plan.properties.items() if key.endswith(_NAMES_A_FILE))
        return Connection(
            plan.properties,
            token,
            login.extensions,
            self._name,
            direct,
            files,
            login.environment,
            self.paths.fell_back,
        )

    def offline_connection(self) -> Connection:
        """For librdkafka to judge the properties at start, when a token endpoint may be down."""
        plan, direct = self._plan, self.paths.path == "direct"
        return Connection(
            plan.properties, cluster=self._name, direct=direct, environment=plan.login.environment
        )

    def _goes_direct(self, plan: _Plan) -> bool:
        return (
            self.paths.choose(obstacle(plan.properties, has_token=plan.login.tokens is not None)) == "direct"
        )

    def explain_rejection(self, text: str) -> SettingsError:
        """librdkafka's refusal of the properties, in terms of the setting that they came from."""
        if "No provider for SASL mechanism GSSAPI" in text or re.search("sasl.kerberos.*not supported", text):
            return SettingsError(self._prefix + _NO_GSSAPI)
        text = text.removeprefix("Failed to create admin client: ")
        if "ssl.ca.location" not in self._plan.properties:  # The worker hands the roots over as a file.
            text = text.replace("ssl.ca.location", "ssl.ca.pem")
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


def _plan(cluster: ClusterSettings) -> _Plan:
    kafka, notes = cluster.kafka, list[str]()
    in_file = read_properties(kafka.config_file) if kafka.config_file else {}
    in_flags = {key.lower(): value for key, value in kafka.property.items()}
    stated = in_flags.get("security.protocol") or in_file.get("security.protocol") or "PLAINTEXT"
    protocol = _protocol(cluster, stated.upper())
    uses_tls, uses_sasl = protocol.endswith("SSL"), protocol.startswith("SASL")

    file_name = f"{CONFIG_FILE}: {kafka.config_file}"
    # As in Java, the stores and the login of a protection that is off are not even looked at.
    off = ("ssl.",) * (not uses_tls) + ("sasl.",) * (not uses_sasl)
    file = _translated({k: v for k, v in in_file.items() if not k.startswith(off)}, file_name, strict=False)
    overrides = _translated(in_flags, "--kafka.property", strict=True)
    properties = _DEFAULTS | file.properties
    notes += _unused_security(in_file, in_flags, protocol)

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

    _keep_version_limit(properties, overrides.properties)
    properties |= overrides.properties | FORCED
    properties.pop("metadata.broker.list", None)
    properties["bootstrap.servers"] = ",".join(join_address(*broker_address(each)) for each in kafka.server)
    properties["security.protocol"] = protocol
    if uses_tls:
        check_tls(properties, cluster, notes)
    if uses_sasl:
        unused = for_other_mechanisms(properties) - overrides.properties.keys()
        file.ignored += unused & in_file.keys()
        properties = {key: value for key, value in properties.items() if key not in unused}
        notes += _on_password(properties.get("sasl.password", ""))
        login = complete_login(properties, cluster, notes)
    else:
        properties = {
            key: value for key, value in properties.items() if not key.startswith(("sasl.", "aws."))
        }
        login = Login()
    return _Plan(properties, [*_on(file, file_name), *_on(overrides, "--kafka.property"), *notes], login)


def _translated(given: dict[str, str], source: str, *, strict: bool) -> Translation:
    try:
        return translate(given, strict=strict)
    except SettingsError as error:
        raise SettingsError(f"{source}: {error}") from None


def _keep_version_limit(properties: dict[str, str], overrides: dict[str, str]) -> None:
    """The limit to TLS 1.3 travels as a list of cipher suites, which another list would replace in silence."""
    if properties.get(CIPHER_SUITES) == ONLY_TLS_13 != overrides.get(CIPHER_SUITES, ONLY_TLS_13):
        raise SettingsError(
            f"--kafka.property: {CIPHER_SUITES} is for TLS 1.2, which {CONFIG_FILE} rules out"
        )


def _on(translation: Translation, source: str) -> Iterator[str]:
    if names := listed(translation.ignored, translation.ignored_options):
        yield f"{source}: ignored, as they have no effect here: {names}"
    yield from (f"{source}: {warning}" for warning in translation.warnings)


def _on_password(password: str) -> Iterator[str]:
    password = password.rstrip("\r\n")  # settings/notes.py warns of a line break at the end.
    if password != password.strip():
        yield "the SASL password begins or ends with a space, which is taken as part of it"


def _unused_security(in_file: dict[str, str], in_flags: dict[str, str], protocol: str) -> Iterator[str]:
    """Properties that were given for a protection which the protocol does not include."""
    stated = in_file.get("security.protocol", "").upper()
    for part, prefix, effect in (
        ("SSL", "ssl.", "the connection is not encrypted"),
        ("SASL", "sasl.", "no login is made"),
    ):
        given = any(key.startswith(prefix) and value for key, value in (in_file | in_flags).items())
        if part not in protocol and (given or part in stated):
            yield f"security.protocol is {protocol}, so {prefix}* properties do nothing: {effect}"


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
