"""The walk behind `lagexporter check`: each layer on the way to the offsets, up to the first that fails."""

import socket
import ssl
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal, NamedTuple

from lagexporter.connect import diagnosis
from lagexporter.connect.config import Connector
from lagexporter.connect.diagnosis import Finding
from lagexporter.model.connection import (
    Connection,
    CredentialsError,
    DirectLinkError,
    join_address,
    split_address,
)
from lagexporter.model.questions import AskRights, Greet, Greeting, Read, Rights
from lagexporter.model.reading import DENIED, Reading
from lagexporter.model.selection import NameFilter, Selection
from lagexporter.settings import ClusterSettings
from lagexporter.settings.addresses import broker_address
from lagexporter.text import first_few
from lagexporter.views.causes import count
from lagexporter.worker.supervisor import Worker

_MOST_NAMES = 5
_MOST_AT_ONCE = 8
_NOTHING_VISIBLE = (
    "no {kind} is visible: there is none, --{kind}.filter drops all, or Describe on {kind}s is missing"
)


class Line(NamedTuple):
    outcome: Literal["ok", "warning", "failed"]
    step: str
    text: str


class Checkup:
    def __init__(
        self, cluster: ClusterSettings, connector: Connector, worker: Worker, *, read_tail: bool
    ) -> None:
        self._cluster, self._connector, self._worker, self._read_tail = cluster, connector, worker, read_tail
        self._timeout = cluster.kafka.timeout

    def lines(self) -> Iterator[Line]:
        """A failed line is the last."""
        servers = yield from self._bootstrap()
        if not servers:
            return
        try:
            connection = self._connector.connection()
        except CredentialsError as error:
            yield Line("failed", "sasl", str(error))
            return
        greeting = self._greet(connection, ",".join(servers))
        if not greeting.brokers:
            yield from self._refusal(connection, greeting, servers[0])
            return
        yield from self._security()
        for line in self._advertised(connection, greeting):
            yield line
            if line.outcome == "failed":
                return
        yield from self._access(connection)

    def _bootstrap(self) -> Generator[Line, None, list[str]]:
        """The addresses that accept a connection. One is enough, so the others only earn a warning."""
        servers = [join_address(*broker_address(server)) for server in self._cluster.kafka.server]
        with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
            faults = dict(zip(servers, pool.map(self._dial, servers), strict=True))
        for step, success in (("dns", "resolved"), ("tcp", "connected to")):
            failed = {server: fault for server, fault in faults.items() if fault and fault.step == step}
            servers = [server for server in servers if server not in failed]
            if servers:
                yield Line("ok", step, f"{success} {', '.join(servers)}")
            for number, fault in enumerate(failed.values(), 1):
                yield Line("warning" if servers or number < len(failed) else "failed", step, fault.message)
            if not servers:
                break
        return servers

    def _dial(self, address: str) -> Finding | None:
        try:
            socket.create_connection(split_address(address), self._timeout).close()
        except (socket.gaierror, UnicodeError):
            return diagnosis.unresolved(address, self._cluster)
        except OSError as error:
            return diagnosis.unreachable(address, error.strerror or "no answer", self._cluster)
        return None

    def _greet(self, connection: Connection, servers: str) -> Greeting:
        with self._worker.session(connection, self._timeout) as session:
            return session.ask(Greet(servers))

    def _security(self, before: str = "") -> Iterator[Line]:
        """The steps that are known to work, given the one that does not."""
        protocol = self._connector.protocol
        if before in ("", "sasl"):
            yield Line("ok", "tls", "the handshake succeeded" if protocol.endswith("SSL") else "not used")
        if not before:
            used = protocol.startswith("SASL")
            yield Line("ok", "sasl", f"logged in with {self._connector.mechanism}" if used else "not used")

    def _refusal(self, connection: Connection, greeting: Greeting, address: str) -> Iterator[Line]:
        cause = self._cause(connection, greeting, address)
        # Once the client knows the advertised addresses, it lets go of the one that worked.
        if cause.dialled:
            yield from self._security(before="" if cause.advertised else cause.step)
        yield Line("failed", "brokers" if cause.advertised else cause.step, cause.message)

    def _cause(self, connection: Connection, greeting: Greeting, address: str) -> Finding:
        if not (cause := diagnosis.find_cause(greeting.errors, self._cluster)):
            cause = diagnosis.silent(address, self._cluster)
            return replace(cause, message=cause.message + diagnosis.silent_kdc(self._connector.mechanism))
        if diagnosis.UNVERIFIED in cause.message and (
            why := self._certificate_fault(connection, cause.address)
        ):
            return replace(cause, message=f"{cause.message} (OpenSSL: {why})")
        return cause

    def _certificate_fault(self, connection: Connection, address: str) -> str | None:
        """librdkafka does not say why a certificate failed. A handshake of our own does."""
        properties = connection.properties
        try:
            host, port = split_address(address)
            context = ssl.create_default_context(
                cafile=properties.get("ssl.ca.location"), cadata=properties.get("ssl.ca.pem")
            )
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
            with socket.create_connection((host, port), self._timeout) as plain:
                context.wrap_socket(plain, server_hostname=host.removesuffix(".")).close()
        except (OSError, ValueError) as error:
            return error.verify_message if isinstance(error, ssl.SSLCertVerificationError) else None
        return None

    def _advertised(self, connection: Connection, first: Greeting) -> Iterator[Line]:
        def visit(broker: int) -> Line:
            address = first.brokers[broker]
            fault = self._dial(address)
            if not fault:
                greeting = self._greet(connection, address)
                if not greeting.brokers:
                    fault = self._cause(connection, greeting, address)
                elif greeting.cluster_id != first.cluster_id:
                    fault = Finding("", f"{address} belongs to another cluster; correct advertised.listeners")
            if fault:
                return Line("failed", "brokers", f"broker {broker}: {fault.message}")
            return Line("ok", "brokers", f"broker {broker} answers at {address}")

        with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
            lines = list(pool.map(visit, first.brokers))
        yield from sorted(lines, key=lambda line: line.outcome == "failed")

    def _access(self, connection: Connection) -> Iterator[Line]:
        group, topic = self._cluster.group, self._cluster.topic
        selection = Selection(
            NameFilter(group.filter, group.exclude), NameFilter(topic.filter, topic.exclude)
        )
        paths = self._connector.paths
        try:
            reading, rights = self._read(connection, selection)
        except DirectLinkError as error:
            if not paths.fall_back(str(error)):
                yield Line("failed", "read", f"--kafka.group-calls=direct: {error}")
                return
            reading, rights = self._read(replace(connection, direct=False), selection)
        if note := paths.fallback_note():
            yield Line("warning", "read", note)
        if not reading.reached or reading.problems:
            problem = next((f"{each.stage}: {each.reason} ({each.example})" for each in reading.problems), "")
            cause = diagnosis.diagnose(reading, self._cluster)
            yield Line("failed", "read", cause or f"a poll would be incomplete: {problem}")
            return
        denied = [each.name for each in reading.groups if each.failure == DENIED]
        if denied and len(denied) == len(reading.groups):
            yield Line("failed", "acls", f"every group is denied; grant Describe on: {_some(denied)}")
            return
        seen = (
            count(len(reading.brokers), "broker"),
            count(len(reading.topics), "topic"),
            count(len(reading.groups) - len(denied), "group"),
        )
        dropped = reading.filtered_groups
        filtered = f"; the filters drop {count(dropped, 'group')}" if dropped else ""
        yield Line("ok", "acls", f"sees {', '.join(seen)}{filtered}")
        if denied:
            yield Line(
                "warning", "acls", f"denied, so not exported; grant Describe on the groups {_some(denied)}"
            )
        for warning in self._gaps(reading, rights, selection.topics):
            yield Line("warning", "acls", warning)

    def _read(self, connection: Connection, selection: Selection) -> tuple[Reading, Rights]:
        with self._worker.session(connection, self._timeout) as session:
            reading = session.ask(Read(selection, list_groups=True, groups=self._cluster.group.name))
            used = {name for each in reading.groups for name in each.topic_names()}
            return reading, session.ask(AskRights(sorted(used & reading.topics.keys())))

    def _gaps(self, reading: Reading, rights: Rights, wanted: NameFilter) -> Iterator[str]:
        """Kafka hides what may not be described, so a missing right looks like an empty cluster."""
        if not reading.topics:
            yield _NOTHING_VISIBLE.format(kind="topic")
        if not reading.groups:
            yield _NOTHING_VISIBLE.format(kind="group")
        assigned = {name for group in reading.groups for name in group.topic_names() if wanted.keeps(name)}
        if hidden := sorted(assigned - reading.topics.keys()):
            yield f"totals may be too low; grant Describe on the topics {_some(hidden)}"
        if hiding := [group.name for group in reading.groups if group.hides_topics]:
            yield f"totals may be too low; grant Describe on every topic read by {_some(hiding)}"
        if rights.cluster is not None and "DESCRIBE" not in rights.cluster:
            yield "without Describe on the cluster, groups that may not be described are missing in silence"
        if names := [name for name, may in rights.topics.items() if "DESCRIBE_CONFIGS" not in may]:
            yield f"retention_left_seconds needs DescribeConfigs on the topics {_some(names)}"
        if self._read_tail and (names := [name for name, may in rights.topics.items() if "READ" not in may]):
            yield f"--lag.read-tail needs Read on the topics {_some(names)}"


def _some(names: Collection[str]) -> str:
    return first_few([name[:100] for name in sorted(names)], _MOST_NAMES)
