"""Settings that would take minutes or gigabytes are refused, and the largest real ones are not."""

import pytest

from lagexporter.lab.ports import free_port
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from
from tests.support.exporter import run

SERVER = f"--kafka.server=127.0.0.1:{free_port()}"


def aliased(times):
    return f"group:\n  filter: &big {'a' * 120_000}\n  name: [{', '.join(['*big'] * times)}]\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(aliased(19_000), "has more than 32 MiB of text by line 3, once its aliases", id="file"),
        pytest.param(aliased(9), "group.name: more than 1 MiB of text once its aliases", id="setting"),
        pytest.param(
            f"topic.exclude: {'(' * 50_000}a{')' * 50_000}",
            "topic.exclude: has more than 2000 capturing brackets",
            id="nested",
        ),
    ],
)
def test_the_command_refuses_in_one_line(tmp_path, text, expected):
    (tmp_path / "s.yaml").write_text(text)

    ended = run("check", SERVER, "--config.file", tmp_path / "s.yaml", timeout=30)

    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 2
    assert expected in line


@pytest.mark.parametrize(
    "setting", ["group.filter", "group.exclude", "topic.filter", "metrics.detail-groups"]
)
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        pytest.param("()" * 2001, "has more than 2000 capturing brackets", id="in a row"),
        pytest.param("a" * 262_145, "is longer than the limit of 262144 characters", id="long"),
    ],
)
def test_every_pattern_has_the_limits(setting, pattern, expected):
    with pytest.raises(SettingsError, match=f"^{setting}: {expected}"):
        settings_from({setting: pattern}, require_server=False)


@pytest.mark.slow
def test_a_hundred_clusters_may_share_a_list_of_names_that_fills_the_file(load):
    names = "^(" + "|".join(f"service-{n:05}" for n in range(17_500)) + ")$"
    entries = [f"- {{name: c{n}, kafka.server: a, group.filter: *names}}" for n in range(100)]

    settings = load(yaml="\n".join([f"group.filter: &names {names}", "clusters:", *entries]))

    assert [cluster.group.filter for cluster in settings.clusters] == [names] * 100


def thousand_policies(pattern):
    return "policies:\n" + "".join(f"- {{group: '^t{n}-{pattern}', objective: 1m}}\n" for n in range(1000))


@pytest.mark.parametrize(("pattern", "first_over"), [("[a-z0-9]{1,1000}", 199), (r"\pL{1,64}", 7)])
def test_policies_are_read_no_further_than_the_limit_on_their_patterns(load, pattern, first_over):
    with pytest.raises(SettingsError, match=rf"policies\[{first_over}\]\.group: .* limit of 600,000 RE2"):
        load(SERVER, yaml=thousand_policies(pattern))


def test_a_thousand_policies_with_counted_repeats_load(load):
    assert len(load(SERVER, yaml=thousand_policies("(?P<app>[a-z0-9-]{1,63})[.]v[0-9]+$")).policies) == 1000
