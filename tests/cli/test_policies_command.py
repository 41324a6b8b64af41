"""`lagexporter policies`, and the same warnings in `check`."""

import re
import textwrap

import pytest

from lagexporter.check.policies import Audit
from lagexporter.lab.ports import HOST, free_port
from lagexporter.settings.load import settings_from
from tests.support.exporter import call, run
from tests.support.kafka import commit, create_topic, unique
from tests.support.reloading import write
from tests.support.tools import ROOT

PINNED = ROOT / "tests/settings/include.yaml"
GROUPS = {"pay-cards": ["orders"], "pay-refunds": ["orders", "audit"], "search": ["pages"]}


@pytest.fixture
def command():
    def command(*words, start=call):
        ended = start(*words)
        return ended.returncode, ended.stdout.splitlines(), ended.stderr.splitlines()

    return command


def test_each_key_has_its_file_and_line(command):
    groups = "search-nightly", "payments.cards", "other\nname"
    code, lines, warnings = command(
        "policies", *groups, "--topic=audit", "--topic=b", "--config.file", PINNED, start=run
    )

    assert [line.split("  ") for line in lines] == [
        ["other\\nname", "objective=1d (include.yaml:7)"],
        [
            "payments.cards",
            "labels.team=payments (include.yaml:5)",
            "labels.tier=gold (teams/payments/cards.yaml:6)",
            "objective=30s (teams/payments/cards.yaml:4)",
            "window=2m (teams/payments/rest.yaml:2)",
            "objective[audit]=1h (teams/payments/cards.yaml:2)",
        ],
        [
            "search-nightly",
            "labels.team=search (include.yaml:6)",
            "alerts=late (teams/search/policies.yaml:2)",
            "objective=1d2h (teams/search/policies.yaml:2)",
        ],
    ]
    assert (code, warnings) == (0, ["warning: no team owns other\\nname"])


def test_the_manuals_steps_add_a_team(command, tmp_path, monkeypatch):
    blocks = re.findall(r"```\w+\n(.*?) *```", (ROOT / "docs/policies.md").read_text(), re.DOTALL)
    settings, teams_file, session = map(textwrap.dedent, blocks[:3])
    typed, *printed = session.splitlines()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "teams/payments").mkdir(parents=True)
    write(tmp_path / "lagexporter.yaml", settings)
    write(tmp_path / "teams/payments/policies.yaml", teams_file)

    assert command(*typed.removeprefix("$ lagexporter ").split()) == (0, printed, [])


def test_each_cluster_has_its_lines_and_a_captured_label_its_pattern(command, tmp_path):
    clusters = "clusters: [{name: west, kafka.server: a}, {name: east, kafka.server: a}]\n"
    file = write(tmp_path / "s.yaml", clusters + "policies:\n- cluster: east\n  group: (?P<team>.)\n")

    assert command("policies", "ab", "--config.file", file) == (
        0,
        ["east: ab  labels.team=a (s.yaml:4)", "west: ab  (the defaults)"],
        ["warning: no team owns west: ab"],
    )


def warnings_on(tmp_path, own, included=(), *, saw_all=True):
    write(tmp_path / "t.yaml", "policies:\n" + "".join(f"- {entry}\n" for entry in included))
    file = write(tmp_path / "s.yaml", "policies:\n" + "".join(f"- {entry}\n" for entry in own))
    audit = Audit(settings_from({"config.file": file}, require_server=False))
    audit.add("", GROUPS if saw_all else {})
    return list(audit.warnings(saw_all=saw_all))


