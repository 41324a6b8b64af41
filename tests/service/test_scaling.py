"""Shards, several clusters, and the settings that change which series there are."""

import json

import yaml

from lagexporter.lab.ports import free_port
from tests.support.exporter import call
from tests.support.kafka import Member, commit, create_topic, unique

# These move with the clock.
TIMES = ("lag_seconds", "lag_uncertainty_seconds", "stalled_seconds", "retention_left_seconds")


def kafka_series(scrape):
    return [
        (sample.name, sorted(sample.labels.items()), None if sample.name.endswith(TIMES) else sample.value)
        for sample in scrape
        if sample.name.startswith("kafka_")
    ]


def test_the_shards_together_equal_one_exporter_and_any_answers_a_probe(lab, exporter):
    stem = unique("shard")
    topics = [create_topic(lab, f"{stem}-{n}", ends=[5, n]) for n in range(5)]
    for n in range(12):
        commit(lab, f"{stem}-{n}", topics[n % 5], [n % 6, 0])
    common = "--kafka.server", lab.bootstrap, "--group.filter", stem, "--topic.filter", stem
    shards = [exporter(*common, f"--shard.index={index}", "--shard.count=3") for index in range(3)]

    parts = [kafka_series(shard.next_poll()) for shard in shards]

    whole = kafka_series(exporter(*common).next_poll())
    assert sorted(series for part in parts for series in part) == sorted(whole)
    assert max(map(len, parts)) < len(whole)
    assert {shard.get(f"/probe/offset?group={stem}-5").status for shard in shards} == {200}


def test_a_cluster_that_is_down_does_not_delay_the_others(lab, exporter, tmp_path):
    group, other, topic = unique(), unique(), create_topic(lab, ends=[5])
    commit(lab, group, topic, 2)
    commit(lab, other, topic, 5)
    clusters = [
        {"name": "down", "kafka": {"server": [f"127.0.0.1:{free_port()}"], "timeout": "9m"}},
        {"name": "east", "kafka": {"server": [lab.bootstrap]}, "group": {"filter": group}},
        {"name": "west", "kafka": {"server": [lab.bootstrap]}, "group": {"filter": other}},
    ]
    file = tmp_path / "settings.yml"
    file.write_text(yaml.safe_dump({"clusters": clusters}))
    daemon = exporter("--config.file", file)

    scrape = daemon.scrape_until(lambda s: len(s.find("kafka_consumergroup_total_lag")) == 2)

    assert scrape.by("kafka_cluster", "lagexporter_up") == {"down": 0, "east": 1, "west": 1}
    assert scrape.by("kafka_cluster", "kafka_consumergroup_total_lag") == {"east": 3, "west": 0}
    assert all("kafka_cluster" in sample.labels for sample in scrape if sample.name.startswith("kafka_"))
    assert daemon.get("/-/ready").status == 200
    probes = [f"group={other}&cluster=west", f"group={other}&cluster=east", f"group={other}"]
    assert [daemon.get(f"/probe/offset?{query}").status for query in probes] == [200, 503, 400]
    described = json.loads(call("describe", "--json", "--config.file", file, "--cluster=east").stdout)
    assert (described["cluster"], [each["group"] for each in described["groups"]]) == ("east", [group])
    assert call("wait", other, "--config.file", file, "--cluster=west").returncode == 0
    assert call("wait", other, "--config.file", file).returncode == 2


def test_detail_and_owners(lab, exporter):
    stem, topic = unique(), create_topic(lab, ends=[5, 5])
    commit(lab, f"{stem}-plain", topic, [1, 1])
    detail = "--metrics.detail=topic", "--metrics.detail-groups=chosen$", "--metrics.owners"
    with Member(lab, f"{stem}-chosen", topic, client_id="app-1") as member:
        member.commit([2, 2])

        scrape = exporter("--kafka.server", lab.bootstrap, "--group.filter", stem, *detail).next_poll()

    assert sorted(scrape.by("consumergroup", "kafka_consumergroup_lag_sum").values()) == [6, 8]
    assert scrape.by("partition", "kafka_consumergroup_lag") == {"0": 3, "1": 3}
    assert scrape.by("partition", "kafka_consumergroup_partition_owner", client_id="app-1") == {
        "0": 1,
        "1": 1,
    }
