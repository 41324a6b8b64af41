"""From flags, variables and YAML to one checked Settings."""

from argparse import Namespace
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from lagexporter.settings import environment
from lagexporter.settings.cluster import ClusterSettings
from lagexporter.settings.compatibility import REFUSED
from lagexporter.settings.errors import SettingsError, quoted, reason_of
from lagexporter.settings.files import MIB
from lagexporter.settings.flags import flag_layer
from lagexporter.settings.layers import Given, Layer, flatten, layer_of, merge, nest
from lagexporter.settings.model import Settings
from lagexporter.settings.notes import notes_on
from lagexporter.settings.policies import Policy, read_policies, refuse_clashes
from lagexporter.settings.properties_file import read_properties

MOST_CLUSTERS = 100
_MOST_TEXT = MIB
_Model = TypeVar("_Model", bound=ClusterSettings)


def load_settings(namespace: Namespace, *, require_server: bool = True) -> Settings:
    """Flags beat variables, which beat the YAML file."""
    given = merge(
        environment.strimzi_layer(),
        environment.named_layer(environment.KAFKA_EXPORTER),
        environment.own_layer(),
        flag_layer(namespace),
    )
    return _build(environment.named_layer(environment.AMBIENT), given, [], [], None, require_server)


def settings_from(mapping: Mapping[str, Any], *, require_server: bool = True) -> Settings:
    """Settings from a mapping shaped like the YAML file. The environment plays no part."""
    return _build({}, *_read_tree(mapping, ""), require_server)


def _build(
    fallback: Layer,
    given: Layer,
    entries: list[Layer],
    policies: list[Policy],
    mirrors: object,
    require_server: bool,
) -> Settings:
    from_file: Layer = {}
    where = ""
    if (file := given.get("config.file")) and isinstance(file.value, str | Path) and file.value:
        from lagexporter.settings.yaml_file import read_yaml  # Only here, as it loads PyYAML.

        path = Path(str(file.value))
        where = f"{path}: "
        from_file, file_entries, file_policies, file_mirrors = _read_tree(read_yaml(path, file.origin), where)
        if "config.file" in from_file:
            raise SettingsError(f"{path}: config.file: one settings file cannot name another")
        _refuse_bloated([from_file, *file_entries])
        entries, policies = entries or file_entries, policies or file_policies
        mirrors = file_mirrors if mirrors is None else mirrors
    top = merge(fallback, from_file, given)
    settings = _validate(Settings, top)
    if settings.verbosity and "log.level" not in top:
        top["log.level"] = Given("debug", "--verbosity")
        settings = _validate(Settings, top)
    if entries:
        clusters = _clusters(top, entries)
        settings = settings.model_copy(update={"clusters": clusters})
    else:
        settings = _with_server(settings, top, required=require_server)
    if mirrors is not None:
        from lagexporter.settings.mirrors import read_mirrors

        names = [cluster.kafka.name for cluster in settings.clusters]
        settings = settings.model_copy(update={"mirrors": read_mirrors(mirrors, where, names)})
    refuse_clashes(policies, {name for cluster in settings.each_cluster() for name in cluster.kafka.labels})
    settings = settings.model_copy(
        update={"policies": policies, "notes": notes_on(settings, [top, *entries])}
    )
    if any(policy.include for policy in policies):
        from lagexporter.settings.includes import find_files, with_files

        return with_files(settings, find_files(settings))
    return settings


def _refuse_bloated(layers: list[Layer]) -> None:
    """The file's own limit is not enough, as every cluster inherits a value of the top level."""
    for layer in layers:
        for given in layer.values():
            if len(str(given.value)) > _MOST_TEXT:
                limit = f"{_MOST_TEXT // MIB} MiB"
                raise SettingsError(
                    f"{given.origin}: more than {limit} of text once its aliases are expanded"
                )


