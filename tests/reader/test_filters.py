import pytest

from tests.support.kafka import commit, create_topic, unique
from tests.support.tables import our_describe, rows

G = "kafka_consumergroup_"


@pytest.fixture(scope="module")
def stem(lab):
    """Groups STEM-red and STEM-blue, with a lag of 1 on topic STEM-one and of 10 on STEM-ten."""
    stem = unique("filters")
    for topic, end in ("one", 1), ("ten", 10):
        create_topic(lab, f"{stem}-{topic}", ends=[end])
        for group in "red", "blue":
            commit(lab, f"{stem}-{group}", f"{stem}-{topic}", 0)
    return stem


@pytest.mark.parametrize(
    ("filters", "groups", "lags"),
    [
        ("--group.filter=@ --topic.filter=@", ["red", "blue"], {"one": 1, "ten": 10}),
        ("--group.filter=^@-red$ --topic.filter=@-t", ["red"], {"ten": 10}),
        ("--group.filter=@ --group.exclude=red --topic.filter=@ --topic.exclude=ten$", ["blue"], {"one": 1}),
        # RE2's own syntax, which Python's `re` refuses or reads otherwise
        (r"--group.filter=\Q@\E-\pL{4}\z --topic.filter=@-[[:alpha:]]n[[:alpha:]]", ["blue"], {"one": 1}),
    ],
)
def test_filters_apply_to_every_series_and_to_the_table(lab, exporter, stem, filters, groups, lags):
    flags = filters.replace("@", stem).split()
    groups = {f"{stem}-{group}" for group in groups}
    lags = {f"{stem}-{topic}": lag for topic, lag in lags.items()}

    scrape = exporter("--kafka.server", lab.bootstrap, "--kafka.timeout=30s", *flags).next_poll()
    assert {each.labels["consumergroup"] for each in scrape if "consumergroup" in each.labels} == groups
    assert {each.labels["topic"] for each in scrape if "topic" in each.labels} == lags.keys()
    assert scrape.by("consumergroup", G + "total_lag") == dict.fromkeys(groups, sum(lags.values()))
    assert scrape.value("lagexporter_groups", result="read") == len(groups)
    assert scrape.value("lagexporter_groups", result="filtered") >= 2 - len(groups)

    table = rows(our_describe(lab, *flags), f"{stem}-red", f"{stem}-blue")
    expected = {(group, topic): str(lag) for group in groups for topic, lag in lags.items()}
    assert {(cells[0], cells[1]): cells[5] for cells in table} == expected
