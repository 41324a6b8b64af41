"""Run with UPDATE_GOLDEN=1 to accept a change to the metrics, and review the diff."""

import gzip
import os
import re
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lagexporter.lag.snapshot import UNCLEAR, Age, Cause, CauseName
from lagexporter.model.reading import NO_LEADER, UNREADABLE, GroupReading, Member
from lagexporter.model.selection import Shard
from lagexporter.views import deflate
from lagexporter.views.exposition import Options, join, render
from lagexporter.views.families import HELP
from lagexporter.views.own_metrics import ClusterState, Served
from lagexporter.views.published import Published
from tests.support.exporter import Scrape
from tests.support.tools import ROOT
from tests.support.world import group_reading, snapshot_of, topic_reading

GOLDEN = Path(__file__).with_name("golden.prom")


def text_of(*rendered):
    return b"".join(deflate.as_text(join(rendered))[1]).decode()


def scrape_of(snapshot, **options):
    return Scrape(text_of(render(snapshot, Options(**options))))


@pytest.fixture
def snapshot():
    topics = [
        topic_reading("orders", [100, 100, 100], [0, 0, 60]),
        topic_reading("payments", [10, UNREADABLE], [0, UNREADABLE], leaders=[1, NO_LEADER]),
    ]
    groups = [
        group_reading("billing", {"orders": [40, None, 10]}, {"orders": [0, 1]}),
        group_reading('odd "name"\\\n', {"orders": [1000, 100, 100], "payments": [4, 4]}),
        group_reading("streams", {"orders": [99, 100, 100]}, type="streams", state="Unknown", members=None),
        GroupReading("denied", failure="denied"),
    ]
    snapshot = snapshot_of(topics, groups)
    rows = snapshot.groups["streams"].topics
    rows[0] = replace(
        rows[0],
        age=Age(120.5, 125.0),
        retention_seconds=3600.0,
        retention_left_seconds=3479.5,
        catch_up_seconds=42.0,
    )
    rules = replace(rows[0].rules, objective=60.0, alerts="late")
    rows[0] = replace(rows[0], rules=rules, late=True, late_seconds=60.5, cause=UNCLEAR)
    snapshot.groups["billing"].members_needed = 2
    stuck = Cause(CauseName.STUCK_PARTITION, {"partitions": [0], "offsets": [40]})
    snapshot.groups["billing"].topics[0].cause = stuck
    return replace(
        snapshot, topic_settings={"orders": {"retention.ms": "-1", "cleanup.policy": "compact,delete"}}
    )


def test_the_exposition_is_the_golden_one(snapshot):
    text = text_of(render(snapshot, Options(owners=True)))
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(text)

    assert text == GOLDEN.read_text()
    golden = Scrape(GOLDEN.read_text())
    assert {sample.name for sample in golden} == set(HELP)
    assert golden.by("partition", "kafka_consumergroup_lag", consumergroup="billing") == {"0": 60, "2": 90}
    assert golden.by("consumergroup", "kafka_consumergroup_total_lag") == {"billing": 150, "streams": 1}


def test_the_metrics_page_lists_exactly_what_is_exported(snapshot):
    snapshot.reading.cluster_id = "abc"
    published = Published(None, snapshot, last_success=1.0, errors=Counter({("ends", "timed_out"): 1}))
    own = Served([ClusterState(published, 0, 0, 0)], True, {"teams/a.yaml": None}).own_metrics()
    samples = Scrape(GOLDEN.read_text() + own)
    exported = {s.name: set(s.labels) for s in samples if not s.name.startswith("process_")}

    rows = re.findall(
        r"^\| `((?:kafka|lagexporter)_\w+)` \|([^|]*)\|", (ROOT / "docs/metrics.md").read_text(), re.M
    )

    assert {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in rows} == exported


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    *[
        st.text(
            st.sampled_from('"\\\nn{}=,# %\t\ré\U0001f600a') | st.characters(codec="utf-8", min_codepoint=1),
            min_size=1,
        )
    ]
    * 3
)
def test_any_name_comes_out_as_it_went_in(group, client, label):
    members = (Member("id", client, "host", {"t": [0]}),)
    snapshot = snapshot_of([topic_reading("t", [5])], [group_reading(group, {"t": [2]}, members=members)])

    scrape = scrape_of(snapshot, labels={"team": label}, owners=True)

    assert {sample.labels.get("consumergroup", group) for sample in scrape} == {group}
    assert {sample.labels["team"] for sample in scrape} == {label}
    assert scrape.value("kafka_consumergroup_partition_owner", client_id=client) == 1


