"""A Java client's properties, as librdkafka's. Other keys pass through, for librdkafka to judge."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from lagexporter.connect.jaas import translate_jaas
from lagexporter.connect.stores import read_keystore, read_truststore
from lagexporter.connect.tls import IDENTIFICATION
from lagexporter.settings import SettingsError, pem
from lagexporter.settings.errors import key_only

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
    ssl.enabled.protocols ssl.keymanager.algorithm ssl.protocol ssl.provider
    ssl.secure.random.implementation ssl.trustmanager.algorithm transaction.* use.latest.version
"""
_JAVA_CODE = ("config.providers", "security.providers", "ssl.engine.factory.class", "sasl.login.class")
_HANDLERS = (
    "sasl.client.callback.handler.class",
    "sasl.login.callback.handler.class",
    "sasl.oauthbearer.jwt.retriever.class",
)
# With the mechanism that each implies.
_KNOWN_HANDLERS = {
    "ClientCredentialsJwtRetriever": "",
    "DefaultJwtRetriever": "",
    "FileJwtRetriever": "",
    "IAMClientCallbackHandler": "AWS_MSK_IAM",
    "IAMOAuthBearerLoginCallbackHandler": "AWS_MSK_IAM",
    "JaasClientOauthLoginCallbackHandler": "",
    "OAuthBearerLoginCallbackHandler": "",
}
_RENAMED = {
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}


def translate(given: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """librdkafka's properties, and the keys that were left out because they have no effect."""
    properties = {_RENAMED.get(key, key): value for key, value in given.items()}
    _refuse_untranslatable(properties)
    patterns = _WITHOUT_EFFECT.split()
    if not any(re.search(r"\.assertion\..*(file|pem)$", key) for key, value in properties.items() if value):
        patterns.append("sasl.oauthbearer.assertion.*")  # they shape an assertion, and there is none
    ignored = [key for key in properties if any(fnmatchcase(key, pattern) for pattern in patterns)]
    if IDENTIFICATION in properties:  # Java turns the check off with an empty value
        properties[IDENTIFICATION] = properties[IDENTIFICATION].lower() or "none"
    properties = {key: value for key, value in properties.items() if key not in ignored and value}
    if jaas := properties.pop("sasl.jaas.config", None):
        properties = translate_jaas(jaas) | properties
    _translate_handlers(properties)
    _translate_stores(properties)
    return properties, [key_only(key) for key in ignored]


def _refuse_untranslatable(properties: dict[str, str]) -> None:
    for key in _JAVA_CODE:
        if properties.get(key):
            raise SettingsError(
                f"{key}: runs only in Java; remove it, and use the --tls.* and --sasl.* settings"
            )
    if properties.get("ssl.enabled.protocols", "").strip(", ").lower() == "tlsv1.3":
        raise SettingsError(
            "ssl.enabled.protocols: librdkafka cannot rule out TLS 1.2; require 1.3 on the brokers"
        )
    if properties.keys() & {"username", "password"}:
        raise SettingsError("sasl.jaas.config: each of its lines but the last must end with a backslash")


def _translate_handlers(properties: dict[str, str]) -> None:
    for key in _HANDLERS:
        if handler := properties.pop(key, "").rpartition(".")[2]:
            if handler not in _KNOWN_HANDLERS:
                raise SettingsError(
                    f"{key}: {handler[:80]} runs only in Java; use --sasl.oauthbearer-token-url, "
                    "or have the token written to --sasl.oauthbearer-token-file"
                )
            if mechanism := _KNOWN_HANDLERS[handler]:
                properties["sasl.mechanism"] = mechanism


def _translate_stores(properties: dict[str, str]) -> None:
    for key in ("ssl.truststore.type", "ssl.keystore.type"):
        if properties.pop(key, "PEM").upper() not in ("PEM", "JKS", "JCEKS", "PKCS12"):
            raise SettingsError(f"{key}: only PEM, PKCS12 and JKS can be read")
    password = properties.pop("ssl.truststore.password", None)
    if location := properties.pop("ssl.truststore.location", None):
        properties["ssl.ca.pem"] = read_truststore(Path(location), password)
    password = properties.pop("ssl.keystore.password", None)
    if location := properties.pop("ssl.keystore.location", None):
        properties["ssl.certificate.pem"], properties["ssl.key.pem"] = read_keystore(Path(location), password)
    for key, target, extract in (
        ("ssl.truststore.certificates", "ssl.ca.pem", pem.certificates),
        ("ssl.keystore.certificate.chain", "ssl.certificate.pem", pem.certificates),
        ("ssl.keystore.key", "ssl.key.pem", pem.private_key),
    ):
        if text := properties.pop(key, None):
            properties[target] = extract(text, key)
