"""Every setting. Flags, variable names, YAML keys, --help and the reference are all made from this model.

A setting without a description exists for kafka_exporter's sake: see compatibility.py.
"""

import re
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import re2
from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from lagexporter.model import selection
from lagexporter.model.policies import Entry
from lagexporter.settings.addresses import WEB_URL, listen_address
from lagexporter.settings.cluster import ClusterSettings
from lagexporter.settings.errors import SettingsError, quoted
from lagexporter.settings.fields import (
    AnyCase,
    Duration,
    Names,
    OptionalPath,
    OptionalPattern,
    OptionalText,
    Pattern,
    Period,
    Section,
    Text,
    setting,
)
from lagexporter.settings.policies import Policy

ENV_PREFIX = "LAGEXPORTER_"
_OTHER_ROUTES = re.compile(r"/healthz|/-/healthy|/-/ready|/probe/offset|/api/v1/.*")


class Config(Section):
    """Settings file"""

    file: OptionalPath = setting(
        None, "A YAML file with these settings, nested. Flags and variables beat it.", "FILE"
    )


class Poll(Section):
    """Polling"""

    interval: Period = setting(15.0, "How often Kafka is read. Scrapes never wait for it.", "DURATION")


class Lag(Section):
    """Lag"""

    read_tail: bool = Field(
        default_factory=bool,
        description="Fetch past a commit that stands still, to see whether only transaction markers or "
        "aborted records remain. By default, only on topics where the exporter has Read.",
        json_schema_extra={"metavar": ""},
    )
    tolerance: int = Field(
        default_factory=lambda lag: 0 if lag.get("read_tail") else 1,
        description="Backlog per partition that status and age always ignore. By default, they ignore "
        "only a single offset that may be a transaction marker.",
        json_schema_extra={"metavar": "N"},
        ge=0,
        lt=2**63,
    )
    search_budget: Duration = setting(
        2.0, "Time per poll for looking up the age of backlog. 0 turns that off.", "DURATION"
    )

    @property
    def tails(self) -> Literal["never", "permitted", "always"]:
        if "read_tail" not in self.model_fields_set:
            return "permitted"
        return "always" if self.read_tail else "never"

    @property
    def tolerates_records(self) -> bool:
        return "tolerance" in self.model_fields_set


class Status(Section):
    """Status"""

    window: Period = setting(300.0, "The span over which a group's status is judged.", "DURATION")


class Metrics(Section):
    """Metrics"""

    detail: Annotated[Literal["partition", "topic"], AnyCase] = setting(
        "partition", "topic drops every series that has a partition label.", "LEVEL"
    )
    detail_groups: OptionalPattern = setting(
        None, "With --metrics.detail=topic, the groups that keep their per-partition series.", "REGEX"
    )
    owners: bool = setting(False, "Export which client owns each partition.")


class Offset(Section):
    """Metrics"""

    show_all: bool = setting(
        True,
        "If off, kafka_exporter's families show only the assigned partitions of a group that has members.",
    )


class Shard(Section):
    """Sharding"""

    index: int = setting(0, "Which share this replica exports, from 0.", "N", ge=0)
    count: int = setting(1, "How many replicas share the groups and topics.", "N", ge=1, le=10_000)

    @model_validator(mode="after")
    def _index_within_count(self) -> Self:
        if self.index >= self.count:
            raise ValueError(f"--shard.index ({self.index}) must be below --shard.count ({self.count})")
        return self

    @property
    def own(self) -> selection.Shard:
        return selection.Shard(self.index, self.count)


class StateTls(Section):
    """State"""

    ca_file: OptionalPath = setting(None, "PEM roots for --state.from, in place of the system's.", "FILE")
    cert_file: OptionalPath = setting(None, "The PEM client certificate for --state.from.", "FILE")
    key_file: OptionalPath = setting(None, "Its PEM private key.", "FILE")
    insecure_skip_tls_verify: bool = setting(False, "Accept any certificate from --state.from.")


_FROM = setting(None, "At the start, take over the state of the exporter at this URL.", "URL", repr=False)
if TYPE_CHECKING:
    _WithFrom = Section
else:  # A class's body cannot name a field after a keyword.
    _WithFrom = create_model("_WithFrom", __base__=Section, **{"from": (OptionalText, _FROM)})


class State(_WithFrom):
    """State"""

    file: OptionalPath = setting(
        None, "Remember verdicts through a restart in this file. It is written once a minute.", "FILE"
    )
    tls: StateTls = Field(default_factory=StateTls)

    @property
    def peer(self) -> str | None:
        url: str | None = getattr(self, "from")
        return url


class Probe(Section):
    """Limits of /probe/offset"""

    max_timeout: Period = setting(600.0, "The longest wait that a request may ask for.", "DURATION")
    max_targets: int = setting(100, "The most targets in one request.", "N", ge=1)
    max_waits: int = setting(1000, "The most requests that may wait at once.", "N", ge=1)
    max_groups_per_second: int = setting(
        20, "The most group reads a second that probes may cause.", "N", ge=1
    )


class WebConfig(Section):
    """The exporter's own port"""

    file: OptionalPath = setting(
        None, "Prometheus's web configuration file: TLS and basic authentication.", "FILE"
    )


