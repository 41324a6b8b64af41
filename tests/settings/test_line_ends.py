"""The line end that `>`, `|`, `echo` or a Windows file leaves on a value is no part of it, unless it is a secret."""

import pytest
import yaml

from lagexporter.settings.options import OPTIONS
from tests.support.tools import ROOT

SERVER = "--kafka.server=a:1"
EVERY_KEY = yaml.load((ROOT / "tests/settings/format-1.yaml").read_text(), yaml.BaseLoader)


def as_blocks(tree, style):
    if isinstance(tree, dict):
        return yaml.MappingNode(
            "tag:yaml.org,2002:map",
            [
                (text_node(key), text_node(value) if key == "password" else as_blocks(value, style))
                for key, value in tree.items()
            ],
        )
    if isinstance(tree, list):
        return yaml.SequenceNode("tag:yaml.org,2002:seq", [as_blocks(item, style) for item in tree])
    return text_node(tree + "\n", style)


def text_node(text, style=None):
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=style)


@pytest.mark.parametrize("style", ">|")
def test_every_setting_may_be_a_block(load, style):
    blocks = yaml.serialize(as_blocks(EVERY_KEY, style))
    assert f"  filter: {style}\n" in blocks

    assert load(yaml=blocks) == load(yaml=yaml.dump(EVERY_KEY))


def test_blank_lines_and_spaces_around_a_block(load):
    assert load(SERVER, yaml="group:\n  filter: >+\n\n    ^billing  \n\n").group.filter == "^billing"


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_flags_and_variables(load, end):
    values = {
        "group.filter": "^a$",
        "kafka.labels": "env=prod",
        "web.listen_address": ":1",
        "tls.ca_file": "ca",
    }
    flags = [f"{OPTIONS[path].flag}={value}" for path, value in values.items()]
    flags += ["--tls.enabled", "--no-offset.show-all", "--metrics.owners=true"]
    variables = {OPTIONS[path].variable: value + end for path, value in values.items()}
    variables |= {"LAGEXPORTER_TLS__ENABLED": "true" + end, "LAGEXPORTER_METRICS__OWNERS": "1" + end}
    expected = load(SERVER, *flags)

    assert load(SERVER, *(flag + end for flag in flags)) == expected
    assert load(SERVER, "--no-offset.show-all", env=variables) == expected


def test_strimzis_variables(load):
    env = {"KAFKA_EXPORTER_KAFKA_SERVER": "a:1", "KAFKA_EXPORTER_GROUP_REGEX": "g"}
    env["KAFKA_EXPORTER_LOGGING"] = "debug"

    assert load(env={name: value + "\r" for name, value in env.items()}) == load(env=env)


def test_a_line_end_alone_is_not_set(load):
    """As an empty pattern it would drop every group."""
    env = {"LAGEXPORTER_GROUP__EXCLUDE": "\r"}

    assert load(SERVER, "--topic.exclude=\r", env=env) == load(SERVER)
    assert load(SERVER, env=env, yaml="group.exclude: ^tmp").group.exclude == "^tmp"


def test_a_space_that_was_typed_stays(load):
    assert load(SERVER, "--group.filter=^my ").group.filter == "^my "


@pytest.mark.parametrize(
    ("origin", "flags", "sources"),
    [
        ("--sasl.password", ["--sasl.password=MARKED\n"], {}),
        ("SASL_USER_PASSWORD", [], {"env": {"SASL_USER_PASSWORD": "MARKED\n"}}),
        ("s.yaml: sasl.password", [], {"yaml": "sasl:\n  password: |\n    MARKED\n"}),
    ],
)
def test_a_password_keeps_its_line_end_with_a_warning(load, origin, flags, sources):
    """The broker's user may have been made from the same bytes."""
    settings = load(SERVER, *flags, **sources)

    assert settings.sasl.password.get_secret_value() == "MARKED\n"
    assert settings.notes == [f"{origin} ends with a line break, which is taken as part of the secret"]


def test_only_the_secrets_among_the_properties_keep_theirs(load):
    flags = "--kafka.property=ssl.key.password=MARKED\n", "--kafka.property=client.id=me\n"
    text = "kafka.property:\n  ssl.key.password: |\n    MARKED\n  client.id: |\n    me\n"

    for settings in load(SERVER, *flags), load(SERVER, yaml=text):
        assert settings.kafka.property == {"ssl.key.password": "MARKED\n", "client.id": "me"}
        (note,) = settings.notes
        assert "kafka.property: ssl.key.password ends with a line break" in note


@pytest.mark.parametrize("style", ">|")
def test_a_pattern_over_several_lines_is_warned_of(load, style):
    (note,) = load(SERVER, yaml=f"group:\n  filter: {style}\n    ^(billing|\n    orders)$\n").notes

    assert note.startswith("s.yaml: group.filter has a line break, or a space beside a |")