@pytest.mark.parametrize(
    ("entry", "warning", "offline"),
    [
        ("{group: ^serach, window: 1m}", "decides nothing: it matches no group", False),
        ("{group: cards, objective: 1m}", "decides nothing: earlier entries set all that it sets", False),
        ("{topic: ^adit, window: 1m}", "its groups read no such topic", False),
        ("{group: '^ci-|^tmp-|', alerts: none}", "mutes every group, unless", True),
        ("{group: '^ci-|^tmp-|', alerts: none}", "look for a stray |", True),
        ("{topic: 'a|', alerts: none}", "mutes every group", True),
        ("{group: '^(pay|sea)', alerts: none}", "mutes every group", False),
        ("{group: ^search, alerts: late}", "has `alerts: late` and no objective", True),
        ("{group: \u201c^search\u201d, window: 1m}", "has `group` in curly quotes", True),
        ("{group: ^search, include: search/*.yml}", "gets no entry from search/*.yml", True),
        ("{labels: {team: \u2018a\u2019}}", "has `team` in curly quotes", True),
    ],
)
def test_an_entry_that_does_not_do_what_it_seems_to_is_named(tmp_path, entry, warning, offline):
    for saw_all in True, False:
        found = warnings_on(tmp_path, ["{group: ^pay, objective: 30s}", entry], saw_all=saw_all)
        assert all(each.startswith("s.yaml:3 ") for each in found)
        assert sum(warning in each for each in found) == (saw_all or offline), found


@pytest.mark.parametrize("saw_all", [True, False])
def test_sound_entries_earn_no_warning(tmp_path, saw_all):
    own = [
        "{group: ^pay, include: t.yaml}",
        "{group: ^search, alerts: late}",
        "{topic: ^audit$, alerts: none}",
        "{objective: 1h}",
    ]
    assert warnings_on(tmp_path, own, ["{group: cards, alerts: none}"], saw_all=saw_all) == []


def test_a_teams_entries_are_judged_within_its_reach(tmp_path):
    included = [
        "{labels: {team: x}, window: 1m}",
        "{group: search, window: 2m}",
        "{group: ^pay, alerts: none}",
    ]

    assert warnings_on(tmp_path, ["{group: ^pay, labels: {team: pay}, include: t.yaml}"], included) == [
        "t.yaml:2 cannot change labels.team, which s.yaml:2 sets",
        "t.yaml:3 decides nothing: it matches no group that its file covers",
        "t.yaml:4 mutes every group that its file covers, unless an earlier entry sets its `alerts`",
    ]


def test_a_bad_file_fails_both_commands(command, tmp_path):
    write(tmp_path / "t.yaml", "policies:\n- objective: soon\n")
    file = write(
        tmp_path / "s.yaml", "kafka.server: 127.0.0.1:9\npolicies: [{include: t.yaml}, {alerts: none}]"
    )

    code, lines, _ = command("check", "--offline", "--config.file", file)

    assert code == command("policies", "a", "--config.file", file)[0] == 2
    assert lines[1].startswith("failed   policies  t.yaml: line 2, policies[0].objective: 'soon' is not")
    assert lines[-1].startswith("warning  policies  s.yaml:2 mutes every group")


def test_no_entry_is_called_idle_while_kafka_cannot_be_read(command, tmp_path):
    file = write(tmp_path / "s.yaml", {"policies": [{"group": "a", "window": 1}], "kafka.timeout": "200ms"})

    code, lines, (remark,) = command(
        "policies", "--config.file", file, f"--kafka.server={HOST}:{free_port()}"
    )

    assert (code, lines) == (3, [])
    assert remark.startswith("failed: groups may be missing")


def test_on_kafka_check_warns_as_policies_does(command, lab, tmp_path):
    topic, owned, stray = create_topic(lab, ends=[1]), unique("owned"), unique("stray")
    for group in owned, stray:
        commit(lab, group, topic, 1)
    entries = [
        "{group: ^owned, labels: {team: a}}",
        f"{{topic: {topic}, tolerance: 3}}",
        "{group: ^ownde, window: 1}",
    ]
    file = write(tmp_path / "s.yaml", "policies:\n" + "".join(f"- {entry}\n" for entry in entries))
    flags = "--config.file", file, f"--kafka.server={lab.bootstrap}", f"--group.filter={owned}|{stray}"
    warnings = ["s.yaml:4 decides nothing: it matches no group", f"no team owns {stray}"]

    assert command("policies", *flags, "--kafka.timeout=1m") == (
        0,
        [
            f"{owned}  labels.team=a (s.yaml:2)  tolerance[{topic}]=3 (s.yaml:3)",
            f"{stray}  tolerance[{topic}]=3 (s.yaml:3)",
        ],
        [f"warning: {each}" for each in warnings],
    )
    code, lines, _ = command("check", *flags, "--kafka.timeout=1m")
    assert (code, lines[-2:]) == (0, [f"warning  policies  {each}" for each in warnings])
