"""The settings that each Kafka cluster has for itself."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lagexporter.settings.addresses import WEB_URL, broker_address
from lagexporter.settings.errors import quoted
from lagexporter.settings.fields import (
    AnyCase,
    Duration,
    Names,
    OptionalPath,
    OptionalSecret,
    OptionalText,
    Pattern,
    Period,
    Section,
    Text,
    as_list,
    setting,
)

OWN_LABELS = frozenset(
    {"address", "client_id", "consumergroup", "host", "id", "partition", "state", "status", "topic", "type"}
)
Mechanism = Literal["plain", "scram-sha256", "scram-sha512", "oauthbearer", "awsiam", "gssapi"]


def _strings(value: object) -> list[str] | None:
    items = as_list(value)
    if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
        return list(items)
    return None


def _comma_list(value: object) -> object:
    items = _strings(value)
    if items is None:
        return value
    return [piece.strip() for item in items for piece in item.split(",") if piece.strip()]


def _label_pairs(value: object) -> object:
    """As in kafka_exporter, a piece without `=` is skipped, and `c=d=e` gives c="d"."""
    items = _strings(value)
    if items is None:
        return value
    pieces = [piece.split("=") for item in items for piece in item.split(",")]
    return {piece[0].strip(): piece[1] for piece in pieces if len(piece) > 1}


def _property_pairs(value: object) -> object:
    if isinstance(value, dict):
        return {key: str(item).lower() if isinstance(item, int) else item for key, item in value.items()}
    items = _strings(value)
    if items is None:
        return value
    if not all("=" in item for item in items):
        raise ValueError("must be KEY=VALUE")
    return {key.strip(): text for key, _, text in (item.partition("=") for item in items)}


def _mechanism(value: object) -> object:
    if not isinstance(value, str):
        return value
    name = value.strip().lower().replace("sha-", "sha")
    return "awsiam" if name == "aws_msk_iam" else name or None


class Kafka(Section):
    """Kafka"""

    server: Annotated[list[Text], BeforeValidator(_comma_list)] = setting(
        [],
        "A bootstrap broker. Required. Repeat it, or give a comma list.",
        "HOST:PORT",
        alias="--bootstrap-server",
        repeated=True,
    )
    config_file: OptionalPath = setting(
        None, "A Java or librdkafka client.properties.", "FILE", alias="--command-config"
    )
    property: Annotated[dict[Text, Text], BeforeValidator(_property_pairs)] = setting(
        {}, "Any librdkafka setting. Repeat it for several.", "KEY=VALUE", repeated=True, repr=False
    )
    name: OptionalText = setting(None, "The kafka_cluster label on all of this cluster's series.", "NAME")
    labels: Annotated[dict[Text, Text], BeforeValidator(_label_pairs)] = setting(
        {}, "Labels to add to every Kafka series.", "K=V,K=V", repeated=True
    )
    timeout: Period = setting(5.0, "How long a broker may stay silent.", "DURATION", le=3000)
    isolation_level: Annotated[Literal["read_uncommitted", "read_committed"], AnyCase] = setting(
        "read_uncommitted", "read_committed measures lag to the last stable offset.", "LEVEL"
    )
    group_calls: Annotated[Literal["auto", "direct", "admin-client"], AnyCase] = setting(
        "auto",
        "direct reads groups in batches, and admin-client one by one. auto is direct wherever that can be used.",
        "PATH",
    )
    version: OptionalText = setting(None, "", "VERSION")
    allow_auto_topic_creation: bool = setting(False, "")

    @field_validator("server")
    @classmethod
    def _addresses(cls, servers: list[str]) -> list[str]:
        for server in servers:
            broker_address(server)
        return servers

    @field_validator("labels")
    @classmethod
    def _label_names(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{quoted(name)} is not a Prometheus label name")
            if name in OWN_LABELS:
                raise ValueError(f"{quoted(name)} clashes with one of the exporter's own labels")
        return labels

    @model_validator(mode="after")
    def _one_cluster_label(self) -> Self:
        if self.name and "kafka_cluster" in self.labels:
            raise ValueError("--kafka.labels: 'kafka_cluster' clashes with the label of the cluster's name")
        return self


class Sasl(Section):
    """SASL towards Kafka"""

    enabled: bool = setting(False, "Log in with SASL.")
    mechanism: Annotated[Mechanism | None, BeforeValidator(_mechanism)] = setting(
        None,
        "plain, scram-sha256, scram-sha512, oauthbearer, awsiam or gssapi. SCRAM-SHA-512 is read too.",
        "NAME",
    )
    username: OptionalText = setting(None, "The user, the OAuth client id or the Kerberos principal.", "NAME")
    password: OptionalSecret = setting(
        None,
        "The password or OAuth client secret. `ps` shows flags: prefer a file or SASL_USER_PASSWORD.",
        "SECRET",
    )
    password_file: OptionalPath = setting(
        None, "A file that holds the password. It may be replaced at any time.", "FILE"
    )
    oauthbearer_token_url: OptionalText = setting(
        None, "The token endpoint for the client-credentials grant.", "URL", repr=False
    )
    oauthbearer_scopes: OptionalText = setting(None, "Scopes to ask for, between commas or spaces.", "SCOPES")
    oauthbearer_ca_file: OptionalPath = setting(
        None, "PEM roots for the token endpoint, in place of the system's.", "FILE"
    )
    oauthbearer_token_file: OptionalPath = setting(
        None, "A file that holds a token, kept fresh by something else.", "FILE"
    )
    aws_region: OptionalText = setting(None, "The region for MSK IAM. AWS_REGION is the fallback.", "REGION")
    service_name: OptionalText = setting(None, "Kerberos: the brokers' service name.", "NAME")
    realm: OptionalText = setting(None, "Kerberos: the realm.", "REALM")
    kerberos_config_path: OptionalPath = setting(None, "Kerberos: krb5.conf.", "FILE")
    keytab_path: OptionalPath = setting(None, "Kerberos: the keytab.", "FILE")
    kerberos_auth_type: OptionalText = setting(
        None, "Kerberos: keytabAuth logs in with the keytab. Otherwise the ticket cache is used.", "TYPE"
    )
    disable_pa_fx_fast: bool = setting(False, "", spelling="disable-PA-FX-FAST")
    handshake: bool = setting(True, "")

    @field_validator("oauthbearer_token_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url and not WEB_URL.fullmatch(url):
            raise ValueError("must be an http:// or https:// URL without credentials")
        return url

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("give --sasl.password or --sasl.password-file, not both")
        if self.oauthbearer_token_url and self.oauthbearer_token_file:
            raise ValueError("give --sasl.oauthbearer-token-url or --sasl.oauthbearer-token-file, not both")
        return self


class Tls(Section):
    """TLS towards Kafka"""

    enabled: bool = setting(False, "Connect to the brokers with TLS.")
    ca_file: OptionalPath = setting(
        None, "PEM roots, in place of the system's: one, a bundle, or a folder of *.crt files.", "FILE"
    )
    cert_file: OptionalPath = setting(None, "The PEM client certificate, for mutual TLS.", "FILE")
    key_file: OptionalPath = setting(None, "Its PEM private key.", "FILE")
    server_name: OptionalText = setting(
        None, "Accepted only if it is the bootstrap host: each broker is verified under its own name.", "NAME"
    )
    insecure_skip_tls_verify: bool = setting(False, "Accept any certificate from the brokers.")


class GroupMetrics(Section):
    timeout: Duration = setting(300.0, "", "DURATION")


class Group(Section):
    """Which groups"""

    filter: Pattern = setting(".*", "Keep the groups that match. RE2 syntax, not anchored.", "REGEX")
    exclude: Pattern = setting("^$", "Drop the groups that match.", "REGEX")
    name: Names = setting(
        [],
        "A group to read even if the broker does not list it. Repeat it for several.",
        "GROUP",
        repeated=True,
    )
    workers: int = setting(100, "", "N")
    metrics: GroupMetrics = Field(default_factory=GroupMetrics)


class Topic(Section):
    """Which topics"""

    filter: Pattern = setting(".*", "Keep the topics that match. RE2 syntax, not anchored.", "REGEX")
    exclude: Pattern = setting("^$", "Drop the topics that match.", "REGEX")
    config: Annotated[list[Text], BeforeValidator(_comma_list)] = setting(
        [],
        "A topic setting to export, such as retention.ms. Repeat it, or give a comma list.",
        "NAME",
        repeated=True,
    )
    workers: int = setting(100, "", "N")


class ClusterSettings(Section):
    """How to reach one cluster, and what to read from it."""

    kafka: Kafka = Field(default_factory=Kafka)
    sasl: Sasl = Field(default_factory=Sasl)
    tls: Tls = Field(default_factory=Tls)
    group: Group = Field(default_factory=Group)
    topic: Topic = Field(default_factory=Topic)
