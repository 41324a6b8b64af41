"""Why a connection failed, and what to change. librdkafka says so only in the texts that reach `error_cb`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lagexporter.kafka.connection import ClientError
from lagexporter.settings import ClusterSettings
from lagexporter.settings.addresses import broker_address, join_address
from lagexporter.settings.errors import one_line

# "sasl_ssl://host:9093/bootstrap: ..." or "host:9092/1: ...", where 1 is the broker's id.
_BROKER = re.compile(r"(?:(?P<protocol>\w+)://)?(?P<address>[^\s/]+:\d+)(?:/(?P<id>\w+))?: ")
_ADVERTISED = "correct advertised.listeners on the broker, or open the way to that address"


@dataclass(frozen=True, slots=True)
class Finding:
    """`step` is dns, tcp, tls or sasl. The message is stable from poll to poll, so that logs can fold it."""

    step: str
    message: str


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
        "{broker} does not use SASL; remove --sasl.enabled, or give --kafka.server the port of a SASL listener",
    ),
    (
        "sasl",
        r"invalid_token|insufficient_scope|OAUTHBEARER",
        "{broker} refused the token; check its audience, issuer and scopes (--sasl.oauthbearer-scopes)",
    ),
    (
        "sasl",
        r"SASL.*Access denied",
        "{broker} denied the IAM identity; allow it kafka-cluster:Connect, and check --sasl.aws-region",
    ),
    (
        "sasl",
        r"GSSAPI|Kerberos|kinit",
        "the Kerberos login to {broker} failed; check --sasl.keytab-path, --sasl.username and --sasl.service-name",
    ),
    (
        "sasl",
        r"^_AUTHENTICATION |SASL authentication error",
        "{broker} refused the login; check --sasl.username and --sasl.password",
    ),
    (
        "tls",
        r"certificate required|bad certificate|unknown ca|certificate unknown|certificate expired|handshake failure",
        "{broker} wants a client certificate that it trusts; check --tls.cert-file and --tls.key-file",
    ),
    (
        "tls",
        r"certificate verify failed",
        "the certificate of {broker} cannot be verified: its CA is unknown, it has expired, or it is for another "
        "name; check --tls.ca-file",
    ),
    (
        "tls",
        r"SSL handshake failed|state SSL_HANDSHAKE",
        "{broker} does not answer in TLS; remove --tls.enabled, or give --kafka.server the port of a TLS listener",
    ),
    (
        "tls",
        r"^\S+ (?!\w*ssl://)\S+ (?:Disconnected|Receive failed).*state APIVERSION_QUERY|Invalid response size",
        "{broker} hung up on a plaintext request; if it is a TLS listener, set --tls.enabled",
    ),
    (
        "sasl",
        r"^\S+ (?!sasl_)\S+ .*might require SASL",
        "{broker} hung up on a request without a login; if it is a SASL listener, set --sasl.enabled",
    ),
    ("dns", r"Failed to resolve", "the name of {broker} does not resolve; {advice}"),
    (
        "tcp",
        r"Connect to \S+ failed: (?P<detail>[^(]*[^( ])",
        "cannot connect to {broker}: {detail}; {advice}",
    ),
    ("tcp", r"timed out in state (?:TRY_)?CONNECT", "cannot connect to {broker}: no answer; {advice}"),
    ("tcp", r"timed out", "{broker} accepts connections but does not answer within --kafka.timeout"),
]


def diagnose(errors: Sequence[ClientError], cluster: ClusterSettings) -> str | None:
    finding = find_cause(errors, cluster)
    return finding.message if finding else None


def find_cause(errors: Sequence[ClientError], cluster: ClusterSettings) -> Finding | None:
    """A broker's own words are left out: they can echo credentials."""
    ordered = sorted(errors, key=lambda error: error.text)
    for step, pattern, message in _RULES:
        for error in ordered:
            if found := re.search(pattern, f"{error.code} {error.text}"):
                broker, advice = _subject(error.text, cluster)
                return Finding(
                    step, one_line(message.format(broker=broker, advice=advice, **found.groupdict()))
                )
    return None


def _subject(text: str, cluster: ClusterSettings) -> tuple[str, str]:
    found = _BROKER.search(text)
    if not found:
        return "the broker", "check --kafka.server"
    address = found["address"]
    if found["id"] == "bootstrap" or address in {
        join_address(*broker_address(s)) for s in cluster.kafka.server
    }:
        return address, "check --kafka.server, and that the broker is running"
    return f"the advertised address {address}", f"if that broker is running, {_ADVERTISED}"
