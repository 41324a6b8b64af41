"""The metrics of seglo's kafka-lag-exporter, made from ours. They do not depend on the alerts' rules."""

from .promql import Record, block, gauge, highest, series

_NAMES = {"cluster_name": "kafka_cluster", "group": "consumergroup", "member_host": "host"}
_OWNER = "(client_id, host)"


def _record(name: str, why: str, expr: str, *labels: str) -> Record:
    """With `cluster_name` and these of its labels in place of ours, and one series whichever exporters report it."""
    # Its series always have a cluster's name. Without --kafka.name, the job's will do.
    copies = [("cluster_name", "job"), *((label, _NAMES[label]) for label in ("cluster_name", *labels))]
    renamed = "label_replace(" * len(copies) + block(expr)
    renamed += "".join(f',\n"{theirs}", "$1", "{ours}", "(?s)(.+)")' for theirs, ours in copies)
    return Record(name, why, highest(renamed, *(ours for _, ours in copies[1:])))


def _with_owner(name: str) -> str:
    """Only a sole owner is named. A share group's partition has several, and replicas may see different ones."""
    figure, owners = highest(gauge(name)), highest(gauge("partition_owner"))
    owner = f"({owners} and ignoring {_OWNER} count without {_OWNER} ({owners}) == 1)"
    return f"{figure}\n* ignoring {_OWNER} group_left {_OWNER} {owner}\nor ignoring {_OWNER} {figure}"


def _groups_highest(name: str) -> str:
    """The highest of a part would be too low. A group has a total only if all of it was read."""
    return f"max without (topic, partition) ({gauge(name)}) and {gauge('total_lag')}"


RECORDS = [
    _record("kafka_partition_latest_offset", "The log end.", series("kafka_topic_partition_current_offset")),
    _record(
        "kafka_partition_earliest_offset", "The log start.", series("kafka_topic_partition_oldest_offset")
    ),
    _record(
        "kafka_consumergroup_group_offset",
        "The commit. It has member_host and client_id with --metrics.owners.",
        _with_owner("current_offset"),
        "group",
        "member_host",
    ),
    _record(
        "kafka_consumergroup_group_lag", "The lag, likewise.", _with_owner("lag"), "group", "member_host"
    ),
    _record(
        "kafka_consumergroup_group_lag_seconds",
        "By topic, not by partition: the age on the partition that is furthest behind in time.",
        gauge("lag_seconds"),
        "group",
    ),
    _record(
        "kafka_consumergroup_group_topic_sum_lag", "A group's lag on a topic.", gauge("lag_sum"), "group"
    ),
    _record("kafka_consumergroup_group_sum_lag", "A group's lag.", gauge("total_lag"), "group"),
    _record(
        "kafka_consumergroup_group_max_lag",
        "Its highest lag on a partition.",
        _groups_highest("lag"),
        "group",
    ),
    _record(
        "kafka_consumergroup_group_max_lag_seconds",
        "Its highest age.",
        _groups_highest("lag_seconds"),
        "group",
    ),
    _record(
        "kafka_consumergroup_poll_time_ms",
        "How long the slowest exporter's last poll took.",
        f"{series('lagexporter_poll_duration_seconds')} * 1000",
    ),
]
