"""A broker that is not there yet, one that goes away, and a fault that goes on and on."""

import pytest

from lagexporter.lab import Lab
from tests.support.exporter import call, started_wait
from tests.support.kafka import commit, create_topic

LAG = "kafka_consumergroup_total_lag"


def assert_down(scrape):
    assert scrape.value("lagexporter_up") == scrape.value("lagexporter_poll_complete") == 0
    assert [sample for sample in scrape if sample.name.startswith(("kafka_consumer", "kafka_topic"))] == []


@pytest.mark.cluster
def test_the_daemon_starts_before_the_broker_and_like_a_wait_outlasts_its_restart(exporter):
    lab = Lab()
    daemon = exporter("--kafka.server", lab.bootstrap, "--kafka.timeout=2s")
    assert_down(daemon.scrape_until(lambda scrape: scrape.polls))
    assert daemon.get("/healthz").status == daemon.get("/-/ready").status == 200
    assert call("describe", "--kafka.server", lab.bootstrap, "--kafka.timeout=1s").returncode == 3

    with lab:
        topic = create_topic(lab, ends=[10])
        commit(lab, "early", topic, 4)
        scrape = daemon.scrape_until(lambda scrape: scrape.value(LAG) == 6)
        assert scrape.value("lagexporter_up") == 1

        with started_wait(lab, "late") as waiting:
            assert "there is no group 'late'" in waiting.stderr.readline()
            lab.nodes[0].kill()
            down = daemon.next_poll()
            assert_down(down)
            success = "lagexporter_last_success_timestamp_seconds"
            assert daemon.next_poll().value(success) == down.value(success) >= scrape.value(success)
            refused = call(
                "wait", "early", "--timeout=1s", "--kafka.timeout=1s", "--kafka.server", lab.bootstrap
            )
            assert refused.returncode == 3
            assert f"cannot connect to {lab.bootstrap}" in refused.stderr

            lab.start()
            daemon.scrape_until(lambda scrape: scrape.value(LAG) == 6)
            commit(lab, "late", topic, 10)
            waiting.communicate()
            assert waiting.returncode == 0


@pytest.mark.slow
def test_a_fault_that_lasts_1000_polls_is_a_few_log_lines(exporter):
    never_started = Lab()
    daemon = exporter("--kafka.server", never_started.bootstrap, "--kafka.timeout=10ms", interval="1ms")
    scrape = daemon.scrape_until(lambda scrape: scrape.polls >= 1000, timeout=480)
    assert_down(scrape)
    assert sum(sample.value for sample in scrape.find("lagexporter_poll_errors_total")) >= 1000
    assert never_started.bootstrap in daemon.log()
    assert len(daemon.log().splitlines()) <= 20
