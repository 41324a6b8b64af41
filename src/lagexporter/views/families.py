"""The Kafka metric families: their names, help texts and values."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from lagexporter.lag.offsets import known, lags
from lagexporter.lag.snapshot import GroupLag, TopicLag, TopicOffsets
from lagexporter.model.reading import TopicReading

Subject = TypeVar("Subject")
Value = TypeVar("Value")


class Family(NamedTuple, Generic[Subject, Value]):
    name: str
    help: str
    value: Callable[[Subject], Value]


BROKERS = "kafka_brokers"
BROKER_INFO = "kafka_broker_info"
TOPIC_PARTITIONS = "kafka_topic_partitions"
TOPIC_CONFIG = "kafka_topic_config"
TOPIC_CONFIG_INFO = "kafka_topic_config_info"
LOG_END = "kafka_topic_partition_current_offset"
INFO = "kafka_consumergroup_info"
STATUS = "kafka_consumergroup_status"
CAUSE = "kafka_consumergroup_cause"
ALERTS = "kafka_consumergroup_alerts"
STUCK_OFFSET = "kafka_consumergroup_stuck_offset"
OWNER = "kafka_consumergroup_partition_owner"

PER_PARTITION: list[Family[TopicReading, Sequence[int | None]]] = [
    Family(LOG_END, "High watermark of the partition.", lambda log: known(log.high_watermarks)),
    Family(
        "kafka_topic_partition_oldest_offset",
        "Log start offset of the partition.",
        lambda log: known(log.starts),
    ),
    Family(
        "kafka_topic_partition_leader",
        "Broker id of the partition's leader.",
        lambda log: known(log.leaders),
    ),
    Family("kafka_topic_partition_replicas", "Replicas of the partition.", lambda log: log.replicas),
    Family("kafka_topic_partition_in_sync_replica", "Replicas that are in sync.", lambda log: log.in_sync),
    Family(
        "kafka_topic_partition_leader_is_preferred",
        "1 if the first replica is the leader.",
        lambda log: log.preferred,
    ),
    Family(
        "kafka_topic_partition_under_replicated_partition",
        "1 if fewer replicas are in sync than are assigned.",
        lambda log: [
            int(in_sync < replicas) for in_sync, replicas in zip(log.in_sync, log.replicas, strict=True)
        ],
    ),
]

PER_GROUP: list[Family[GroupLag, float | None]] = [
    Family(
        "kafka_consumergroup_members",
        "Members of the group.",
        lambda group: None if group.reading.members is None else len(group.reading.members),
    ),
    Family(
        "kafka_consumergroup_idle_members", "Members without a partition.", lambda group: group.idle_members
    ),
    Family(
        "kafka_consumergroup_total_lag", "Lag over all committed partitions.", lambda group: group.total_lag
    ),
    Family(
        "kafka_consumergroup_unknown_partitions",
        "Committed partitions whose end could not be read.",
        lambda group: group.unknown_partitions,
    ),
    Family(
        "kafka_consumergroup_members_needed",
        "Members that would keep up with the input, at the rate that the busy ones show.",
        lambda group: group.members_needed,
    ),
    Family(
        "kafka_consumergroup_rebalances_total",
        "Rebalances seen. Exact where Kafka gives an epoch, and otherwise a lower bound.",
        lambda group: group.rebalances,
    ),
]

# kafka_exporter's own families, which are the only ones that --no-offset.show-all narrows.
PER_GROUP_PARTITION: list[Family[TopicOffsets, Sequence[int | None]]] = [
    Family(
        "kafka_consumergroup_current_offset",
        "Committed offset: the next one to read.",
        lambda row: row.commits.tolist() if row.within_log else known(row.commits),
    ),
    Family(
        "kafka_consumergroup_lag",
        "Log end minus committed offset, as of the last background poll.",
        lags,
    ),
]
SUMS: list[Family[TopicOffsets, float | None]] = [
    Family(
        "kafka_consumergroup_current_offset_sum", "Sum of the committed offsets.", lambda row: row.commit_sum
    ),
    Family("kafka_consumergroup_lag_sum", "Lag over the topic's committed partitions.", lambda row: row.lag),
]

PER_GROUP_TOPIC: list[Family[TopicLag, float | None]] = [
    Family(
        "kafka_consumergroup_uncommitted_partitions",
        "Partitions of an assigned or partly committed topic that have no commit.",
        lambda row: row.offsets.uncommitted_partitions,
    ),
    Family(
        "kafka_consumergroup_uncommitted_backlog",
        "Log end minus log start over the partitions that have no commit.",
        lambda row: row.offsets.uncommitted_backlog,
    ),
    Family(
        "kafka_consumergroup_unassigned_partitions",
        "Committed partitions that no member owns.",
        lambda row: row.offsets.unassigned_partitions,
    ),
    Family(
        "kafka_consumergroup_lost_offsets",
        "Offsets deleted before they were read.",
        lambda row: row.offsets.lost,
    ),
    Family(
        "kafka_consumergroup_ahead_offsets",
        "Offsets by which commits lie beyond the log end, and that will be skipped.",
        lambda row: row.offsets.ahead,
    ),
    Family(
        "kafka_consumergroup_blocked_offsets",
        "Offsets behind an open transaction at which a commit stands.",
        lambda row: row.blocked_offsets,
    ),
    Family(
        "kafka_consumergroup_lag_seconds",
        "The oldest unread record is at least this old.",
        lambda row: row.age.least if row.age else None,
    ),
    Family(
        "kafka_consumergroup_lag_uncertainty_seconds",
        "The oldest unread record is at most this much older than lag_seconds says.",
        lambda row: row.age.uncertainty if row.age else None,
    ),
    Family(
        "kafka_consumergroup_stalled_seconds",
        "Longest time that a partition was seen with a backlog and an unmoved commit.",
        lambda row: row.stalled_seconds,
    ),
    Family(
        "kafka_consumergroup_retention_seconds",
        "The topic's retention time.",
        lambda row: row.retention_seconds,
    ),
    Family(
        "kafka_consumergroup_retention_left_seconds",
        "The oldest unread record will be kept for at least this long.",
        lambda row: row.retention_left_seconds,
    ),
    Family(
        "kafka_consumergroup_time_to_loss_seconds",
        "When the log start will pass a commit, at present rates.",
        lambda row: row.time_to_loss_seconds,
    ),
    Family(
        "kafka_consumergroup_overtaken_total",
        "Polls in which the log start newly passed a commit, or a commit jumped to follow it.",
        lambda row: row.overtaken,
    ),
    Family(
        "kafka_consumergroup_catch_up_seconds",
        "Time to drain the backlog at the recent net rate, while catching up.",
        lambda row: row.catch_up_seconds,
    ),
    Family(
        "kafka_consumergroup_objective_seconds",
        "How old the backlog may be, by the group's policy.",
        lambda row: row.rules.objective,
    ),
    Family(
        "kafka_consumergroup_late",
        "1 if the oldest unread record is provably older than the objective, and 0 if it is provably not.",
        lambda row: None if row.late is None else int(row.late),
    ),
    Family(
        "kafka_consumergroup_late_seconds_total",
        "Time that the group was provably late.",
        lambda row: row.late_seconds,
    ),
    Family(
        "kafka_consumergroup_last_used_timestamp_seconds",
        "When this exporter last saw a member own a partition of the topic, or a commit move.",
        lambda row: row.last_used,
    ),
]

HELP = {
    BROKERS: "Brokers in the cluster's metadata.",
    BROKER_INFO: "A broker's id and advertised address.",
    TOPIC_PARTITIONS: "Partitions of the topic.",
    TOPIC_CONFIG: "A topic setting whose value is a number.",
    TOPIC_CONFIG_INFO: "1 for the value of a topic setting that is no number.",
    **{family.name: family.help for family in PER_PARTITION},
    INFO: "The group's type and state.",
    **{family.name: family.help for family in PER_GROUP},
    **{family.name: family.help for family in PER_GROUP_PARTITION},
    **{family.name: family.help for family in SUMS},
    **{family.name: family.help for family in PER_GROUP_TOPIC},
    STATUS: "1 for the current status of the group on the topic.",
    CAUSE: "1 for the reason why the group is behind on the topic.",
    ALERTS: "1 where a policy limits the alerts: to those of late and lost records, or to none.",
    STUCK_OFFSET: "Where a commit stands, and who owns the partition. For the first few that the cause names.",
    OWNER: "Which member owns the partition.",
}
"""Every family, in the order of the exposition."""


def kind_of(name: str) -> str:
    return "counter" if name.endswith("_total") else "gauge"
