"""Never edit format-1.json: it shows that what users have stored still opens."""

import json
from dataclasses import fields
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from lagexporter.lag.members import Members
from lagexporter.lag.progress import Progress
from lagexporter.state.format import StoredMembers, StoredRow
from tests.state.process import Process, recording

SAMPLE = Path(__file__).with_name("format-1.json")
VERDICTS = {
    "poison-java": ("stalled", "rebalancing"),
    "overtaken": ("falling_behind", "too_few_partitions"),
    "share-too-slow": ("falling_behind", "too_few_members"),
    "streams-keeps-up": ("steady", None),
    "surge-java": ("falling_behind", "surge"),
}
"""The sample has a cluster for each of these recordings, as it was after 61 polls."""


def restarted(name, data, tmp_path):
    (file := tmp_path / "state.json").write_bytes(data)
    return Process(recording(name)[61].timestamp - 1, {"kafka.name": name}, file=file)


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def cluster_in(data, name):
    return next(each for each in json.loads(data)["clusters"] if each["name"] == name)


@pytest.mark.parametrize("name", VERDICTS)
def test_format_1_opens_and_nothing_in_it_is_lost(name, tmp_path):
    process = restarted(name, SAMPLE.read_bytes(), tmp_path)
    written_again = dict(leaves(cluster_in(process.state(), name)))
    assert written_again.items() >= dict(leaves(cluster_in(SAMPLE.read_bytes(), name))).items()

    ((row, *_),) = (group.topics for group in process.poll(recording(name)[61]).groups.values())
    assert (row.status, row.cause and row.cause.name) == VERDICTS[name]


def test_a_field_that_a_later_version_adds_is_passed_over(tmp_path):
    document = json.loads(SAMPLE.read_bytes()) | {"added": 1}
    for cluster in document["clusters"]:
        for entry in cluster, *cluster["topics"], *cluster["topics"][0]["rows"], *cluster["groups"]:
            entry["added"] = [1]
    assert restarted("overtaken", json.dumps(document).encode(), tmp_path).poller.state_restored


def test_all_that_is_remembered_of_a_group_is_stored():
    counters, derived = {"overtaken", "rebalances"}, {"marks", "first_standing", "first_stalled"}
    for record, stored in (Progress, StoredRow), (Members, StoredMembers):
        assert {each.name for each in fields(record)} - counters - derived <= stored.__annotations__.keys()


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16"])
def test_a_file_that_went_through_an_editor_opens(saved_as, tmp_path):
    text = json.dumps(json.loads(SAMPLE.read_bytes()), indent=2).replace("\n", "\r\n")
    assert restarted("overtaken", text.encode(saved_as), tmp_path).poller.state_restored


@pytest.mark.slow
@pytest.mark.parametrize("name", ["poison-java", "overtaken"])
def test_a_wrong_value_anywhere_is_refused_or_does_no_harm(name, tmp_path):
    """Of a list of lists, the first stands for the rest."""
    cluster = cluster_in(SAMPLE.read_bytes(), name)
    places = {path[:depth] for path, _ in leaves(cluster) for depth in range(1, len(path) + 1)}
    for *parents, key in sorted(
        (p for p in places if all(step not in range(1, 99) for step in p[:-1])), key=str
    ):
        holder = reduce(getitem, parents, cluster)
        right = holder[key]
        for wrong in None, [], -1, 10**12:
            holder[key] = wrong
            state = {"lagexporter_state": 1, "shard": [0, 1], "clusters": [cluster]}
            process = restarted(name, json.dumps(state).encode(), tmp_path)
            assert process.poll(recording(name)[61]).up, (parents, key, wrong)
            assert json.loads(process.state())["clusters"]
        holder[key] = right
