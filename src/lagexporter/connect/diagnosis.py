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
_NO_TOKEN = re.compile("Failed to (acquire SASL OAUTHBEARER|retrieve (OIDC|JWT)) token")
_UNRESOLVED = "the name of {broker} does not resolve; {advice}"
_UNREACHABLE = "cannot connect to {broker}: {detail}; {advice}"

# The first rule that fits any error wins: a precise cause comes with vaguer errors in its wake.
_RULES = [
    (
        "sasl",
        r"SASL authentication error.*Too many connects",
        "{broker} takes no more new connections just now (Too many connects); the credentials are not at fault. "
        "MSK limits the IAM logins a second of all clients together: find the client that keeps reconnecting, "
        "or use larger brokers",
    ),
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
        r"SASL authentication error: \[[0-9a-f-]{36}\]",  # MSK starts its refusals with a request id.
        "{broker} refused the IAM login; check --sasl.aws-region, the AWS credentials and this machine's clock",
    ),
    (
        "sasl",
        r"invalid_token|insufficient_scope|OAUTHBEARER",
        "{broker} refused the token; check its audience, issuer and scopes (--sasl.oauthbearer-scopes)",
    ),
    (
        "sasl",
        r"not found in Kerberos database",
        "the KDC does not know the service principal of {broker}; check --sasl.service-name, and that the "
        "broker's principal has this host name",
    ),
    (
        "sasl",
        r"No Kerberos credentials available|Ticket expired|No credentials cache found",
        "there is no valid Kerberos ticket for {broker}; check --sasl.keytab-path and --sasl.username, and that "
        "the KDC of --sasl.kerberos-config-path answers. Without a keytab, run kinit",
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
        r"alert protocol version|unsupported protocol|wrong ssl version",
        "{broker} speaks no TLS version that is allowed here; check ssl.enabled.protocols on both sides",
    ),
    (
        "tls",
        r"alert (?:certificate \w+|bad certificate|unknown ca|handshake failure)",
        "{broker} wants a client certificate that it trusts; check --tls.cert-file and --tls.key-file{limits}",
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
    dialled: bool = True
    """False if it failed before any broker was tried."""


def diagnose(errors: Sequence[ClientError], cluster: ClusterSettings) -> str | None:
    finding = find_cause(errors, cluster)
    return finding.message if finding else None


def find_cause(errors: Sequence[ClientError], cluster: ClusterSettings) -> Finding | None:
    """A broker's own words are left out: they can echo credentials."""
    texts = sorted(error.text for error in errors)
    if finding := _token_fault(texts):
        return finding
    for step, pattern, message in _RULES:
        for text in texts:
            if found := re.search(pattern, text):
                broker = _BROKER.search(text)
                address = join_address(broker["host"].strip("[]"), int(broker["port"])) if broker else ""
                return _finding(step, message, address, cluster, found.groupdict().get("detail", ""))
    return None


def _token_fault(texts: Sequence[str]) -> Finding | None:
    """Where librdkafka gets the token itself. The endpoint's own words are left out too."""
    said = "\n".join(text for text in texts if _NO_TOKEN.search(text))
    if not said:
        return None
    if status := re.search(r"\(([3-5][0-9][0-9])\)$", said, re.M):
        cause = f"the token endpoint answered {status[1]}"
    elif re.search(r"certificate|SSL", said):
        cause = "the token endpoint's certificate cannot be verified (--sasl.oauthbearer-ca-file)"
    elif re.search(r"(?i)connect|resolve|timed out|timeout", said):
        cause = "the token endpoint cannot be reached"
    else:
        cause = "no OAuth token could be had"
    advice = "check sasl.oauthbearer.token.endpoint.url and the other sasl.oauthbearer.* properties"
    return Finding("sasl", f"{cause}, so no broker was asked; {advice}", dialled=False)


def silent_kdc(mechanism: str | None) -> str:
    """To add where nothing answered and nothing failed. librdkafka dials no broker while `kinit` still waits."""
    if mechanism != "GSSAPI":
        return ""
    return " (or else the KDC does not answer; check --sasl.kerberos-config-path)"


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
    # A broker gives the same alert when it shares no cipher suite with us.
    has_properties = cluster.kafka.config_file or cluster.kafka.property
    limits = ", or else ssl.enabled.protocols and ssl.cipher.suites" if has_properties else ""
    text = message.format(broker=broker, advice=advice, detail=detail, limits=limits)
    return Finding(step, printable(text), address, advertised)
