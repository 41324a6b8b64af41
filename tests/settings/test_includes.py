"""Policy files that teams own, as a start reads them. tests/service/test_policy_files.py has the reloads."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from lagexporter.lag.policies import Policies
from lagexporter.model.policies import Entry, Matcher
from lagexporter.service.monitor import rules_of
from lagexporter.settings import SettingsError

PINNED = Path(__file__).with_name("include.yaml")
SETTINGS = """
kafka: {server: a:1, labels: env=prod}
policies:
  - {group: ^a, labels: {team: a}, window: 1m, include: a/*.yaml}
  - {group: ^b, include: b.yaml}
"""


def policy_of(settings, group, cluster=""):
    return Policies(rules_of(settings, 1), cluster).of([group])[group]


def objective(settings, group, topic="t", cluster=""):
    return policy_of(settings, group, cluster).rules(topic).objective


@pytest.fixture
def with_files(load, tmp_path):
    def with_files(files, settings=SETTINGS):
        for name, text in ({"b.yaml": "policies: [{objective: 2s}]"} | files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(yaml=settings)

    return with_files


def test_the_pinned_files_open_whole_from_any_folder(load):
    settings = load(f"--config.file={PINNED}")
    cards, rest, search = (
        "teams/payments/cards.yaml",
        "teams/payments/rest.yaml",
        "teams/search/policies.yaml",
    )

    assert settings.policy_files == {cards: None, rest: None, search: None}
    assert [policy.entry() for policy in settings.policies] == [
        Entry("^payments", labels={"team": "payments"}),
        Entry("cards", "^audit$", values={"objective": 3600}, file=cards),
        Entry("cards", labels={"tier": "gold"}, values={"objective": 30}, file=cards),
        Entry(values={"objective": 300, "window": 120}, file=rest),
        Entry("^search", labels={"team": "search"}),
        Entry("nightly", values={"objective": 26 * 3600, "alerts": "late"}, file=search),
        Entry(values={"objective": 86400}),
    ]


def test_a_file_counts_only_where_the_including_entry_matches(with_files):
    scoped = "kafka.server: a:1\npolicies: [{group: ^b, topic: ^t, cluster: ^east, include: b.yaml}]"
    settings = with_files({}, scoped)

    assert objective(settings, "b", "t", "east") == 2
    for elsewhere in ("c", "t", "east"), ("b", "u", "east"), ("b", "t", "west"):
        assert objective(settings, *elsewhere) is None


def test_a_file_cannot_change_what_the_including_entry_sets(with_files):
    settings = with_files({"a/1.yaml": "policies: [{labels: {team: b, tier: x}, window: 9s, objective: 1s}]"})
    policy = policy_of(settings, "a")

    assert dict(policy.labels) == {"team": "a", "tier": "x"}
    assert (policy.rules("t").window, policy.rules("t").objective) == (60, 1)


def test_a_glob_takes_regular_files_in_the_order_of_their_names(with_files, tmp_path):
    (tmp_path / "a/0-folder.yaml").mkdir(parents=True)
    (tmp_path / "a/0-dangling.yaml").symlink_to("gone")
    os.mkfifo(tmp_path / "a/0-pipe.yaml")
    files = {f"a/{name}.yaml": f"policies: [{{objective: {name[-1]}}}]" for name in ("3", "1", "2", ".#9")}

    settings = with_files(files)

    assert list(settings.policy_files) == ["a/1.yaml", "a/2.yaml", "a/3.yaml", "b.yaml"]
    assert objective(settings, "a") == 1


def test_a_glob_may_match_nothing_but_a_path_must_be_a_regular_file(load, tmp_path):
    fault = {"b.yaml": "b.yaml: is missing, or is not a regular file"}
    assert load(yaml=SETTINGS).policy_files == fault
    os.mkfifo(tmp_path / "b.yaml")
    assert load(yaml=SETTINGS).policy_files == fault


MANY_LABELS = ", ".join(f"l{n}: x" for n in range(21))
FAULTS = {
    "line 3, policies[1].objective: 'soon' is not": "policies:\n- {objective: 1s}\n- {objective: soon}",
    "is not valid YAML": "policies: [",
    "must hold `key: value` lines": "- {objective: 1s}",
    "kafka.server: an included file holds `policies` and nothing else": "policies: []\nkafka.server: b:1",
    "cannot include others": "policies: [{include: '*.yaml'}]",
    "the label 'env' clashes with --kafka.labels": "policies: [{labels: {env: x}}]",
    "is not UTF-8": "policies: []".encode("utf-16"),
    "larger than the limit of 64 KiB": "#" * 65537,
    "policies[1].group: the patterns up to here pass the limit of 100,000": "policies:\n"
    + "- {group: '\\pL{1,64}', objective: 1s}\n" * 2,
    "policies[2].group: the patterns up to here": f"policies: [&x {{group: ^{'a' * 40_000}, window: 1s}}, *x, *x]",
    "at most 20 labels": f"policies: [{{labels: {{{MANY_LABELS}}}}}]",
    "has over 200 characters": f"policies: [{{labels: {{x: {'y' * 201}}}}}]",
    "over 100 capturing brackets": f"policies: [{{group: {'(a)' * 101}, window: 1s}}]",
    "'\u201c1s\u201d' is not a duration such as 500ms, 15s, 1m30s, 2h or 1d; curly quotes": (
        "policies: [{objective: \u201c1s\u201d}]"
    ),
    "curly quotes are not quotes to YAML": "policies: [{group: \u2018^[a-z]+\u2019, objective: 1s}]",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_is_left_out_and_named(with_files, fault):
    settings = with_files({"a/1.yaml": FAULTS[fault], "a/2.yaml": "policies: [{objective: 7s}]"})

    assert fault in settings.policy_files["a/1.yaml"]
    assert "a/1.yaml" in settings.policy_files["a/1.yaml"]
    assert [note for note in settings.notes if fault in note]
    assert (objective(settings, "a"), objective(settings, "b")) == (7, 2)


def test_no_labels_are_set_beneath_an_entry_for_a_topic(with_files):
    scoped = "kafka.server: a:1\npolicies: [{topic: t, include: b.yaml}]"
    settings = with_files({"b.yaml": "policies: [{labels: {x: y}}]"}, scoped)

    assert "can set no labels" in settings.policy_files["b.yaml"]
    assert policy_of(settings, "b").labels == ()


def test_files_beyond_the_most_are_bad(with_files):
    files = with_files({f"a/{n:03}.yaml": "" for n in range(257)}).policy_files
    assert [name for name, fault in files.items() if fault] == ["a/256.yaml"]


@pytest.mark.slow
def test_each_file_has_a_limit_of_its_own_and_is_compiled_once(with_files):
    large = (
        "policies: [{{group: '^a{0}-\\pL{{1,64}}', objective: {0}}}]"  # Nine would pass the settings' limit.
    )
    settings = with_files({f"a/{n}.yaml": large.format(n) for n in range(1, 10)})

    with mock.patch.object(Matcher, "__init__", autospec=True, side_effect=Matcher.__init__) as compiles:
        assert objective(settings, "a9-x") == 9
    assert compiles.call_count == 0


@pytest.mark.parametrize("include", ["''", "teams/**/*.yaml", "[a, b]"])
def test_a_bad_include_is_a_fault_of_the_settings(load, include):
    with pytest.raises(SettingsError, match=r"policies\[0\].*include.* must be"):
        load("--kafka.server=a:1", yaml=f"policies: [{{window: 1s, include: {include}}}]")


@pytest.mark.slow
def test_without_an_include_none_of_its_code_is_loaded():
    script = (
        "import sys, lagexporter.cli.serve\n"
        "from lagexporter.service.fleet import Fleet\n"
        "from lagexporter.service.reloader import Reloader\n"
        "from lagexporter.settings.load import settings_from\n"
        "Reloader(Fleet(settings_from({'config.file': sys.argv[1]})), None)\n"
        "print(sum(name.endswith(('.includes', '.policy_files')) for name in sys.modules))"
    )
    loaded = [
        subprocess.run(
            [sys.executable, "-c", script, file], capture_output=True, text=True, check=True
        ).stdout
        for file in (PINNED.with_name("policies.yaml"), PINNED)
    ]
    assert loaded == ["0\n", "2\n"]
