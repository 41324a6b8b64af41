"""Groups that never join, and retention, as the real daemon sees them on a real broker."""

from tests.support.kafka import commit, create_topic, delete_records, produce, unique

G = "kafka_consumergroup_"


def daemon_for(lab, exporter, group):
    return exporter("--kafka.server", lab.bootstrap, f"--group.filter={group}", "--status.window=2s")


def test_a_consumer_that_never_joined_and_has_exited_is_not_committing(lab, exporter):
    group, topic = unique(), create_topic(lab, ends=[9, 9, 9])
    commit(lab, group, topic, [4])

    scrape = daemon_for(lab, exporter, group).scrape_until(lambda scrape: scrape.find(G + "cause"))

    assert scrape.by("cause", G + "cause") == {"not_committing": 1}


def test_under_retention_bytes_only_the_log_start_says_how_long_is_left(lab, exporter):
    group, topic = unique(), create_topic(lab, ends=[100], config={"retention.bytes": 1 << 20})
    commit(lab, group, topic, 50)
    daemon = daemon_for(lab, exporter, group)
    scrape = daemon.scrape_until(
        lambda scrape: scrape.find(G + "retention_seconds") and scrape.find(G + "cause")
    )
    assert not scrape.find(G + "retention_left_seconds") + scrape.find(G + "time_to_loss_seconds")

    def scrape_with_start(offset):
        produce(lab, topic, 10)
        delete_records(lab, topic, offset)
        return daemon.next_poll()

    *_, closing_in = map(scrape_with_start, (10, 20, 30))
    assert (
        closing_in.value(G + "retention_left_seconds") <= closing_in.value(G + "time_to_loss_seconds") < 3600
    )
    assert closing_in.value(G + "overtaken_total") == 0

    overtaken = scrape_with_start(60)
    assert (overtaken.value(G + "time_to_loss_seconds"), overtaken.value(G + "overtaken_total")) == (0, 1)
