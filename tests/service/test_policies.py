"""Policies from a settings file, wherever a user sees them."""

import time

import lagexporter
from tests.support.exporter import run
from tests.support.kafka import commit, create_topic, produce, unique

G = "kafka_consumergroup_"
POLICIES = r"""
metrics: {detail: topic, owners: true}
kafka: {labels: {alerts: released}}
policies:
  - {group: ^payments, objective: 30s, detail: partition, labels: {tier: "gold \"%d\"\\"}}
  - {group: ^nightly, objective: 26h, alerts: late}
  - {group: '^(?P<team>[a-z]+)-'}
"""
TIER = 'gold "%d"\\'


def test_labels_objectives_and_lateness_show_everywhere(lab, exporter, tmp_path):
    topic, suffix = create_topic(lab), unique()
    produce(lab, topic, timestamps=[time.time() - 3600] * 5)
    payments, nightly, plain = f"payments-{suffix}", f"nightly-{suffix}", f"0{suffix}"
    for group in payments, nightly, plain:
        commit(lab, group, topic, 1)
    (file := tmp_path / "settings.yaml").write_text(POLICIES)
    flags = "--kafka.server", lab.bootstrap, "--config.file", file, "--group.filter", suffix

    daemon = exporter(*flags, "--topic.filter", topic)
    scrape = daemon.scrape_until(lambda scrape: len(scrape.find(G + "late")) == 2)
    labels = {
        (each.labels.get("team"), each.labels.get("tier")) for each in scrape.find(consumergroup=payments)
    }
    assert labels == {("payments", TIER)}
    assert not any("team" in each.labels for each in scrape.find(consumergroup=plain))
    assert scrape.by("consumergroup", G + "objective_seconds") == {payments: 30, nightly: 26 * 3600}
    assert scrape.by("consumergroup", G + "late") == {payments: 1, nightly: 0}
    assert scrape.by("consumergroup", G + "alerts", alerts="late", exported_alerts="released") == {nightly: 1}
    assert scrape.by("consumergroup", G + "lag") == {payments: 4}
    assert scrape.value("kafka_topic_partition_current_offset") == 5

    document = daemon.get(f"/api/v1/groups/{payments}").json()
    assert (document["late"], document["labels"]) == (True, {"team": "payments", "tier": TIER})
    assert (document["topics"][0]["objective_seconds"], document["topics"][0]["late"]) == (30, True)
    assert daemon.get(f"/api/v1/groups/{plain}").json()["late"] is False

    wide = run("describe", payments, "--wide", *flags).stdout
    assert f"Labels: team=payments, tier={TIER}" in wide
    assert ["30s", "yes"] in [line.split()[-2:] for line in wide.splitlines()]
    settings = {"policies": [{"objective": 60, "labels": {"team": "a"}}]}
    described = lagexporter.describe(plain, bootstrap_servers=lab.bootstrap, settings=settings)
    assert (described.late, described.labels) == (True, {"team": "a"})


def test_a_bad_entry_stops_the_start(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("policies:\n- {labels: {partition: a}}")
    ended = run("--kafka.server=127.0.0.1:1", "--config.file", file)

    assert ended.returncode == 2
    (line,) = ended.stderr.splitlines()
    assert "policies[0]: the label 'partition' clashes" in line