def _read_tree(tree: Mapping[Any, Any], where: str) -> tuple[Layer, list[Layer], list[Policy], object]:
    """The top-level settings, those of each entry of `clusters`, the policies, and `mirrors` as written."""
    rest, policies = _take(tree, "policies")
    rest, mirrors = _take(rest, "mirrors")
    rest, listed = _take(rest, "clusters")
    top = flatten(rest, lambda key: where + key)
    if not isinstance(listed, list | None) or not all(isinstance(entry, Mapping) for entry in listed or []):
        raise SettingsError(f"{where}clusters: must be a list whose entries start with `- name: NAME`")
    if len(listed or []) > MOST_CLUSTERS:
        raise SettingsError(f"{where}clusters: more than the limit of {MOST_CLUSTERS}")
    entries = [_read_entry(entry, f"{where}clusters[{index}].") for index, entry in enumerate(listed or [])]
    return top, entries, read_policies(policies, where), mirrors


def _read_entry(entry: Mapping[Any, Any], where: str) -> Layer:
    rest, name = _take(entry, "name")
    if _take(entry, "policies")[1] is not None:
        raise SettingsError(
            f"{where}policies: set them at the top level, where an entry can name its `cluster`"
        )
    layer = flatten(rest, lambda key: where + key)
    named = layer_of("kafka.name", name, f"{where}name")
    if not (name and named):
        raise SettingsError(f"{where}name: every cluster needs a name")
    for path, given in layer.items():
        if path == "kafka.name":
            raise SettingsError(f"{given.origin}: a cluster in the list is named by its `name` alone")
        if path.partition(".")[0] not in ClusterSettings.model_fields:
            raise SettingsError(f"{given.origin}: applies to all clusters, so set it at the top level")
    return layer | named


def _take(tree: Mapping[Any, Any], wanted: str) -> tuple[dict[Any, Any], Any]:
    rest = dict(tree)
    return rest, next((rest.pop(key) for key in tree if str(key).lower() == wanted), None)


def _clusters(top: Layer, entries: list[Layer]) -> list[ClusterSettings]:
    """Each entry inherits the top level's values key by key. A list or a map is replaced whole."""
    for path in ("kafka.server", "kafka.name"):
        if path in top:
            raise SettingsError(
                f"{top[path].origin}: cannot be combined with `clusters`, where each has its own"
            )
    shared = {
        path: given for path, given in top.items() if path.partition(".")[0] in ClusterSettings.model_fields
    }
    clusters: dict[str | None, ClusterSettings] = {}
    for entry in entries:
        layer, name = merge(shared, entry), entry["kafka.name"]
        where = f"cluster {quoted(name.value)}: "
        cluster = _with_server(_validate(ClusterSettings, layer, where), layer, required=True, where=where)
        if clusters.setdefault(cluster.kafka.name, cluster) is not cluster:
            raise SettingsError(f"{name.origin}: two clusters are named {quoted(name.value)}")
    if len({cluster.sasl.kerberos_config_path for cluster in clusters.values()} - {None}) > 1:
        raise SettingsError(
            "--sasl.kerberos-config-path: all clusters must share one, which lists every realm"
        )
    return list(clusters.values())


def _with_server(cluster: _Model, layer: Layer, *, required: bool, where: str = "") -> _Model:
    """Without --kafka.server, the client properties may name the brokers."""
    kafka = cluster.kafka
    if kafka.server:
        return cluster
    properties = (read_properties(kafka.config_file) if kafka.config_file else {}) | kafka.property
    for key in ("bootstrap.servers", "metadata.broker.list"):
        if properties.get(key, "").strip(", "):
            return _validate(type(cluster), layer | {"kafka.server": Given(properties[key], key)}, where)
    if required:
        raise SettingsError(f"{where}--kafka.server is required: give a broker as HOST:PORT")
    return cluster


def _validate(model: type[_Model], layer: Layer, where: str = "") -> _Model:
    try:
        validated = model.model_validate(nest(layer))
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        reason = reason_of(error["msg"])
        place = ".".join(map(str, error["loc"])) + "."
        origin = next((given.origin for path, given in layer.items() if place.startswith(f"{path}.")), None)
        raise SettingsError(f"{origin}: {reason}" if origin else where + reason) from None
    for path, reason in REFUSED.items():
        if path in layer and attrgetter(path)(validated):
            raise SettingsError(f"{layer[path].origin} is not supported: {reason}")
    return validated
