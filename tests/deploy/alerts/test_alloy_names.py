"""The names and labels are those in exporter/exporter.go of grafana/kafka_exporter, at 5e3488a."""

import pytest
import yaml

from deploy.prometheus.generate import ALLOY_NAMES
from tests.support.prometheus import promtool

pytestmark = pytest.mark.tool

G, MILLIS = "kafka_consumergroup_", "kafka_consumer_lag_millis"
GROUP = 'job="integrations/kafka", consumergroup="billing", topic="orders"'


def named(cluster, pod, samples):
    target = f'kafka_cluster="{cluster}", instance="{pod}", pod="{pod}"'
    return {f"{name}{{{GROUP}, {target}, {more}}}": value for name, more, value in samples}


def poll(cluster, pod, lags, seconds):
    by_partition = [(G + "lag", f'partition="{at}"', lag) for at, lag in enumerate(lags)]
    return named(
        cluster, pod, [*by_partition, (G + "lag_sum", "", sum(lags)), (G + "lag_seconds", "", seconds)]
    )


def check(folder, scraped, answers):
    def question(expr, samples):
        expected = [{"labels": series, "value": value} for series, value in samples.items()]
        return {"expr": expr, "eval_time": "0s", "exp_samples": expected}

    story = {
        "interval": "30s",
        "input_series": [{"series": series, "values": str(value)} for series, value in scraped.items()],
        "promql_expr_test": [question(*each) for each in answers.items()],
    }
    (folder / "story.yml").write_text(yaml.safe_dump({"rule_files": [str(ALLOY_NAMES)], "tests": [story]}))
    result = promtool("test", "rules", folder / "story.yml")
    assert result.returncode == 0, result.stdout


def test_the_forks_names_and_labels(tmp_path):
    recorded = [
        (G + "uncommitted_offsets", 'partition="0"', 5),
        (G + "uncommitted_offsets", 'partition="1"', 0),
        (G + "uncomitted_offsets", 'partition="0"', 5),
        (G + "uncomitted_offsets", 'partition="1"', 0),
        (G + "uncommitted_offsets_sum", "", 5),
        (MILLIS, "", 1500),
    ]
    every = '{__name__=~".+_(uncom.+|millis)"}'
    check(tmp_path, poll("east", "a", [5, 0], 1.5), {every: named("east", "a", recorded)})


def test_in_the_dashboards_replicas_count_once_and_clusters_stay_apart(tmp_path):
    scraped = poll("east", "a", [5, 7], 30) | poll("east", "b", [6, 7], 31) | poll("west", "a", [100], 2)
    east, west = (f'{{{GROUP}, kafka_cluster="{name}"}}' for name in ("east", "west"))
    by = "by (job, kafka_cluster, consumergroup, topic)"
    answers = {
        f"sum {by} ({G}uncommitted_offsets)": {east: 13, west: 100},
        f"sum {by} ({G}uncomitted_offsets)": {east: 13, west: 100},
        f"avg {by} ({MILLIS})": {east: 31_000, west: 2000},
    }
    check(tmp_path, scraped, answers)


def test_an_alert_that_takes_either_name_counts_the_lag_once(tmp_path):
    check(tmp_path, poll("east", "a", [5, 7], 30), {f"sum({G}lag or {G}uncommitted_offsets)": {"{}": 12}})
