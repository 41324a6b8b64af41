"""Settings from environment variables: our own, kafka_exporter's and Strimzi's."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from lagexporter.settings.errors import SettingsError, suggestion
from lagexporter.settings.layers import Given, Layer, layer_of
from lagexporter.settings.model import ENV_PREFIX
from lagexporter.settings.options import OPTIONS

AMBIENT = {"AWS_REGION": "sasl.aws_region"}
KAFKA_EXPORTER = {
    "SASL_USER_PASSWORD": "sasl.password",
    "SASL_OAUTHBEARER_TOKEN_URL": "sasl.oauthbearer_token_url",
}
STRIMZI = {
    "KAFKA_EXPORTER_KAFKA_SERVER": "kafka.server",
    "KAFKA_EXPORTER_KAFKA_VERSION": "kafka.version",
    "KAFKA_EXPORTER_GROUP_REGEX": "group.filter",
    "KAFKA_EXPORTER_TOPIC_REGEX": "topic.filter",
    "KAFKA_EXPORTER_GROUP_EXCLUDE_REGEX": "group.exclude",
    "KAFKA_EXPORTER_TOPIC_EXCLUDE_REGEX": "topic.exclude",
    "KAFKA_EXPORTER_OFFSET_SHOW_ALL": "offset.show_all",
    "KAFKA_EXPORTER_ENABLE_SARAMA": "log.enable_sarama",
}
STRIMZI_SCRIPT = "/opt/kafka-exporter/kafka_exporter_run.sh"
STRIMZI_FOLDER = Path("/etc/kafka-exporter")
_STRIMZI_VERBOSITY = {"debug": 1, "trace": 2, "1": 1, "2": 2}  # Some releases pass the number.


def named_layer(paths: Mapping[str, str], variables: Mapping[str, str] = os.environ) -> Layer:
    layer: Layer = {}
    for name, path in paths.items():
        layer |= layer_of(path, variables.get(name) or None, name)
    return layer


def own_layer() -> Layer:
    variables = {name.upper(): value for name, value in os.environ.items()}
    _refuse_unknown(variables)
    layer = named_layer({option.variable: path for path, option in OPTIONS.items()}, variables)
    # A variable cannot be repeated. Property values may hold commas, so those go one to a line.
    for path, separator in (("group.name", ","), ("kafka.property", "\n")):
        if given := layer.get(path):
            pieces = [piece.strip() for piece in str(given.value).split(separator)]
            layer[path] = Given([piece for piece in pieces if piece], given.origin)
    return layer


def _refuse_unknown(names: Iterable[str]) -> None:
    known = {option.variable for option in OPTIONS.values()}
    single_underscores = {name.replace("__", "_") for name in known}
    for name in names:
        # Other names with the prefix are left alone: Kubernetes sets LAGEXPORTER_PORT for a Service.
        if name.startswith(ENV_PREFIX) and name not in known and ("__" in name or name in single_underscores):
            raise SettingsError(f"{name}: no such setting{suggestion(name, known)}")


def strimzi_layer() -> Layer:
    """What Strimzi's start script would have turned into flags. The operator always sets the server."""
    if not os.environ.get("KAFKA_EXPORTER_KAFKA_SERVER"):
        return {}
    implied: dict[str, object] = {"web.listen_address": ":9404"}
    if verbosity := _STRIMZI_VERBOSITY.get(os.environ.get("KAFKA_EXPORTER_LOGGING", "").strip().lower()):
        implied["verbosity"] = verbosity
    authority, identity = STRIMZI_FOLDER / "cluster-ca-certs", STRIMZI_FOLDER / "kafka-exporter-certs"
    if authority.is_dir():
        # The whole folder: the file's name differs by release, and a replaced CA stays there for a while.
        implied |= {"tls.enabled": True, "tls.ca_file": authority}
        if identity.is_dir():
            implied["tls.cert_file"] = identity / "kafka-exporter.crt"
            implied["tls.key_file"] = identity / "kafka-exporter.key"
    return {path: Given(value, OPTIONS[path].flag) for path, value in implied.items()} | named_layer(STRIMZI)
