"""Recordings of real consumers, replayed into the exporter's own metrics and then through the alert rules."""

from bisect import bisect_right

import pytest

from lagexporter.cli.replay import replay
from lagexporter.service.recording import polls_in
from lagexporter.settings.load import settings_from
from lagexporter.views.deflate import as_text
from lagexporter.views.exposition import Options, join, render
from tests.deploy.alerts.stories import Exporter, Fires, tell
from tests.recordings.score import HERE
from tests.support.exporter import Scrape

pytestmark = pytest.mark.tool


class Replayed(Exporter):
    def __init__(self, name):
        super().__init__(poll=None)
        settings = settings_from({}, require_server=False)
        self.snapshots = [snapshot for _, snapshot in replay(polls_in(HERE / f"{name}.jsonl.gz"), settings)]
        self.began = self.snapshots[0].time
        self.minutes = int(self.snapshots[-1].time - self.began) // 60

    def samples(self, minute, memory):
        seconds = [snapshot.time - self.began for snapshot in self.snapshots]
        snapshot = self.snapshots[bisect_right(seconds, 60 * minute) - 1]
        for name in "up", "lagexporter_up", "lagexporter_poll_complete":
            yield name, {}, 1
        yield "lagexporter_last_success_timestamp_seconds", {}, 60 * minute
        _, parts = as_text(join([render(snapshot, Options(partitions=False))]))
        for sample in Scrape(b"".join(parts).decode()):
            yield (
                sample.name,
                sample.labels,
                sample.value - self.began * sample.name.endswith("timestamp_seconds"),
            )


@pytest.mark.parametrize(
    "name",
    [
        "first/java-drains",
        "first/flink-keeps-up",
        "first/batch-job",
        "more/new-group-drains",
        "more/other-topic-waits",
        "more/librdkafka-drains",
        "more/aiokafka-drains",
        "more/rolling-deploy",
    ],
)
def test_a_catch_up_sends_nothing(tmp_path, name):
    exporter = Replayed(name)
    tell(tmp_path, [exporter], minutes=exporter.minutes)


@pytest.mark.parametrize(("name", "fails_at"), [("first/stops-committing", 5.5), ("first/poison-java", 6.25)])
def test_a_stall_pages_once_within_seven_minutes(tmp_path, name, fails_at):
    exporter = Replayed(name)
    stalled = Fires("ConsumerStalled", after=11, by=int(fails_at + 7), labels=about(exporter))

    tell(tmp_path, [exporter], stalled, minutes=20)


def test_a_mirror_pages_only_once_it_has_been_killed(tmp_path):
    exporter = Replayed("more/mirror-killed")
    places = [{"consumergroup": "east-to-west", "topic": topic} for topic in ("orders", "orders-rare")]
    pages = [Fires("ConsumerStopped", after=12, by=17, labels=labels) for labels in places]

    tell(tmp_path, [exporter], *pages, minutes=exporter.minutes)


def about(exporter):
    ((group, lag),) = exporter.snapshots[-1].groups.items()
    return {"consumergroup": group, "topic": lag.topics[0].log.name}


def test_a_slow_group_is_warned_minutes_before_its_loss_and_then_told_of_it(tmp_path):
    """Its retention time is not in the recording, as if `retention.bytes` did the deleting."""
    exporter = Replayed("first/losing-to-retention")
    labels = about(exporter)
    at_risk = Fires("ConsumerRetentionAtRisk", after=7, by=9.5, labels=labels)
    lost = Fires("ConsumerRecordsLost", after=12, by=12.5, labels=labels)

    tell(tmp_path, [exporter], at_risk, lost, minutes=20)


def test_a_group_that_is_overtaken_again_and_again_keeps_both_alerts(tmp_path):
    """Its commits jump after the log start, so only one poll shows lost offsets."""
    exporter = Replayed("more/overtaken")
    labels = about(exporter)
    at_risk = Fires("ConsumerRetentionAtRisk", after=1, by=6.5, labels=labels)
    lost = Fires("ConsumerRecordsLost", after=0.5, by=1, labels=labels)

    tell(tmp_path, [exporter], at_risk, lost, minutes=exporter.minutes)
