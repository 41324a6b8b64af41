"""kafka-lag-exporter's names. The expected names and labels are those of its Metrics.scala, after 0.8.2."""

import pytest
import yaml

from deploy.prometheus.generate import OLD_NAMES
from tests.support.prometheus import promtool

pytestmark = pytest.mark.tool

G, OLD = "kafka_consumergroup_", "kafka_consumergroup_group_"
OURS = 'consumergroup="a\\nb", team="pay"'
THEIRS = 'group="a\\nb", team="pay"'
POLL = {
    ("kafka_topic_partition_current_offset", 'topic="orders", partition="0"'): 15,
    ("kafka_topic_partition_oldest_offset", 'topic="orders", partition="0"'): 2,
    (G + "current_offset", f'{OURS}, topic="orders", partition="0"'): 10,
    (G + "lag", f'{OURS}, topic="orders", partition="0"'): 5,
    (G + "lag", f'{OURS}, topic="orders", partition="1"'): 7,
    (G + "lag", f'{OURS}, topic="refunds", partition="0"'): 1,
    (G + "lag_sum", f'{OURS}, topic="orders"'): 12,
    (G + "lag_seconds", f'{OURS}, topic="orders"'): 30,
    (G + "lag_seconds", f'{OURS}, topic="refunds"'): 40,
    (G + "total_lag", OURS): 13,
    ("lagexporter_poll_duration_seconds", ""): 0.25,
}
RECORDED = {
    ("kafka_partition_latest_offset", 'topic="orders", partition="0"'): 15,
    ("kafka_partition_earliest_offset", 'topic="orders", partition="0"'): 2,
    (OLD + "offset", f'{THEIRS}, topic="orders", partition="0"'): 10,
    (OLD + "lag", f'{THEIRS}, topic="orders", partition="0"'): 5,
    (OLD + "lag", f'{THEIRS}, topic="orders", partition="1"'): 7,
    (OLD + "lag", f'{THEIRS}, topic="refunds", partition="0"'): 1,
    (OLD + "topic_sum_lag", f'{THEIRS}, topic="orders"'): 12,
    (OLD + "lag_seconds", f'{THEIRS}, topic="orders"'): 30,
    (OLD + "lag_seconds", f'{THEIRS}, topic="refunds"'): 40,
    (OLD + "sum_lag", THEIRS): 13,
    (OLD + "max_lag", THEIRS): 7,
    (OLD + "max_lag_seconds", THEIRS): 40,
    (G + "poll_time_ms", ""): 250,
}


def named(samples, target):
    return {f'{name}{{job="lag", {target}, {labels}}}': value for (name, labels), value in samples.items()}


def check(folder, scraped, recorded, names=".+"):
    every = f'{{cluster_name!="", __name__=~"{names}"}}'
    samples = [{"labels": series, "value": value} for series, value in recorded.items()]
    story = {
        "interval": "30s",
        "input_series": [{"series": series, "values": str(value)} for series, value in scraped.items()],
        "promql_expr_test": [{"expr": every, "eval_time": "0s", "exp_samples": samples}],
    }
    (folder / "story.yml").write_text(yaml.safe_dump({"rule_files": [str(OLD_NAMES)], "tests": [story]}))
    result = promtool("test", "rules", folder / "story.yml")
    assert result.returncode == 0, result.stdout


def test_replicas_count_once_and_clusters_stay_apart(tmp_path):
    scraped, recorded = {}, {}
    for cluster, factor in [("east", 1), ("west", 2)]:
        poll, expected = ({key: value * factor for key, value in each.items()} for each in [POLL, RECORDED])
        for replica in "ab":
            scraped |= named(poll, f'kafka_cluster="{cluster}", instance="{replica}", pod="{replica}"')
        recorded |= named(expected, f'cluster_name="{cluster}"')
    check(tmp_path, scraped, recorded)


def test_a_cluster_without_a_name_takes_the_jobs(tmp_path):
    check(tmp_path, named(POLL, 'instance="a"'), named(RECORDED, 'cluster_name="lag"'))


def test_a_group_that_was_read_in_part_has_no_maximum_and_no_sum(tmp_path):
    poll = {key: value for key, value in POLL.items() if key[0] != G + "total_lag"}
    left = {key: value for key, value in RECORDED.items() if key[1] != THEIRS}
    check(tmp_path, named(poll, 'instance="a"'), named(left, 'cluster_name="lag"'))


def test_only_a_sole_owner_is_named(tmp_path):
    def partition(number):
        return f'topic="orders", partition="{number}"'

    poll = {(G + "lag", f"{OURS}, {partition(each)}"): 5 for each in range(3)}
    for number, client in [(0, "x"), (1, "y"), (1, "z")]:
        poll[
            G + "partition_owner", f'{OURS}, {partition(number)}, client_id="{client}", host="/{client}"'
        ] = 1
    owners = [', client_id="x", member_host="/x"', "", ""]
    recorded = {(OLD + "lag", f"{THEIRS}, {partition(at)}{owner}"): 5 for at, owner in enumerate(owners)}
    check(tmp_path, named(poll, 'instance="a"'), named(recorded, 'cluster_name="lag"'), OLD + "lag")
