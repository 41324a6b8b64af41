"""The lag metrics of grafana/kafka_exporter, the fork in Grafana Alloy, made from ours."""

from .promql import Record, gauge


def _from_one_exporter(name: str) -> str:
    """With all its labels. An alert in jsonnet-libs sums `lag or uncommitted_offsets`, and would count both."""
    return f"topk without (shard, <<replicaLabels>>) (1, {gauge(name)})"


RECORDS = [
    Record("kafka_consumergroup_uncommitted_offsets", "The lag.", _from_one_exporter("lag")),
    Record(
        "kafka_consumergroup_uncomitted_offsets",
        "The same, as the dashboards of August 2024 spell it.",
        _from_one_exporter("lag"),
    ),
    Record(
        "kafka_consumergroup_uncommitted_offsets_sum",
        "A group's lag on a topic.",
        _from_one_exporter("lag_sum"),
    ),
    Record(
        "kafka_consumer_lag_millis",
        "By topic, not by partition: the age on the partition that is furthest behind in time.",
        f"{_from_one_exporter('lag_seconds')} * 1000",
    ),
]
