"""Teams' files while the daemon runs: first on a clock that the test moves, and then for real."""

from types import SimpleNamespace

import pytest

from lagexporter.service import policy_files
from lagexporter.settings.load import settings_from
from tests.support.kafka import commit, create_topic, unique
from tests.support.reloading import GOOD, ConfigMap, write
from tests.support.waiting import until

VALID = "lagexporter_policy_file_valid"
SETTINGS = {"kafka.server": "127.0.0.1:9", "policies": [{"include": "teams/*.yaml"}]}


def setting(seconds):
    return f"policies:\n- objective: {seconds}\n"


class Scene:
    def __init__(self, folder, monkeypatch):
        self.now, self.teams, self._file = 0, folder / "teams", folder / "settings.yaml"
        monkeypatch.setattr(
            policy_files, "time", SimpleNamespace(monotonic=lambda: self.now, sleep=self._sleep)
        )
        self.teams.mkdir()
        self.write(a=setting(10), b=setting(20))
        self.running = self.load(SETTINGS)
        self.files = policy_files.PolicyFiles(self.running)
        self.after(1)

    def _sleep(self, seconds):
        self.now += seconds

    def load(self, settings):
        return settings_from({"config.file": write(self._file, settings)})

    def write(self, **texts):
        for name, text in texts.items():
            write(self.teams / f"{name}.yaml", text)

    def after(self, looks):
        """The objectives in force, and the bad files, after so many looks a second apart."""
        for _ in range(looks):
            self.now += 1
            if news := self.files.news(self.running):
                self.take(news)
        objectives = [policy.objective for policy in self.running.policies if policy.objective]
        return objectives, [name for name, fault in self.running.policy_files.items() if fault]

    def take(self, settings):
        self.running = settings
        self.files.accept(settings)


@pytest.fixture
def scene(tmp_path, monkeypatch):
    return Scene(tmp_path, monkeypatch)


def test_a_file_changes_appears_and_goes_once_it_stands_still(scene):
    scene.write(a=setting(11), c=setting(30))
    (scene.teams / "b.yaml").unlink()

    assert scene.after(1) == ([10, 20], [])
    assert scene.after(1) == ([11, 30], [])
    assert list(scene.running.policy_files) == ["teams/a.yaml", "teams/c.yaml"]
    assert scene.files.news(scene.running) is None


@pytest.mark.parametrize("text", [setting("soon"), "", "# soon\n", setting(10)[:-2]])
def test_a_bad_file_keeps_its_entries_and_holds_up_no_other(scene, text):
    scene.write(a=text, b=setting(21))
    assert scene.after(2) == ([10, 21], ["teams/a.yaml"])

    scene.write(b=setting(22))
    assert scene.after(2) == ([10, 22], ["teams/a.yaml"])
    scene.take(scene.files.added_to(scene.load(SETTINGS | {"status.window": 9}), scene.running))
    assert scene.after(2) == ([10, 22], ["teams/a.yaml"])

    scene.write(a="{}")
    assert scene.after(2) == ([22], [])
    assert scene.running.notes == []


def test_nor_does_one_that_never_stands_still(scene):
    scene.write(b=setting(21))
    for seconds in range(100, 103):
        scene.write(a=setting(seconds))
        last = scene.after(1)
    assert last == ([10, 21], [])


def test_an_editor_may_take_the_file_away_for_a_moment(scene):
    (scene.teams / "a.yaml").rename(scene.teams / "a.yaml~")
    assert scene.after(1) == ([10, 20], [])
    scene.write(a=setting(11))
    assert [scene.after(1), scene.after(1)] == [([10, 20], []), ([11, 20], [])]


def test_settings_that_were_refused_take_no_file_away(scene):
    other = SETTINGS | {"policies": [{"include": "teams/b.*"}]}
    wanted = scene.files.added_to(scene.load(other), scene.running)

    assert list(wanted.policy_files) == ["teams/b.yaml"]
    assert [scene.after(1) for _ in range(3)] == [([10, 20], [])] * 3


def test_last_good_entries_go_if_the_settings_now_clash_with_them(scene):
    scene.write(a="policies: [{objective: 10, labels: {env: x}}]")
    assert scene.after(2) == ([10, 20], [])

    scene.take(scene.files.added_to(scene.load(SETTINGS | {"kafka.labels": "env=y"}), scene.running))

    assert scene.after(2) == ([20], ["teams/a.yaml"])


def test_the_daemon_follows_teams_config_maps(lab, exporter, tmp_path):
    topic, groups = create_topic(lab, ends=[10]), {team: unique(team) for team in ("a", "b")}
    for team, group in groups.items():
        commit(lab, group, topic, 4)
        (tmp_path / team).mkdir()
    a, b = ConfigMap(tmp_path / "a", setting(10)), ConfigMap(tmp_path / "b", setting("soon"))
    policies = [{"group": f"^{team}", "labels": {"team": team}, "include": f"{team}/*"} for team in groups]
    settings = {
        "kafka.server": lab.bootstrap,
        "group.filter": "|".join(groups.values()),
        "policies": policies,
    }
    file = write(tmp_path / "settings.yaml", settings | {"topic.filter": topic})
    daemon = exporter("--config.file", file)

    def wait_for(objectives, valid):
        files = {f"{team}/settings.yaml": value for team, value in valid.items()}
        return daemon.scrape_until(
            lambda scrape: (
                scrape.by("team", "kafka_consumergroup_objective_seconds") == objectives
                and scrape.by("file", VALID) == files
            )
        )

    assert wait_for({"a": 10}, {"a": 1, "b": 0}).value(GOOD) == 1
    assert daemon.get("/api/v1/status").json()["bad_policy_files"] == ["b/settings.yaml"]
    assert "b/settings.yaml: line 2, policies[0].objective: 'soon' is not" in daemon.log()

    a.swap(setting("later"))
    b.swap(setting(20))
    wait_for({"a": 10, "b": 20}, {"a": 0, "b": 1})
    until(lambda: "'later' is not a duration" in daemon.log())

    write(file, "policies: [")  # A fault of the platform's holds up no team either.
    daemon.scrape_until(lambda scrape: scrape.value(GOOD) == 0)
    a.swap(setting(11))
    b.file.unlink()
    assert wait_for({"a": 11}, {"a": 1}).value(GOOD) == 0
    assert "internal error" not in daemon.log()
