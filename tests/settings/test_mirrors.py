from pathlib import Path

import pytest
import yaml

from lagexporter.settings import SettingsError
from tests.deploy.chart import render

PINNED = Path(__file__).with_name("mirrors.yaml").read_text()
CLUSTERS = PINNED.partition("mirrors:\n")[0]


def keys_of(settings):
    return [tuple(mirror.model_dump().values()) for mirror in settings.mirrors]


def test_the_pinned_keys_still_load(load):
    settings = load(yaml=PINNED)

    assert keys_of(settings) == [
        ("east-to-west", "east", "west", "east", "mm2-offsets.east.internal", "^orders", None),
        ("west-to-east", "west", "east", "B", "connect-offsets", None, "back"),
    ]
    assert settings.cluster("east").topic.config == ["retention.ms", "cleanup.policy"]


def test_the_offsets_topic_follows_the_alias(load):
    settings = load(
        yaml=CLUSTERS + "mirrors: [{Name: m, source: east, target: west, alias: A, offsets_topic: ''}]"
    )

    assert settings.mirrors[0].offsets_topic == "mm2-offsets.A.internal"


def test_topics_may_have_the_commas_of_a_regular_expression(load):
    settings = load(yaml=CLUSTERS + "mirrors: [{name: m, source: east, target: west, topics: 'a{1,3}[^, ]'}]")

    assert settings.mirrors[0].topics == "a{1,3}[^, ]"


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("{name: m}", "mirrors: must be a list"),
        ("[m]", "mirrors: must be a list"),
        ("[{source: east, target: west}]", "mirrors[0].name: is required"),
        ("[{name: m, target: west}]", "mirrors[0].source: is required"),
        (
            "[{name: m, source: east, target: wset}]",
            "mirrors[0].target: no entry of `clusters` is named 'wset'",
        ),
        ("[{name: m, source: east, target: west, topic: a}]", "mirrors[0].topic: no such key"),
        ("[{name: m, source: east, target: west, topics: (}]", "mirrors[0].topics: '(' is not an RE2"),
        (
            "[{name: m, source: east, target: west, topics: 'a.*, b'}]",
            "mirrors[0].topics: no topic's name has",
        ),
        ("[{name: m, source: east, target: west, topics: 'a,b'}]", "join alternatives with |"),
        ("[{name: m, source: east, target: west, topics: 'a | b'}]", "join alternatives with |"),
        ("[{name: m, source: east, target: west, alias: a b}]", "mirrors[0].offsets-topic: 'mm2-offsets.a b"),
        ("[{name: m, Name: n}]", "mirrors[0].name: given twice"),
        ("[&m {name: m, source: east, target: west}, *m]", "mirrors[1].name: two mirrors are named 'm'"),
    ],
)
def test_a_mistake_is_named(load, listed, message):
    with pytest.raises(SettingsError) as raised:
        load(yaml=f"{CLUSTERS}mirrors: {listed}")

    assert message in str(raised.value)


@pytest.mark.tool
def test_the_chart_passes_them_on_and_leaves_a_change_to_the_reload(load):
    config = yaml.safe_load(PINNED) | {"kafka": {"server": None}}  # The tests' base values name one.
    both, one = (render(values={"config": config | {"mirrors": config["mirrors"][:n]}}) for n in (2, 1))

    (text,) = both.one("ConfigMap")["data"].values()
    assert keys_of(load(yaml=text)) == keys_of(load(yaml=PINNED))
    assert both.one("Deployment") == one.one("Deployment")
