"""Age and status where the records' timestamps can be set. Long spans are in tests/lag, on a fake clock."""

import json
import time

import pytest

from tests.lag.age.bounds import assert_brackets, gauge
from tests.support import kafka
from tests.support.exporter import call
from tests.support.kafka import Member, commit, create_topic, produce, unique
from tests.support.segments import produce_stamped, topic_in_segments
from tests.support.transactions import transact

HOUR = 3600


@pytest.fixture
def group():
    return unique("group")


@pytest.fixture
def watch(lab, exporter, group):
    return lambda *args: exporter("--kafka.server", lab.bootstrap, "--group.filter", group, *args)


def status(scrape):
    return next((sample.labels["status"] for sample in scrape.find("kafka_consumergroup_status")), None)


@pytest.mark.parametrize(("committed", "hours"), [(20, 4), (24, 0.5), (500_000, 0.5)])
def test_one_record_an_hour_and_then_a_million(lab, group, watch, million, committed, hours):
    topic, now = million
    commit(lab, group, topic, committed)

    scrape = assert_brackets(watch(), now - hours * HOUR)

    oldest = gauge(scrape, "lag_seconds") + gauge(scrape, "lag_uncertainty_seconds")
    assert gauge(scrape, "retention_left_seconds") == pytest.approx(48 * HOUR - oldest)


@pytest.fixture(scope="module")
def million(lab):
    topic, now = create_topic(lab, config={"retention.ms": 48 * HOUR * 1000}), time.time()
    produce(lab, topic, timestamps=[now - hours * HOUR for hours in range(24, 0, -1)])
    produce(lab, topic, timestamps=[now - HOUR / 2] * 1_000_000)
    yield topic, now
    kafka.delete_topic(lab, topic)


def test_a_trailing_marker_is_lag_1_and_caught_up(lab, group, watch):
    topic = create_topic(lab)
    transact(lab, topic, 5)
    commit(lab, group, topic, 5)
    daemon = watch("--status.window=1s", "--no-lag.read-tail")

    scrape = daemon.scrape_until(lambda s: (gauge(s, "stalled_seconds") or 0) > 2)

    assert (gauge(scrape, "lag"), gauge(scrape, "lag_seconds"), status(scrape)) == (1, 0, "caught_up")


@pytest.mark.parametrize(
    "offsets", [[1800] * 6, [-900, 1800, -600, 1700, -5000, -1]], ids=["future", "mixed"]
)
def test_wrong_timestamps_never_give_a_negative_age(lab, group, watch, offsets):
    topic = create_topic(lab)
    produce(lab, topic, timestamps=[time.time() + seconds for seconds in offsets])
    commit(lab, group, topic, 2)

    scrape = watch().next_poll()

    assert 0 <= gauge(scrape, "lag_seconds") < 900
    assert gauge(scrape, "lag_uncertainty_seconds") >= 0


def test_a_backlog_that_retention_deleted_is_lost_and_caught_up(lab, group, watch):
    topic = create_topic(lab, ends=[1000])
    commit(lab, group, topic, 10)
    kafka.delete_records(lab, topic, 1000)

    scrape = watch().next_poll()

    assert (gauge(scrape, "lost_offsets"), gauge(scrape, "lag_seconds"), status(scrape)) == (
        990,
        0,
        "caught_up",
    )


def test_a_member_that_never_commits_is_uncommitted(lab, group, watch):
    topic = create_topic(lab, ends=[7])
    with Member(lab, group, topic):
        scrape = watch().scrape_until(status)

    assert (status(scrape), gauge(scrape, "uncommitted_backlog")) == ("uncommitted", 7)
    assert gauge(scrape, "lag_seconds") is None


def test_stalled_with_an_owner_and_stopped_without(lab, group, watch):
    topic = create_topic(lab, ends=[9, 9])
    daemon = watch("--status.window=2s")
    with Member(lab, group, topic) as member:
        member.commit([9, 3])

        stalled = daemon.scrape_until(lambda scrape: status(scrape) == "stalled")

    assert gauge(stalled, "stalled_seconds") >= 2
    daemon.scrape_until(lambda scrape: status(scrape) == "stopped")


def test_describe_tells_the_age_from_a_cold_start(lab, group):
    topic = create_topic(lab)
    produce(lab, topic, timestamps=[time.time() - 50.5 * HOUR] * 5)
    commit(lab, group, topic, 0)

    wide = call("describe", group, "--wide", "--kafka.server", lab.bootstrap).stdout
    (described,) = json.loads(call("describe", group, "--json", "--kafka.server", lab.bootstrap).stdout)[
        "groups"
    ]

    assert [topic, "5", "2d2h"] in [line.split()[:3] for line in wide.splitlines()]
    assert described["lag_seconds"] == pytest.approx(50.5 * HOUR, rel=0.01)


def test_a_deleted_segment_does_not_hide_the_age(lab, group, watch):
    written = time.time() - HOUR
    stamps = [round(written * 1000) + 100 * (offset - 12) for offset in range(20)]
    topic = topic_in_segments(lab, [stamps[:10], stamps[10:]])
    commit(lab, group, topic, 12)
    kafka.delete_records(lab, topic, 12)

    assert_brackets(watch(), written)


def test_a_stamped_record_says_nothing_of_unstamped_ones_before_it(lab, group, watch):
    topic = create_topic(lab)
    produce_stamped(lab, topic, [-1] * 5)
    produce(lab, topic)
    commit(lab, group, topic, 0)

    waited = call("wait", group, "--max-lag-seconds=600", "--timeout=0", "--kafka.server", lab.bootstrap)

    assert waited.returncode == 3
    assert gauge(watch().next_poll(), "lag_uncertainty_seconds") == float("inf")


def test_retention_left_counts_a_partition_without_a_commit(lab, group, watch):
    topic = create_topic(lab, ends=[3, 0], config={"retention.ms": 168 * HOUR * 1000})
    produce(lab, topic, partition=1, timestamps=[time.time() - 165 * HOUR] * 3)
    commit(lab, group, topic, [3, None])

    assert gauge(watch().next_poll(), "retention_left_seconds") == pytest.approx(3 * HOUR, rel=0.05)


STEPPED_CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink({link!r}))
"""


def test_a_step_of_the_wall_clock_changes_no_age_and_no_status(lab, group, exporter, tmp_path):
    def set_clock(error):
        (tmp_path / "new").symlink_to(str(error))
        (tmp_path / "new").replace(tmp_path / "error")

    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK.format(link=str(tmp_path / "error")))
    set_clock(0)
    topic, written = create_topic(lab), time.time() - 3 * HOUR
    produce(lab, topic, timestamps=[written] * 5)
    commit(lab, group, topic, 0)
    daemon = exporter("--kafka.server", lab.bootstrap, "--group.filter", group, env={"PYTHONPATH": tmp_path})

    for error in 0, HOUR, -HOUR:
        set_clock(error)
        scrape = assert_brackets(daemon, written)
        assert (status(scrape), gauge(scrape, "stalled_seconds") < 300) == ("warming_up", True)
        polled = daemon.get("/api/v1/groups").json()["timestamp"]
        assert polled == pytest.approx(time.time() + error, abs=300)  # so the step was felt
