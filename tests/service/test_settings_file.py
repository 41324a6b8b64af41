"""The settings file as a writer leaves it from moment to moment. The writer acts whenever the reader waits."""

import itertools
from types import SimpleNamespace

import pytest

from lagexporter.service import changes, settings_file
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from

GOOD = "# Ours\ngroup.filter: ^billing\nstatus.window: 2m\n"


class Scene:
    def __init__(self, path, monkeypatch):
        self.path, self.writes, self.while_loading = path, iter(()), iter(())
        path.write_text(GOOD)
        monkeypatch.setattr(settings_file, "time", SimpleNamespace(monotonic=lambda: 0, sleep=self._sleep))
        self.file = settings_file.SettingsFile(path, self._load)

    def _sleep(self, seconds):
        if seconds >= 1 and (text := next(self.writes, None)) is not None:
            self.path.write_text(text)

    def _load(self):
        if (text := next(self.while_loading, None)) is not None:
            self.path.write_text(text)
        return settings_from({"kafka.server": "127.0.0.1:9", "config.file": self.path})


@pytest.fixture
def scene(tmp_path, monkeypatch):
    return Scene(tmp_path / "settings.yaml", monkeypatch)


def test_a_valid_beginning_is_not_taken_while_the_writer_goes_on(scene):
    scene.path.write_text("")
    scene.writes = iter(["group.filter: ^pay\n", "group.filter: ^pay\nstatus.window: 3m\n"])

    assert scene.file.settings().status.window == 180


def test_nor_is_one_that_appears_just_as_the_file_is_read(scene):
    scene.while_loading, scene.writes = iter(["group.filter: ^pay\n"]), iter([None, GOOD])

    assert scene.file.settings().status.window == 120


def test_a_file_that_never_stands_still_is_given_up(scene):
    scene.writes = (f"status.window: {n}\n" for n in itertools.count(1))

    with pytest.raises(SettingsError, match="keeps changing"):
        scene.file.settings()


@pytest.mark.parametrize("text", ["", "\n  \n", "# Ours\n", "---\n# Ours\n", "\ufeff"])
def test_a_file_that_has_become_empty_is_bad(scene, text):
    scene.path.write_text(text)

    with pytest.raises(SettingsError, match="is empty"):
        scene.file.settings()


def test_so_is_one_that_is_cut_within_any_line(scene):
    for length in range(len("# Ours\ng"), len(GOOD)):
        if "\n" not in GOOD[length - 1 : length + 1]:
            scene.path.write_text(GOOD[:length])
            with pytest.raises(SettingsError, match="is cut off"):
                scene.file.settings()


def test_and_one_that_is_gone(scene):
    scene.file.settings()
    scene.path.unlink()

    assert scene.file.has_news()
    with pytest.raises(SettingsError, match="cannot read"):
        scene.file.settings()
    assert not scene.file.has_news()


@pytest.mark.parametrize("text", ["{}", "# Ours\ngroup.filter: ^billing\n", "# Ours\ngroup.filter: ^billing"])
def test_settings_can_still_be_dropped(scene, text):
    scene.path.write_text(text)

    assert scene.file.settings().status.window == 300


def test_only_other_content_is_news(scene):
    assert scene.file.has_news()  # It may have changed since the start read it.
    scene.file.settings()

    scene.path.unlink()
    scene.path.write_text(GOOD)
    assert not scene.file.has_news()
    scene.path.write_text(GOOD.replace("2m", "3m"))
    assert scene.file.has_news()


@pytest.mark.parametrize(("key", "default"), [("lag.read-tail", False), ("lag.tolerance", 1)])
def test_giving_what_looks_like_the_default_can_be_a_change(key, default):
    old, new = (settings_from(tree, require_server=False) for tree in ({}, {key: default}))

    assert changes.of_process(old, new) == [key]