class Web(Section):
    """The exporter's own port"""

    listen_address: Text = setting(
        ":9308", "Where to listen. No host means every interface, IPv4 and IPv6.", "HOST:PORT"
    )
    telemetry_path: Text = setting("/metrics", "Where the metrics are served.", "PATH")
    enable_lifecycle: bool = setting(False, "Reload the settings on POST /-/reload.")
    config: WebConfig = Field(default_factory=WebConfig)

    @field_validator("listen_address")
    @classmethod
    def _address(cls, address: str) -> str:
        listen_address(address)
        return address

    @field_validator("telemetry_path")
    @classmethod
    def _path(cls, path: str) -> str:
        if not re.fullmatch(r"/[\w./~-]*", path, re.A):
            raise ValueError(f"{quoted(path)} is not a path such as /metrics")
        if _OTHER_ROUTES.fullmatch(path):
            raise ValueError(f"{quoted(path)} is one of the exporter's other routes")
        return path


class ServerTls(Section):
    """The exporter's own port"""

    enabled: bool = setting(False, "Serve HTTPS, on the health routes too.")
    cert_file: OptionalPath = setting(None, "The PEM certificate to serve.", "FILE")
    key_file: OptionalPath = setting(None, "Its PEM private key.", "FILE")
    mutual_auth_enabled: bool = setting(False, "Require a client certificate.")
    ca_file: OptionalPath = setting(None, "PEM roots that sign the clients' certificates.", "FILE")


class Server(Section):
    tls: ServerTls = Field(default_factory=ServerTls)


class Otlp(Section):
    """OpenTelemetry"""

    endpoint: OptionalText = setting(
        None,
        "Also push each poll to this OTLP/HTTP receiver, such as http://collector:4318. Needs the extra `otlp`.",
        "URL",
        repr=False,
    )

    @field_validator("endpoint")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url and not WEB_URL.fullmatch(url):
            raise ValueError(
                "must be an http:// or https:// URL; credentials go in OTEL_EXPORTER_OTLP_HEADERS"
            )
        return url


def _level(value: object) -> object:
    return "warn" if value == "warning" else value


class Log(Section):
    """Logging"""

    level: Annotated[Literal["debug", "info", "warn", "error"], BeforeValidator(_level), AnyCase] = setting(
        "info", "debug, info, warn or error.", "LEVEL"
    )
    format: Annotated[Literal["logfmt", "json"], AnyCase] = setting("logfmt", "logfmt or json.", "FORMAT")
    enable_sarama: bool = setting(False, "Show the Kafka client's own log, which here is librdkafka's.")


class Mirror(Section):
    """An entry of `mirrors`, with its defaults filled in."""

    name: Text
    source: Text
    target: Text
    alias: Text
    offsets_topic: Text
    topics: Pattern | None = None
    connector: Text | None = None

    LEAST_WINDOW: ClassVar[float] = 150.0  # MirrorMaker writes its positions only once a minute.

    def entry(self) -> Entry:
        """The policy that it falls back on, where --status.window is too short for it."""
        return Entry(f"^{re2.escape(self.name)}$", values={"window": self.LEAST_WINDOW})


class Refresh(Section):
    metadata: Duration = setting(30.0, "", "DURATION")


class Concurrent(Section):
    enable: bool = setting(False, "")


class ConsumeLag(Section):
    zookeeper: bool = setting(False, "")


class Use(Section):
    consumelag: ConsumeLag = Field(default_factory=ConsumeLag)


class Zookeeper(Section):
    server: Names = setting([], "", "HOST:PORT", repeated=True)


class Settings(ClusterSettings):
    """The whole process's settings. Its own cluster sections are the one cluster, or what several inherit."""

    poll: Poll = Field(default_factory=Poll)
    lag: Lag = Field(default_factory=Lag)
    status: Status = Field(default_factory=Status)
    metrics: Metrics = Field(default_factory=Metrics)
    offset: Offset = Field(default_factory=Offset)
    shard: Shard = Field(default_factory=Shard)
    state: State = Field(default_factory=State)
    web: Web = Field(default_factory=Web)
    server: Server = Field(default_factory=Server)
    probe: Probe = Field(default_factory=Probe)
    otlp: Otlp = Field(default_factory=Otlp)
    log: Log = Field(default_factory=Log)
    verbosity: int = setting(0, "1 or more means --log.level=debug, unless that is set.", "N", ge=0)
    config: Config = Field(default_factory=Config)
    refresh: Refresh = Field(default_factory=Refresh)
    concurrent: Concurrent = Field(default_factory=Concurrent)
    use: Use = Field(default_factory=Use)
    zookeeper: Zookeeper = Field(default_factory=Zookeeper)

    # Filled by load.py: the `clusters:` list with what each entry inherits, `policies:`, and lines to log once.
    policies: list[Policy] = Field(default_factory=list)
    policy_files: dict[str, str | None] = Field(default_factory=dict)  # Included ones, and what is wrong.
    clusters: list[ClusterSettings] = Field(default_factory=list)
    mirrors: list[Mirror] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)

    def each_cluster(self) -> list[ClusterSettings]:
        sections = {name: getattr(self, name) for name in ClusterSettings.model_fields}
        return self.clusters or [ClusterSettings.model_construct(**sections)]

    def source_of(self, group: str) -> str | None:
        """The cluster on which a mirror of that name appears."""
        return next((mirror.source for mirror in self.mirrors if mirror.name == group), None)

    def cluster(self, name: str | None = None) -> ClusterSettings:
        clusters = self.each_cluster()
        matches = [cluster for cluster in clusters if name in (None, cluster.kafka.name)]
        if len(matches) == 1:
            return matches[0]
        names = ", ".join(cluster.kafka.name for cluster in clusters if cluster.kafka.name)
        if name is None:
            raise SettingsError(f"--cluster: there are several clusters, so name one of: {names}")
        known = f"there are: {names}" if names else "the only one has no --kafka.name"
        raise SettingsError(f"--cluster: no cluster is named {quoted(name)}; {known}")
