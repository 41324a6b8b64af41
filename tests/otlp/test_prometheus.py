"""What Prometheus 3 gets over OTLP equals a scrape, also as series come and go."""

import socket

import pytest

from tests.support import kafka
from tests.support.prometheus import OtlpReceiver
from tests.support.reloading import write
from tests.support.waiting import until

pytestmark = pytest.mark.tool

MOVING = ("_seconds", "_seconds_total", "_bytes", "_fds", "polls_total", "pushes_total", "lookups_total")
"""The values of these differ between one poll and the next."""


def comparable(name, labels, value):
    labels = {key: text for key, text in labels.items() if key not in ("__name__", "job", "instance")}
    return name, frozenset(labels.items()), None if name.endswith(MOVING) else float(value)


def test_the_series_equal_those_of_a_scrape(lab, exporter, tmp_path):
    prefix, topic = kafka.unique("otlp"), kafka.create_topic(lab, ends=[10, 5])
    stays, leaves = f'{prefix} ",a="\\n\n{{é}} # %d', f"{prefix}-leaves"
    for group in stays, leaves:
        kafka.commit(lab, group, topic, [4, 5])
    settings = {
        "group.filter": prefix,
        "topic.filter": topic,
        "kafka.labels": {"env": "prod"},
        "policies": [{"objective": "1h", "labels": {"team": "money"}}],
        "clusters": [{"name": name, "kafka.server": lab.bootstrap} for name in ("east", "west")],
    }
    file = write(tmp_path / "settings.yaml", settings)
    with OtlpReceiver(tmp_path) as prometheus:
        daemon = exporter("--config.file", file, f"--otlp.endpoint={prometheus.endpoint}")

        def both_show(lags):
            scrape, stored = daemon.scrape(), prometheus.query('{__name__=~".+"}')
            totals = scrape.find("kafka_consumergroup_total_lag")
            assert {(s.labels["kafka_cluster"], s.labels["consumergroup"]): s.value for s in totals} == lags
            pushed = {comparable(s["metric"]["__name__"], s["metric"], s["value"][1]) for s in stored}
            assert pushed == {comparable(s.name, s.labels, s.value) for s in scrape}
            return stored

        everything = {(cluster, group): 6 for cluster in ("east", "west") for group in (stays, leaves)}
        stored = until(lambda: both_show(everything), every=0.3)
        senders = {(each["metric"]["job"], each["metric"]["instance"]) for each in stored}
        assert senders == {("lagexporter", f"{socket.gethostname()}:{daemon.port}")}

        kafka.commit(lab, stays, topic, [10, 5])  # Its status changes, and so does that series' label.
        write(file, settings | {"group.exclude": "leaves$", "clusters": settings["clusters"][:1]})
        until(lambda: both_show({("east", stays): 0}), every=0.3)
        results = daemon.scrape().by("result", "lagexporter_otlp_pushes_total")
        assert [result for result, count in results.items() if count] == ["sent"]

        assert daemon.stop() == 0
        assert prometheus.query('{__name__=~".+"}') == []
