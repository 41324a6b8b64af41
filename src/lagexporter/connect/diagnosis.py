"""Why a connection or a read failed, and what to change. librdkafka says so only in the texts of its errors.

No advice turns a protection off: a wrong port, or whatever is in the way, looks the same as a broker without it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lagexporter.model.connection import ClientError, join_address
from lagexporter.model.reading import Reading
from lagexporter.settings import ClusterSettings
from lagexporter.settings.addresses import broker_address
from lagexporter.text import printable

UNVERIFIED = "its CA is unknown, it has expired, or it is for another name"

# "sasl_ssl://host:9093/bootstrap: ..." or "host:9092/1: ...", where 1 is the broker's id.
_BROKER = re.compile(r"(?:\w+://)?(?P<host>[\w.:%\[\]-]+):(?P<port>\d+)(?:/(?P<id>\w+))?: ")
_HUNG_UP = r"[\w.:%\[\]-]+/bootstrap: (?:Disconnected|Receive failed|Send failed)"
_NO_TOKEN = re.compile("Failed to (acquire SASL OAUTHBEARER|retrieve (OIDC|JWT)) token")
_LOCAL = re.compile(r"(localhost\.?|127\.[\d.]+|0\.0\.0\.0|\[::1?\]):\d+", re.I)
_SILENT = "{broker} gives no answer within --kafka.timeout; {advice}"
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
        "{broker} does not use SASL, which the settings ask for; give {source} a SASL listener's port",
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
        "{broker} speaks no TLS version that is allowed here; add a newer one to its ssl.enabled.protocols",
    ),
    (
        "tls",
        r"ssl://[\w.-]*_.*?/\w+: SSL handshake failed.*alert illegal parameter",
        "{broker} refused the TLS handshake, since Java takes no underscore in a host name (SNI); give "
        "{source} a name without one, which the broker's certificate holds",
    ),
    (
        "tls",
        r"alert (?:certificate \w+|bad certificate|unknown ca|handshake failure)",
        "{broker} wants a client certificate that it trusts; check --tls.cert-file and --tls.key-file{limits}",
    ),
    (
        "tls",
        r"certificate verify failed",
        "the certificate of {broker} cannot be verified: " + UNVERIFIED + "; check --tls.ca-file, "
        "which must hold the CA's certificate and not only the broker's",
    ),
    ("dns", r"Failed to resolve", _UNRESOLVED),
    ("tcp", r"Connect to \S+ failed: (?P<detail>[^(]*[^( ])", _UNREACHABLE),
    ("tcp", r"(?P<detail>timed out) in state (?:TRY_)?CONNECT", _UNREACHABLE),
    (
        "tls",
        r"SSL handshake failed",
        "{broker} broke off the TLS handshake; check that {source} has a TLS listener's port, and see the "
        "broker's log",
    ),
    (
        "kafka",
        r"/\d+: (?:Disconnected|Receive failed).*state APIVERSION_QUERY",
        "{broker} hangs up; {advice}",
    ),
    (
        "tls",
        rf"(?:^| |sasl_plaintext://){_HUNG_UP}.*state APIVERSION_QUERY|Invalid response size",
        "{broker} hung up on a plaintext request; if it is a TLS listener, set --tls.enabled or correct {source}",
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
    ("kafka", r"timed out", _SILENT),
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


def diagnose(reading: Reading, cluster: ClusterSettings) -> str | None:
    """Why a read is not whole, where the client's errors or the metadata show it."""
    if finding := find_cause(reading.client_errors, cluster):
        return finding.message
    if given_up := reading.silent_brokers & reading.brokers.keys():
        return silent(reading.brokers[min(given_up)], cluster).message
    for _, reason, times, example in reading.problems:
        what = example + (f" (and {times - 1} more)" if times > 1 else "")
        if reason == "leader_not_available":
            return (
                f"{what} has no leader: its broker is down, or lacks a listener of the name that "
                "--kafka.server leads to"
            )
        if reason in ("not_leader_for_partition", "not_coordinator"):
            return f"the wrong broker answered for {what}: {_why_misled(reading.brokers)}"
    return None


def _why_misled(brokers: Mapping[int, str]) -> str:
    """A shared address is no fault by itself, since a gateway may answer for all the brokers behind it."""
    owners: dict[str, int] = {}
    for broker, address in brokers.items():
        if (first := owners.setdefault(address, broker)) != broker:
            shared = f"brokers {first} and {broker} advertise the same address, {printable(address)}"
            return f"{shared}; give each its own in advertised.listeners"
    return "it has just moved or, if this lasts, an address in advertised.listeners leads to another broker"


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


def silent(address: str, cluster: ClusterSettings) -> Finding:
    return _finding("kafka", _SILENT, address, cluster)


def unreachable(address: str, reason: str, cluster: ClusterSettings) -> Finding:
    return _finding("tcp", _UNREACHABLE, address, cluster, reason)


def _finding(step: str, message: str, address: str, cluster: ClusterSettings, detail: str = "") -> Finding:
    broker, advice = address or "the broker", "check --kafka.server, and that the broker is running"
    given = {join_address(*broker_address(each)) for each in cluster.kafka.server}
    if advertised := bool(address) and address not in given:
        broker = f"the advertised address {address}"
        advice = "if that broker is running, correct its advertised.listeners or open the way to that address"
        if _LOCAL.fullmatch(address) and not any(map(_LOCAL.fullmatch, given)):
            advice = "only clients on that broker's own machine can use it; correct its advertised.listeners"
    source = "that broker's advertised.listeners" if advertised else "--kafka.server"
    # A broker gives the same alert when it shares no cipher suite with us.
    has_properties = cluster.kafka.config_file or cluster.kafka.property
    limits = ", or else ssl.enabled.protocols and ssl.cipher.suites" if has_properties else ""
    text = message.format(broker=broker, advice=advice, source=source, detail=detail, limits=limits)
    return Finding(step, printable(text), address, advertised)
