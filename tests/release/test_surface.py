"""Whatever a release offered is still there. Each VERSION.txt holds one release's facts: see record.py."""

from pathlib import Path

import pytest

from tests.release import declared, running

RELEASED = {fact for file in Path(__file__).parent.glob("*.txt") for fact in file.read_text().splitlines()}


def assert_kept(kind, facts):
    released = {fact for fact in RELEASED if fact.startswith(f"{kind}: ")}
    assert released, f"no release recorded any {kind}"
    lost = sorted(released - set(facts))
    assert not lost, "\n".join(["These were released, and are no longer true:", *lost])


@pytest.fixture(scope="module")
def scene(lab, tmp_path_factory):
    with running.scene(lab, tmp_path_factory.mktemp("release")) as ready:
        yield ready


def test_flags():
    assert_kept("flags", declared.flags())


def test_settings_and_variables(tmp_path):
    assert_kept("settings", declared.settings(tmp_path))


def test_python_signatures_and_fields():
    assert_kept("python", declared.python())


def test_chart_values():
    assert_kept("chart", declared.chart())


def test_routes_and_their_json(scene):
    assert_kept("routes", running.routes(scene))


def test_exit_codes_and_the_commands_json(scene):
    assert_kept("commands", running.commands(scene))


def test_series_with_their_labels_and_types(scene):
    assert_kept("series", running.series(scene))
