"""Lab 2, which every way of deploying has to show."""

ENDS = [0, 1, 3, 0, 1, 2]
COMMITS = [0, 1, 3, 0, 0, 0]
LAGS = [0, 0, 0, 0, 1, 2]


def assert_shown(scrape, group="billing", topic="orders", **labels):
    def column(name, **more):
        values = scrape.by("partition", name, topic=topic, **labels, **more)
        return [values[partition] for partition in sorted(values)]

    assert column("kafka_consumergroup_current_offset", consumergroup=group) == COMMITS
    assert column("kafka_topic_partition_current_offset") == ENDS
    assert column("kafka_consumergroup_lag", consumergroup=group) == LAGS
    assert scrape.value("kafka_consumergroup_total_lag", consumergroup=group, **labels) == 3
