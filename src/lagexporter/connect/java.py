"""A Java client's properties, as librdkafka's."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from lagexporter.connect import leftovers
from lagexporter.connect.guarantees import read_only
from lagexporter.connect.jaas import is_class, translate_jaas
from lagexporter.connect.stores import read_keystore, read_truststore
from lagexporter.connect.tls import IDENTIFICATION
from lagexporter.connect.tls_versions import VERSIONS, translate_versions
from lagexporter.settings import SettingsError, pem
from lagexporter.settings.errors import key_only
from lagexporter.settings.fields import check_text

# Tuning for Java's clients, and what concerns only producers, consumers or a schema registry.
_WITHOUT_EFFECT = """
    *.deserializer *.serde *.serializer acks application.id auto.commit.interval.ms
    auto.include.jmx.reporter auto.offset.reset auto.register.schemas basic.auth.* batch.size bearer.auth.*
    bootstrap.resolve.* buffer.memory check.crcs compression.* confluent.* default.api.timeout.ms
    delivery.timeout.ms exclude.internal.topics fetch.* heartbeat.interval.ms interceptor.classes
    internal.leave.group.on.close isolation.level linger.ms max.block.ms max.partition.fetch.bytes
    max.poll.* max.request.size metadata.cluster.check.* metadata.max.idle.ms metadata.recovery.*
    metric.reporters metrics.* partition.assignment.strategy partitioner.* receive.buffer.bytes
    request.timeout.ms retries sasl.kerberos.ticket.renew.* sasl.login.connect.* sasl.login.read.*
    sasl.login.refresh.* sasl.login.retry.* sasl.oauthbearer.*.claim.name sasl.oauthbearer.allow.*
    sasl.oauthbearer.clock.* sasl.oauthbearer.expected.* sasl.oauthbearer.header.urlencode
    sasl.oauthbearer.jwks.* sasl.oauthbearer.jwt.validator.class schema.registry.* send.buffer.bytes
    session.timeout.ms share.* socket.connection.setup.timeout.max.ms specific.avro.reader
    ssl.keymanager.algorithm ssl.protocol ssl.provider
    ssl.secure.random.implementation ssl.trustmanager.algorithm transaction.* use.latest.version
