"""The list of changes, its route, its command and its log lines, and the time spent late."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from lagexporter.cli.main import main
from lagexporter.cli.replay import replay
from lagexporter.lag.journal import MOST_CHANGES, MOST_OF_A_GROUP, Change, Journal, within_bounds
from lagexporter.lag.snapshot import CauseName, Status
from lagexporter.model.policies import Entry
from lagexporter.service.journal_log import JournalLog
from lagexporter.service.recording import polls_in
from lagexporter.settings.load import settings_from
from tests.recordings.score import HERE
from tests.support.exporter import run
from tests.support.staged import START, Stage, group, incidents, serving, topic
from tests.support.world import DAY, World


class Watched(World):
    def __init__(self, objective=None):
        super().__init__()
        self.journal = Journal()
        if objective:
            self.rules = replace(self.rules, policies=[Entry(".", values={"objective": objective})])
            self.restart()

    def poll(self, **options):
        snapshot = super().poll(**options)
        self.journal.note(snapshot)
        return snapshot

    def keep_up(self):
        self.produce(10)
        self.catch_up()

    def stall(self, seconds=330):
        return self.run(seconds, lambda: self.produce(10))

    def told(self):
        return [(change.status, change.cause, change.late) for change in self.journal.changes.get("g", ())]


STALL, OVER = ("stalled", "stuck_partition", False), ("caught_up", None, False)


def stalled_world(**options):
    world = Watched(**options)
    world.run(60, world.keep_up)
    world.stall()
    return world


def changes_in(recording):
    journal, settings = Journal(), settings_from({"kafka": {"server": ["127.0.0.1:9"]}})
    (file,) = HERE.glob(f"*/{recording}.jsonl.gz")
    return [change for _, snapshot in replay(polls_in(file), settings) for change in journal.note(snapshot)]


def test_a_stall_begins_and_ends_and_a_poll_that_cannot_tell_changes_nothing():
    world = stalled_world()
    world.poll(failing=["g"])
    world.stall(30)
    assert world.told() == [STALL]

    world.run(60, world.keep_up)
    assert world.told() == [STALL, OVER]


def test_a_trouble_ends_with_its_group():
    world = stalled_world()
    del world.commits["g"]
    world.poll()

    assert world.told() == [STALL, (None, None, False)]
    assert world.journal.verdicts == {}


@pytest.mark.parametrize("recording", ["java-drains", "flink-keeps-up"])
def test_a_healthy_consumer_has_no_changes(recording):
    assert changes_in(recording) == []


def test_a_loss_in_many_steps_begins_once():
    assert sum(change.loss for change in changes_in("overtaken")) == 1


def test_a_trouble_is_kept_until_a_week_after_its_end():
    world = stalled_world()
    world.now += 8 * DAY
    world.poll()
    assert world.told() == [STALL]

    world.run(15, world.keep_up)
    world.now += 6.9 * DAY
    world.poll()
    assert world.told() == [STALL, OVER]

    world.now += 0.2 * DAY
    world.poll()
    assert world.journal.changes == {}


def test_time_spent_late_counts_from_the_objective_to_the_last_late_poll():
    world = Watched(objective=100)
    assert world.run(60, world.keep_up)[-1].late_seconds == 0

    last = world.stall()[-1]
    assert last.late_seconds == pytest.approx(last.age.least - 100)
    assert world.run(60, world.keep_up)[-1].late_seconds == last.late_seconds
    assert [late for *_, late in world.told()] == [True, True, False]
    assert stalled_world().row().late_seconds is None


def test_time_that_nobody_watched_is_late_only_as_far_as_the_age_proves():
    world = stalled_world(objective=100)
    before = world.row().late_seconds
    world.catch_up()
    world.now += 3600
    world.produce(10, ago=130)

    assert world.row().late_seconds - before == pytest.approx(45, abs=15)


def flaps(name, count, since=0):
    return [Change(since + n, name, "t", Status.STALLED, CauseName.UNCLEAR) for n in range(count)]


@pytest.mark.parametrize(("noisy", "each"), [(1, 5000), (200, 500), (20_000, 6)])
def test_noisy_groups_lose_their_oldest_changes_and_a_quiet_one_none(noisy, each):
    many = flaps("noisy", each, since=100)
    kept = within_bounds({"quiet": flaps("quiet", 1), **{str(n): many for n in range(noisy)}})

    assert min(MOST_CHANGES / 2, noisy * MOST_OF_A_GROUP) <= sum(map(len, kept.values())) <= MOST_CHANGES
    assert (len(kept["quiet"]), kept["0"][-1]) == (1, many[-1])
    assert len(kept["0"]) <= MOST_OF_A_GROUP


def test_the_bound_holds_when_groups_keep_getting_new_names():
    kept = within_bounds({str(n): flaps("g", 1, since=n) for n in range(MOST_CHANGES + 5)})

    assert kept.keys() == {str(n) for n in range(5, MOST_CHANGES + 5)}


def test_the_journal_applies_its_bound(monkeypatch):
    monkeypatch.setattr("lagexporter.lag.journal.MOST_CHANGES", 3)
    world = stalled_world()
    world.run(15, world.keep_up)
    world.stall(1300)
    world.run(15, world.keep_up)

    assert world.told() == [OVER, STALL, OVER]


def test_the_log_has_a_line_for_each_change_but_no_flood():
    lines = []
    log = JournalLog(SimpleNamespace(info=lambda event, **fields: lines.append(fields.get("group", event))))

    log.tell([*flaps("noisy", 100, START), *flaps("quiet", 1, START + 100)])
    assert (lines.count("noisy"), lines[-2][:16], lines[-1]) == (20, "too many changes", "quiet")

    log.tell(change for n in range(20_000) for change in flaps(str(n), 1, START + 200))
    assert len(lines) == 201

    log.tell(flaps("noisy", 1, START + 600))
    assert lines[201:] == ["noisy"]


@pytest.fixture(scope="module")
def daemon():
    """The incidents, and then all but two groups have gone. One of those has recovered."""
    staged = Stage(poll={"interval": "1h"})
    incidents(staged)
    groups = [group("payments-cards", cards=[720] * 3), group("nightly-report", synonyms=[1])]
    staged.poll(START + 195, [topic("cards", [720] * 3), topic("synonyms", [4])], groups)
    with serving(staged.app) as staged.url:
        yield staged


def test_the_route_gives_a_groups_timeline(daemon):
    answer = daemon.get("/api/v1/changes?group=payments-cards").json()

    over, stall, *_ = answer["changes"]
    assert stall == {
        "timestamp": START + 105,
        "until": START + 195,
        "group": "payments-cards",
        "topic": "cards",
        "status": "stalled",
        "cause": "stuck_partition",
        "late": True,
        "loss": False,
        "lag": 300,
        "lag_seconds": 60,
        "trouble": True,
        "labels": {"team": "payments", "tier": "gold"},
    }
    assert (over["timestamp"], over["until"], over["trouble"]) == (START + 195, None, False)
    assert answer["matching"] == len(answer["changes"])


def test_the_route_filters_and_pages(daemon):
    def found(query):
        return daemon.get(f"/api/v1/changes?{query}").json()["changes"]

    everything = found("")
    assert [c["timestamp"] for c in everything] == sorted((c["timestamp"] for c in everything), reverse=True)
    assert found("limit=2&offset=1") == everything[1:3]
    assert {c["group"] for c in found("label=team=search&label=team=nightly&label=tier=")} == {
        "search-indexer",
        "nightly-report",
    }
    assert {c["group"] for c in found("topic=cards")} == {"payments-cards"}
    assert {c["timestamp"] for c in found(f"since={START + 195}")} == {START + 195}
    assert (found("since=12h"), found("since=900000h"), found("group=nobody")) == ([], everything, [])
    for wrong in "since=yesterday", "since=", "since=-1", "since=nan", "group=", "status=stalled":
        assert daemon.get(f"/api/v1/changes?{wrong}").status == 400, wrong


def test_an_answer_has_at_most_a_thousand_changes_unless_asked(stage):
    staged = stage()
    staged.poller.published = replace(staged.poller.published, changes={n: flaps(n, 400) for n in "abc"})

    answer = staged.get("/api/v1/changes").json()
    assert (answer["matching"], len(answer["changes"])) == (1200, 1000)


def test_the_command_prints_a_table(daemon, capsys):
    assert main(["changes", "payments-cards", "--exporter", daemon.url]) == 0
    head, over, stall, *_ = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines())
    assert head == "TIME GROUP TOPIC STATUS CAUSE LASTED LAG AGE"
    assert over.endswith("payments-cards cards caught_up - - 0 0s")
    assert stall.replace("1m 30s", "1m30s").endswith("cards stalled, late stuck_partition 1m30s 300 1m")

    ended = run("changes", "--exporter", daemon.url, "--json")
    assert (ended.returncode, json.loads(ended.stdout)) == (0, daemon.get("/api/v1/changes").json())

    assert main(["changes", "--exporter", daemon.url, "--since=12h"]) == 0
    assert capsys.readouterr() == ("", "No changes.\n")

    assert main(["changes", "--exporter", f"{daemon.url}/wrong"]) == 3
    assert capsys.readouterr().err.startswith("Cannot ask the exporter")
