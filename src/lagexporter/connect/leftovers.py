"""A file is shared with other programs. Like Kafka's own tools, we pass over what is not meant for us."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase

from lagexporter.settings import SettingsError
from lagexporter.settings.errors import key_only

# What librdkafka takes and an AdminClient can use. It is loaded only in the workers, so it cannot be asked here.
_LIBRDKAFKA = """
    api.version.fallback.ms api.version.request api.version.request.timeout.ms bootstrap.servers
    broker.address.family broker.address.ttl broker.version.fallback builtin.features client.dns.lookup client.id
    client.rack client.software.name client.software.version connections.max.idle.ms debug enable.metrics.push
    enable.random.seed enable.sasl.oauthbearer.unsecure.jwt enable.sparse.connections
    enable.ssl.certificate.verification https.ca.location https.ca.pem log.connection.close log.thread.name
    log_level max.in.flight max.in.flight.requests.per.connection message.copy.max.bytes message.max.bytes
    metadata.broker.list receive.message.max.bytes reconnect.backoff.max.ms reconnect.backoff.ms
    retry.backoff.max.ms retry.backoff.ms sasl.kerberos.keytab sasl.kerberos.kinit.cmd
    sasl.kerberos.min.time.before.relogin sasl.kerberos.principal sasl.kerberos.service.name sasl.mechanism
    sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.* sasl.oauthbearer.assertion.file
    sasl.oauthbearer.assertion.jwt.template.file sasl.oauthbearer.assertion.private.key.*
    sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.config sasl.oauthbearer.extensions
    sasl.oauthbearer.grant.type sasl.oauthbearer.metadata.authentication.type sasl.oauthbearer.method
    sasl.oauthbearer.scope sasl.oauthbearer.token.endpoint.url sasl.password sasl.username security.protocol
    socket.connection.setup.timeout.ms socket.keepalive.enable socket.max.fails socket.nagle.disable
    socket.receive.buffer.bytes socket.send.buffer.bytes socket.timeout.ms ssl.ca.certificate.stores
    ssl.ca.location ssl.ca.pem ssl.certificate.location ssl.certificate.pem ssl.cipher.suites ssl.crl.location
    ssl.curves.list ssl.endpoint.identification.algorithm ssl.engine.id ssl.engine.location ssl.key.location
    ssl.key.password ssl.key.pem ssl.providers ssl.sigalgs.list topic.blacklist topic.metadata.propagation.max.ms
    topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.interval.ms topic.metadata.refresh.sparse
""".split()  # noqa: SIM905
# Java shares these names, and takes values beyond librdkafka's limits.
_LIMITS = {
    "connections.max.idle.ms": (0, 2**31 - 1),
    "reconnect.backoff.max.ms": (0, 3_600_000),
    "reconnect.backoff.ms": (0, 3_600_000),
    "retry.backoff.max.ms": (1, 300_000),
    "retry.backoff.ms": (1, 300_000),
    "socket.connection.setup.timeout.ms": (1000, 2**31 - 1),
    "socket.receive.buffer.bytes": (0, 100_000_000),
    "socket.send.buffer.bytes": (0, 100_000_000),
}
_LONGEST_BACKOFF = 10_000  # librdkafka's default for reconnect.backoff.max.ms
_PROTOCOL = "security.protocol"
# As Spring or Connect write it. Confluent's add-ons have clients of their own, often for another cluster.
_PREFIXED_PROTOCOL = re.compile(r"(?!confluent\.)[\w.-]+\.security\.protocol")
_LIKE_A_KEY = re.compile(r"[a-z][a-z0-9_-]{0,30}(\.[a-z0-9_-]{1,30})+|acks|retries")
_MOST_NAMES = 30


def is_librdkafkas(key: str) -> bool:
    return any(fnmatchcase(key, pattern) if "*" in pattern else key == pattern for pattern in _LIBRDKAFKA)


def refuse_slips(properties: dict[str, str], unknown: Collection[str]) -> None:
    """Unknown keys that are no leftovers: ignoring them would drop the encryption, or a part of the login."""
    if _PROTOCOL not in properties:
        asking = [key for key in unknown if re.search("SSL|SASL", properties[key], re.I)]
        prefixed = sorted(filter(_PREFIXED_PROTOCOL.fullmatch, asking))
        for key in prefixed or get_close_matches(_PROTOCOL, asking, n=1, cutoff=0.8):
            raise SettingsError(f"{key[:80]!r} is not a property; did you mean {_PROTOCOL}?")
    unfinished = not properties.get("sasl.jaas.config", ";").endswith(";")
    if unfinished and any(properties[key].endswith(";") or "pass" in key or ";" in key for key in unknown):
        raise SettingsError("sasl.jaas.config: each of its lines but the last must end with a backslash")


def within_limits(properties: dict[str, str]) -> dict[str, str]:
    """Tuning is moved to the nearest value that librdkafka takes."""
    numbers = {
        key: min(max(int(properties[key]), lowest), highest)
        for key, (lowest, highest) in _LIMITS.items()
        if re.fullmatch(r"[+-]?[0-9]{1,19}", properties.get(key, ""))
    }
    if numbers.get("reconnect.backoff.ms", 0) > numbers.get("reconnect.backoff.max.ms", _LONGEST_BACKOFF):
        numbers["reconnect.backoff.max.ms"] = numbers["reconnect.backoff.ms"]
    return properties | {key: str(number) for key, number in numbers.items()}


def listed(ignored: Collection[str], options: Collection[str]) -> str:
    """What does not look like a key is only counted: it may be a secret that has slipped onto a line of its own."""
    keys = set(map(key_only, ignored))
    names = sorted(key for key in keys if _LIKE_A_KEY.fullmatch(key))[:_MOST_NAMES]
    others = len(keys) - len(names)
    names += [f"the JAAS option {option}" for option in options]
    return ", ".join(names + [f"{others} other line{'s' * (others > 1)}"] * bool(others))