"""
_KAFKA = "org.apache.kafka.common.security."
_AWS = "software.amazon.msk.auth.iam."
_AWS_HANDLERS = (_AWS + "IAMClientCallbackHandler", _AWS + "IAMOAuthBearerLoginCallbackHandler")
_HANDLERS = (
    *_AWS_HANDLERS,
    _KAFKA + "authenticator.SaslClientCallbackHandler",
    _KAFKA + "kerberos.KerberosClientCallbackHandler",
    _KAFKA + "oauthbearer.OAuthBearerLoginCallbackHandler",
    _KAFKA + "oauthbearer.internals.OAuthBearerSaslClientCallbackHandler",
    _KAFKA + "oauthbearer.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler",
    _KAFKA + "oauthbearer.secured.OAuthBearerLoginCallbackHandler",
    "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler",
)
# Keys that name Java code, with the classes whose work is done here too.
_CLASSES = {
    "config.providers": (),
    "sasl.client.callback.handler.class": _HANDLERS,
    "sasl.login.callback.handler.class": _HANDLERS,
    "sasl.login.class": (
        _KAFKA + "authenticator.DefaultLogin",
        _KAFKA + "kerberos.KerberosLogin",
        _KAFKA + "oauthbearer.internals.OAuthBearerRefreshingLogin",
    ),
    "sasl.oauthbearer.jwt.retriever.class": (
        _KAFKA + "oauthbearer.ClientCredentialsJwtRetriever",
        _KAFKA + "oauthbearer.DefaultJwtRetriever",
        _KAFKA + "oauthbearer.FileJwtRetriever",
    ),
    "security.providers": (),
    "ssl.engine.factory.class": (_KAFKA + "ssl.DefaultSslEngineFactory",),
}
_TRANSLATED = {
    *_CLASSES, VERSIONS, "sasl.jaas.config", "ssl.keystore.certificate.chain", "ssl.keystore.key",
    "ssl.keystore.location", "ssl.keystore.password", "ssl.keystore.type", "ssl.truststore.certificates",
    "ssl.truststore.location", "ssl.truststore.password", "ssl.truststore.type",
}  # fmt: skip
_RENAMED = {
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}


@dataclass
class Translation:
    properties: dict[str, str] = field(default_factory=dict, repr=False)
    ignored: list[str] = field(default_factory=list, repr=False)
    ignored_options: list[str] = field(default_factory=list)
    """Of sasl.jaas.config."""
    warnings: list[str] = field(default_factory=list)


def translate(given: dict[str, str], *, strict: bool) -> Translation:
    """`strict` leaves unknown keys in, for librdkafka to refuse. Otherwise they are ignored, as Java does."""
    safe, not_ours = read_only(given, strict=strict)
    properties = {_RENAMED.get(key, key): value for key, value in safe.items()}
    if IDENTIFICATION in properties:  # Java turns the check off with an empty value
        properties[IDENTIFICATION] = properties[IDENTIFICATION].lower() or "none"
    unused = _without_effect(properties) if strict else _left_over(properties)
    properties = {key: value for key, value in properties.items() if key not in unused and value}
    _check_text(properties)

    options: list[str] = []
    if jaas := properties.pop("sasl.jaas.config", None):
        login, options = translate_jaas(jaas)
        properties = login | properties
    if options and strict:
        raise SettingsError(f"sasl.jaas.config: the option {options[0]} cannot be translated; remove it")
    _translate_classes(properties)
    warnings = [*translate_versions(properties), *_translate_stores(properties)]
    properties = properties if strict else leftovers.within_limits(properties)
    return Translation(properties, [*not_ours, *unused], options, warnings)


def _without_effect(properties: dict[str, str]) -> set[str]:
    patterns = _WITHOUT_EFFECT.split()
    if not any(re.search(r"\.assertion\..*(file|pem)$", key) for key, value in properties.items() if value):
        patterns.append("sasl.oauthbearer.assertion.*")  # they shape an assertion, and there is none
    return {key for key in properties if any(fnmatchcase(key, pattern) for pattern in patterns)}


def _left_over(properties: dict[str, str]) -> set[str]:
    unknown = {key for key in properties if key not in _TRANSLATED and not leftovers.is_librdkafkas(key)}
    leftovers.refuse_slips(properties, unknown)
    if properties.get("client.dns.lookup") == "default":  # Java's word before Kafka 3.0
        unknown.add("client.dns.lookup")
    return unknown | _without_effect(properties)


def _check_text(properties: dict[str, str]) -> None:
    for key, value in properties.items():
        try:
            check_text(key + value)
        except ValueError as error:
            raise SettingsError(f"{key_only(key)}: {error}; save the file as UTF-8") from None


def _translate_classes(properties: dict[str, str]) -> None:
    for key, known in _CLASSES.items():
        if not (given := properties.pop(key, "")):
            continue
        if not any(is_class(given, name) for name in known):
            advice = (
                "use --sasl.oauthbearer-token-url, or have the token written to --sasl.oauthbearer-token-file"
                if key.startswith("sasl.")
                else "remove it, and use the --tls.* and --sasl.* settings"
            )
            raise SettingsError(f"{key}: {given[:120]} runs only in Java; {advice}")
        # Beside another mechanism it is a leftover, and that broker must not get an AWS token.
        takes_a_token = properties.get("sasl.mechanism", "OAUTHBEARER").upper() == "OAUTHBEARER"
        if takes_a_token and any(is_class(given, name) for name in _AWS_HANDLERS):
            properties["sasl.mechanism"] = "AWS_MSK_IAM"


def _translate_stores(properties: dict[str, str]) -> list[str]:
    """Returns warnings."""
    warnings = []
    for key in ("ssl.truststore.type", "ssl.keystore.type"):
        if properties.pop(key, "PEM").upper() not in ("PEM", "JKS", "JCEKS", "PKCS12"):
            raise SettingsError(f"{key}: only PEM, PKCS12 and JKS can be read")
    password = properties.pop("ssl.truststore.password", None)
    if location := properties.pop("ssl.truststore.location", None):
        properties["ssl.ca.pem"] = read_truststore(Path(location), password)
    password = properties.pop("ssl.keystore.password", None)
    if location := properties.pop("ssl.keystore.location", None):
        if identity := read_keystore(Path(location), password):
            properties["ssl.certificate.pem"], properties["ssl.key.pem"] = identity
        else:
            warnings.append(
                f"ssl.keystore.location: {location} holds no key, so no client certificate is sent"
            )
    for key, target, extract in (
        ("ssl.truststore.certificates", "ssl.ca.pem", pem.certificates),
        ("ssl.keystore.certificate.chain", "ssl.certificate.pem", pem.certificates),
        ("ssl.keystore.key", "ssl.key.pem", pem.private_key),
    ):
        if text := properties.pop(key, None):
            properties[target] = extract(text, key)
    return warnings
