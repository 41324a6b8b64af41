"""One scene on a real broker with real consumers, as the real daemon and `explain` see it.

It has what no recording shows, and what `explain` needs. test_on_recordings.py has the other causes.
"""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from tests.lag.causes.live_scenes import SCENES, Scenes
from tests.support import kafka
from tests.support.background import repeating
from tests.support.exporter import Exporter, run
from tests.support.waiting import until

WINDOW = 15
INCIDENTS = [key for key in SCENES if key != "healthy"]


class Watch:
    """The daemon on the scenes, and the causes that it has given so far."""

    def __init__(self, scenes, daemon):
        self.scenes, self.daemon, self.causes = scenes, daemon, defaultdict(list)

    def note_causes(self):
        for group in self.daemon.get("/api/v1/groups").json().get("groups", ()):
            self.causes[group["group"]].append(group["cause"])

    def group(self, key):
        answer = self.daemon.get(f"/api/v1/groups/{self.scenes.name(key)}")
        assert answer.status == 200, answer.text
        return answer.json()

    def topic(self, key):
        found = [each for each in self.group(key)["topics"] if each["topic"] == self.scenes.name(key)]
        assert found
        return found[0]

    def explain(self, key, *flags):
        return run("explain", self.scenes.name(key), *flags)


@pytest.fixture(scope="module")
def watch(lab, tmp_path_factory):
    with Scenes(lab) as scenes:
        scenes.begin()
        flags = (
            f"--kafka.server={lab.bootstrap}",
            f"--group.filter={scenes.suffix}",
            f"--status.window={WINDOW}",
        )
        with Exporter(tmp_path_factory.mktemp("causes"), *flags, interval="1s") as daemon:
            watch = Watch(scenes, daemon)
            with repeating(watch.note_causes, every=0.5):
                daemon.next_poll()
                scenes.go_wrong()
                yield watch


def expected_evidence(scenes):
    def near(rate):
        return pytest.approx(rate, rel=0.2)

    return {
        "open_transaction": {"partitions": [0]},
        "rebalancing": {"window_seconds": WINDOW},
        "stuck_partition": {"partitions": [1], "offsets": [scenes.poison], "member": "client-1"},
        "too_few_members": {
            "input_rate": near(45),
            "output_rate": near(20),
            "members": 2,
            "partition_count": 8,
        },
    }


@pytest.mark.parametrize("cause", INCIDENTS)
def test_the_cause_is_found_with_its_evidence(watch, cause):
    expected = expected_evidence(watch.scenes)[cause]

    def found():
        topic = watch.topic(cause)
        assert topic["cause"] == cause, topic
        evidence = topic["evidence"] | {"member": (topic["evidence"].get("member") or {}).get("client_id")}
        assert {field: evidence[field] for field in expected} == expected
        labels = {"consumergroup": watch.scenes.name(cause), "topic": topic["topic"]}
        assert watch.daemon.scrape().by("cause", "kafka_consumergroup_cause", **labels) == {cause: 1}
        return topic

    topic = until(found)
    print(topic["finding"], topic["advice"], sep="\n")


def test_45_records_a_second_need_five_members_that_take_10(watch):
    def found():
        assert watch.group("too_few_members")["members_needed"] == 5
        metric = watch.daemon.scrape().by("consumergroup", "kafka_consumergroup_members_needed")
        return metric.get(watch.scenes.name("too_few_members")) == 5

    until(found)


class CountingMember(kafka.Member):
    assignments = 0

    def _gained(self, *args):
        self.assignments += 1
        super()._gained(*args)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_member_that_joins_or_leaves_is_counted_as_a_rebalance(watch, lab, protocol):
    group, topic = watch.scenes.name(protocol), kafka.create_topic(lab, partitions=2)

    def counted(*members):
        kafka.settled(members, 2)
        until(
            lambda: (
                (watch.group(protocol)["members"], watch.group(protocol)["state"]) == (len(members), "Stable")
            )
        )
        return watch.daemon.scrape_until(
            lambda scrape: scrape.find("kafka_consumergroup_rebalances_total", consumergroup=group)
        ).value("kafka_consumergroup_rebalances_total", consumergroup=group)

    with CountingMember(lab, group, topic, protocol=protocol) as first:
        alone, assignments = counted(first), first.assignments
        with kafka.Member(lab, group, topic, protocol=protocol) as second:
            joined = counted(first, second)
        left = counted(first)
        # A classic client may ask for a further rebalance, and each one gives it an assignment.
        most = first.assignments - assignments if protocol == "classic" else 2

    assert alone < joined < left <= alone + most


def test_explain_asks_the_daemon(watch):
    name = watch.scenes.name("stuck_partition")
    until(lambda: watch.group("stuck_partition")["cause"] == "stuck_partition")

    ended = watch.explain("stuck_partition", "--exporter", watch.daemon.url)

    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.startswith(f"{name} is stalled on {name}: stuck partition.\n")


def test_explain_watches_by_itself_and_says_what_a_watch_cannot_tell(watch, lab, tmp_path):
    settings = tmp_path / "settings.yaml"
    settings.write_text("policies: [{window: 1h}]")  # --for is the window all the same.
    flags = f"--kafka.server={lab.bootstrap}", f"--config.file={settings}", "--for=12s"
    asked = [("stuck_partition", *flags), ("too_few_members", *flags), ("healthy", *flags, "--json")]
    until(lambda: watch.group("stuck_partition")["cause"] and watch.group("too_few_members")["cause"])

    with ThreadPoolExecutor() as pool:
        stuck, too_few, healthy = pool.map(lambda words: watch.explain(*words), asked)

    print(stuck.stdout, too_few.stdout, sep="\n")
    assert [each.returncode for each in (stuck, too_few, healthy)] == [0, 0, 0]
    assert ": stuck partition.\n" in stuck.stdout
    assert f"--partition 1 --offset {watch.scenes.poison} " in stuck.stdout
    assert "commits less often than every 12s looks stuck too" in stuck.stdout
    assert ": too few members.\n" in too_few.stdout
    assert "A surge or a slowdown that began before the watch looks the same" in too_few.stdout
    document = json.loads(healthy.stdout)
    assert (document["result"], document["watched_seconds"]) == ("not_behind", 12)


def test_no_wrong_cause_was_given_on_the_way_and_none_to_the_healthy_group(watch):
    given = {key: watch.causes[watch.scenes.name(key)] for key in SCENES}
    until(lambda: all(key in given[key] for key in INCIDENTS))
    for key, causes in given.items():
        print(key, [(cause, len(list(times))) for cause, times in groupby(causes)])

    wrong = {key: set(given[key]) - {None, "unclear", key} for key in INCIDENTS}
    assert {key: causes for key, causes in wrong.items() if causes} == {}
    assert set(given["healthy"]) == {None}
    assert watch.group("healthy")["members_needed"] is None
