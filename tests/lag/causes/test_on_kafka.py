"""Each cause once, on a real broker with real consumers, as the real daemon and `explain` see it."""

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
                # A surge and a slowdown are told by what went before. Warming up takes a window.
                until(lambda: watch.group("too_few_partitions")["status"] == "falling_behind")
                scenes.go_wrong()
                yield watch


def expected_evidence(scenes):
    """The rates are those of the scenes, which hold once the window has moved past the good times."""

    def near(rate):
        return pytest.approx(rate, rel=0.2)

    return {
        "open_transaction": {"partitions": [0]},
        "no_members": {},
        "left_topic": {"members": 1},
        "rebalancing": {"window_seconds": WINDOW},
        "stuck_group": {"partitions": [0, 1, 2, 3]},
        "stuck_member": {"partition_count": 2, "member": "client-2"},
        "stuck_partition": {"partitions": [1], "offsets": [scenes.poison], "member": "client-1"},
        "hot_partition": {
            "partitions": [2],
            "partitions_input_rate": near(70),
            "member_output_rate": near(30),
        },
        "slow_member": {"member": "client-3", "member_input_rate": near(10), "member_output_rate": near(3)},
        "surge": {"input_rate": near(160), "output_rate": near(60), "usual_rate": near(20)},
        "slowdown": {"input_rate": near(40), "output_rate": near(16), "usual_rate": near(40)},
        "too_few_members": {
            "input_rate": near(45),
            "output_rate": near(20),
            "members": 2,
            "partition_count": 8,
        },
        "too_few_partitions": {"output_rate": near(16), "members": 2, "partition_count": 2},
    }


@pytest.mark.parametrize("key", INCIDENTS)
def test_the_cause_is_found_with_its_evidence(watch, key):
    cause = key.partition(".")[0]
    expected = expected_evidence(watch.scenes)[cause]

    def found():
        topic = watch.topic(key)
        assert topic["cause"] == cause, topic
        evidence = topic["evidence"] | {"member": (topic["evidence"].get("member") or {}).get("client_id")}
        assert {field: evidence[field] for field in expected} == expected
        labels = {"consumergroup": watch.scenes.name(key), "topic": topic["topic"]}
        assert watch.daemon.scrape().by("cause", "kafka_consumergroup_cause", **labels) == {cause: 1}
        return topic

    topic = until(found)
    print(topic["finding"], topic["advice"], sep="\n")


@pytest.mark.parametrize(
    ("key", "needed"),
    [("too_few_members", 5), ("slowdown", 4), ("too_few_partitions", 2)],
    ids=["45 a second at 10 each", "no more than the partitions", "one for each partition"],
)
def test_members_needed(watch, key, needed):
    def found():
        assert watch.group(key)["members_needed"] == needed
        metric = watch.daemon.scrape().by("consumergroup", "kafka_consumergroup_members_needed")
        return metric.get(watch.scenes.name(key)) == needed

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
    name = watch.scenes.name("hot_partition")

    def explained():
        ended = watch.explain("hot_partition", "--exporter", watch.daemon.url)
        assert ended.stdout.startswith(
            f"{name} is falling behind on {name}: hot partition.\nPartition 2 gets "
        )
        return ended

    ended = until(explained)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "\nMore members will not help." in ended.stdout


def test_explain_watches_by_itself_and_says_what_a_watch_cannot_tell(watch, lab, tmp_path):
    settings = tmp_path / "settings.yaml"
    settings.write_text("policies: [{window: 1h}]")  # --for is the window all the same.
    flags = f"--kafka.server={lab.bootstrap}", f"--config.file={settings}", "--for=12s"
    asked = [("stuck_partition", *flags), ("surge", *flags), ("healthy", *flags, "--json")]
    until(lambda: watch.group("stuck_partition")["cause"] and watch.group("surge")["cause"])

    with ThreadPoolExecutor() as pool:
        stuck, surge, healthy = pool.map(lambda words: watch.explain(*words), asked)

    print(stuck.stdout, surge.stdout, sep="\n")
    assert [each.returncode for each in (stuck, surge, healthy)] == [0, 0, 0]
    assert ": stuck partition.\n" in stuck.stdout
    assert f"--partition 1 --offset {watch.scenes.poison} " in stuck.stdout
    assert "commits less often than every 12s looks stuck too" in stuck.stdout
    assert ": too few members.\n" in surge.stdout
    assert "A surge or a slowdown that began before the watch looks the same" in surge.stdout
    document = json.loads(healthy.stdout)
    assert (document["result"], document["watched_seconds"]) == ("not_behind", 12)


def test_no_wrong_cause_was_given_on_the_way_and_none_to_the_healthy_group(watch):
    given = {key: watch.causes[watch.scenes.name(key)] for key in SCENES}
    until(lambda: all(key.partition(".")[0] in given[key] for key in INCIDENTS))
    for key, causes in given.items():
        print(key, [(cause, len(list(times))) for cause, times in groupby(causes)])

    wrong = {key: set(given[key]) - {None, "unclear", key.partition(".")[0]} for key in INCIDENTS}
    assert {key: causes for key, causes in wrong.items() if causes} == {}
    assert set(given["healthy"]) == {None}
    assert watch.group("healthy")["members_needed"] is None
