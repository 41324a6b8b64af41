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
    ((group, lag),) = exporter.snapshots[-1].groups.items()
    labels = {"consumergroup": group, "topic": lag.topics[0].log.name}
    stalled = Fires("ConsumerStalled", after=11, by=int(fails_at + 7), labels=labels)

    tell(tmp_path, [exporter], stalled, minutes=20)