def test_without_show_all_only_kafka_exporters_families_are_narrowed(snapshot):
    everything, narrowed = scrape_of(snapshot), scrape_of(snapshot, show_all=False)

    changed = [s for s in everything if s not in narrowed] + [s for s in narrowed if s not in everything]

    assert narrowed.by("partition", "kafka_consumergroup_lag", consumergroup="billing") == {"0": 60}
    assert narrowed.value("kafka_consumergroup_lag_sum", consumergroup="billing") == 60
    assert {sample.labels["consumergroup"] for sample in changed} == {"billing"}
    assert {sample.name.removeprefix("kafka_consumergroup_") for sample in changed} == {
        "lag", "lag_sum", "current_offset", "current_offset_sum",
    }  # fmt: skip


def test_only_a_few_stuck_partitions_are_named_each_with_its_owner():
    members = (Member("1", 'a "b"', "/one", {"t": [4]}), Member("2", "c", "/two", {"t": [0, 7]}))
    snapshot = snapshot_of(
        [topic_reading("t", [99] * 9)], [group_reading("g", {"t": [9] * 9}, members=members)]
    )
    evidence = {"partitions": [7, 4, 5, 6, 8], "offsets": [17, 14, 15, 16, 18]}
    snapshot.groups["g"].topics[0].cause = Cause(CauseName.REBALANCING, evidence)

    stuck = scrape_of(snapshot, partitions=False).find("kafka_consumergroup_stuck_offset")

    assert [(s.labels["partition"], s.value, s.labels["client_id"], s.labels["host"]) for s in stuck] == [
        ("7", 17, "c", "/two"),
        ("4", 14, 'a "b"', "/one"),
        ("5", 15, "", ""),
    ]


def test_topic_detail_drops_the_per_partition_series_but_for_stuck_ones(snapshot):
    everything = scrape_of(snapshot, owners=True)

    assert scrape_of(snapshot, partitions=False, owners=True) == [
        s for s in everything if "partition" not in s.labels or s.name == "kafka_consumergroup_stuck_offset"
    ]


def test_chosen_groups_keep_their_partitions_and_the_log_ends(snapshot):
    scrape = scrape_of(snapshot, partitions=False, detail_groups="^bill")

    assert {(s.name, s.labels.get("consumergroup")) for s in scrape if "partition" in s.labels} == {
        ("kafka_consumergroup_lag", "billing"),
        ("kafka_consumergroup_current_offset", "billing"),
        ("kafka_consumergroup_stuck_offset", "billing"),
        ("kafka_topic_partition_current_offset", None),
    }


def test_clusters_share_each_familys_header(snapshot):
    text = text_of(*(render(snapshot, Options(labels={"kafka_cluster": name})) for name in "ab"))

    assert text.count("# TYPE kafka_consumergroup_lag gauge") == 1
    assert Scrape(text).by("kafka_cluster", "kafka_consumergroup_total_lag", consumergroup="billing") == {
        "a": 150, "b": 150,
    }  # fmt: skip


def test_the_shard_of_a_name_never_changes():
    owners = [
        next(i for i in range(7) if Shard(i, 7).owns(name)) for name in ("billing", "orders", "grüße", "a")
    ]

    assert owners == [4, 5, 3, 2]


@pytest.mark.parametrize("lines", [0, 1, 3000, 400_000])
def test_segments_join_into_one_gzip_member_and_into_the_same_text(lines):
    texts = [[f"a {n * n}\n" for n in range(lines)], ["é\n"], ["same\n"] * lines]
    segments = [deflate.compress(map(str.encode, text)) for text in texts]
    expected = "".join(map("".join, texts)).encode()

    zipped_length, zipped = deflate.as_gzip(segments)
    plain_length, plain = deflate.as_text(segments)
    zipped, plain = b"".join(zipped), list(plain)

    assert zlib.decompress(zipped, wbits=31) == gzip.decompress(zipped) == b"".join(plain) == expected
    assert (zipped_length, plain_length) == (len(zipped), len(expected))
    assert max(map(len, plain)) <= 256 * 1024
