"""Why a connection failed, and what to change. librdkafka says so only in the texts of its errors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lagexporter.model.connection import ClientError, join_address
from lagexporter.settings import ClusterSettings
from lagexporter.settings.addresses import broker_address
from lagexporter.text import printable

UNVERIFIED = "its CA is unknown, it has expired, or it is for another name"

# "sasl_ssl://host:9093/bootstrap: ..." or "host:9092/1: ...", where 1 is the broker's id.
_BROKER = re.compile(r"(?:\w+://)?(?P<host>[\w.:%\[\]-]+):(?P<port>\d+)(?:/(?P<id>\w+))?: ")
_HUNG_UP = r"[\w.:%\[\]-]+/bootstrap: (?:Disconnected|Receive failed|Send failed)"
_UNRESOLVED = "the name of {broker} does not resolve; {advice}"
_UNREACHABLE = "cannot connect to {broker}: {detail}; {advice}"

# The first rule that fits any error wins: a precise cause comes with vaguer errors in its wake.
_RULES = [
    (
        "sasl",
        r"Unsupported SASL mechanism.*supported mechanisms: ?(?P<detail>[\w,-]*)",
        "{broker} does not offer this SASL mechanism; set --sasl.mechanism to one that it does: {detail}",
    ),
    (
        "sasl",
        r"Request not valid in current SASL state",
        "{broker} does not use SASL; remove --sasl.enabled, or give --kafka.server a SASL listener's port",
    ),
    (
        "sasl",
        r"SASL authentication error.*Access denied",
        "{broker} denied the IAM identity; allow it kafka-cluster:Connect, and check --sasl.aws-region",
    ),
    (
        "sasl",
        r"invalid_token|insufficient_scope|OAUTHBEARER",
        "{broker} refused the token; check its audience, issuer and scopes (--sasl.oauthbearer-scopes)",
    ),
    (
        "sasl",
        r"GSSAPI|Kerberos|kinit",
        "the Kerberos login to {broker} failed; check --sasl.keytab-path, --sasl.username and "
        "--sasl.service-name",
    ),
    (
        "sasl",
        r"SASL authentication error",
        "{broker} refused the login; check --sasl.username and --sasl.password",
    ),
    (
        "tls",
        r"alert (?:certificate \w+|bad certificate|unknown ca|handshake failure)",
        "{broker} wants a client certificate that it trusts; check --tls.cert-file and --tls.key-file",
    ),
    (
        "tls",
        r"certificate verify failed",
        "the certificate of {broker} cannot be verified: " + UNVERIFIED + "; check --tls.ca-file",
    ),
    ("dns", r"Failed to resolve", _UNRESOLVED),
    ("tcp", r"Connect to \S+ failed: (?P<detail>[^(]*[^( ])", _UNREACHABLE),
    ("tcp", r"(?P<detail>timed out) in state (?:TRY_)?CONNECT", _UNREACHABLE),
    (
        "tls",
        r"SSL handshake failed",
        "{broker} does not answer in TLS; remove --tls.enabled, or give --kafka.server a TLS listener's port",
    ),
    (
        "tls",
        rf"(?:^| |sasl_plaintext://){_HUNG_UP}.*state APIVERSION_QUERY|Invalid response size",
        "{broker} hung up on a plaintext request; if it is a TLS listener, set --tls.enabled",
    ),
    (
        "tls",
        rf"ssl://{_HUNG_UP}.*state APIVERSION_QUERY",
        "{broker} hung up after the TLS handshake; if it wants a client certificate that it trusts, check "
        "--tls.cert-file and --tls.key-file",
    ),
    (
        "sasl",
        rf"(?:^| )(?:ssl://)?{_HUNG_UP}.*state UP",
        "{broker} hung up on a request without a login; if it is a SASL listener, set --sasl.enabled",
    ),
    ("kafka", r"timed out", "{broker} accepts connections but does not answer within --kafka.timeout"),
]


@dataclass(frozen=True, slots=True)
class Finding:
    """`step` is dns, tcp, tls, sasl or kafka. One cause always has one message, so that logs can fold it."""

    step: str
    message: str
    address: str = ""
    advertised: bool = False


def diagnose(errors: Sequence[ClientError], cluster: ClusterSettings) -> str | None:
    finding = find_cause(errors, cluster)
    return finding.message if finding else None


def find_cause(errors: Sequence[ClientError], cluster: ClusterSettings) -> Finding | None:
    """A broker's own words are left out: they can echo credentials."""
    texts = sorted(error.text for error in errors)
    for step, pattern, message in _RULES:
        for text in texts:
            if found := re.search(pattern, text):
                broker = _BROKER.search(text)
                address = join_address(broker["host"].strip("[]"), int(broker["port"])) if broker else ""
                return _finding(step, message, address, cluster, found.groupdict().get("detail", ""))
    return None


def unresolved(address: str, cluster: ClusterSettings) -> Finding:
    return _finding("dns", _UNRESOLVED, address, cluster)


def unreachable(address: str, reason: str, cluster: ClusterSettings) -> Finding:
    return _finding("tcp", _UNREACHABLE, address, cluster, reason)


def _finding(step: str, message: str, address: str, cluster: ClusterSettings, detail: str = "") -> Finding:
    broker, advice = address or "the broker", "check --kafka.server, and that the broker is running"
    given = {join_address(*broker_address(each)) for each in cluster.kafka.server}
    if advertised := bool(address) and address not in given:
        broker = f"the advertised address {address}"
        advice = "if that broker is running, correct its advertised.listeners or open the way to that address"
    text = message.format(broker=broker, advice=advice, detail=detail)
    return Finding(step, printable(text), address, advertised)
