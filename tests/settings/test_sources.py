"""Flags, variables and YAML fill one model."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from lagexporter.settings import SettingsError
from lagexporter.settings.durations import parse_duration
from lagexporter.settings.flags import Parser, add_flags
from lagexporter.settings.load import load_settings, settings_from
from lagexporter.settings.options import OPTIONS

SERVER = "--kafka.server=a:1"
SAMPLE = (Path(__file__).parent / "format-1.yaml").read_text()


def test_defaults(load):
    settings = load(SERVER)
    assert (settings.poll.interval, settings.kafka.timeout, settings.status.window) == (15, 5, 300)
    assert (settings.web.listen_address, settings.web.telemetry_path) == (":9308", "/metrics")
    assert (settings.group.filter, settings.group.exclude, settings.offset.show_all) == (".*", "^$", True)
    assert settings.notes == []


def test_flags_beat_variables_which_beat_the_file(load):
    settings = load(
        "--poll.interval=1s",
        env={"LAGEXPORTER_POLL__INTERVAL": "2s", "LAGEXPORTER_KAFKA__TIMEOUT": "2s"},
        yaml="poll: {interval: 3s}\nkafka: {timeout: 3s, server: 'a:1'}\nstatus: {window: 3s}",
    )
    assert (settings.poll.interval, settings.kafka.timeout, settings.status.window) == (1, 2, 3)


def test_a_password_file_displaces_a_password_from_below(load):
    sasl = load(SERVER, "--sasl.password-file=p", env={"SASL_USER_PASSWORD": "x"}).sasl
    assert (sasl.password, sasl.password_file) == (None, Path("p"))


def test_lists_and_maps_are_the_same_from_every_source(load):
    from_flags = load(
        *("--bootstrap-server", "a:1, b:2", "--kafka.server=c:3", "--group.name=x", "--group.name=y"),
        *("--kafka.property=debug=broker,security", "--kafka.property", "client.id=a=b"),
        *("--kafka.labels=k=v,l=w", "--group.filter=[ab]c{1,3}"),
    )
    variables = {
        "LAGEXPORTER_KAFKA__SERVER": "a:1,b:2,c:3",
        "LAGEXPORTER_GROUP__NAME": "x,y",
        "LAGEXPORTER_KAFKA__PROPERTY": "debug=broker,security\nclient.id=a=b\n",
        "LAGEXPORTER_KAFKA__LABELS": "k=v,l=w",
        "LAGEXPORTER_GROUP__FILTER": "[ab]c{1,3}",
    }
    text = """
        kafka:
          server: [a:1, b:2, c:3]
          property: {debug: "broker,security", client.id: a=b}
          labels: {k: v, l: w}
        group: {name: [x, "y"], filter: "[ab]c{1,3}"}
    """
    assert from_flags.kafka.server == ["a:1", "b:2", "c:3"]
    assert from_flags.kafka.property == {"debug": "broker,security", "client.id": "a=b"}
    assert from_flags.group.filter == "[ab]c{1,3}"
    assert from_flags.cluster() == load(env=variables).cluster() == load(yaml=text).cluster()


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--no-offset.show-all", False),
        ("--offset.show-all=false", False),
        ("--offset.show-all=0", False),
        ("--offset.show-all=True", True),
        ("--offset.show-all", True),
    ],
)
def test_switches(load, flag, expected):
    settings = load(SERVER, flag, env={"LAGEXPORTER_OFFSET__SHOW_ALL": str(not expected)})
    assert settings.offset.show_all is expected


def test_a_switch_does_not_swallow_the_next_argument():
    parser = Parser()
    parser.add_argument("group")
    add_flags(parser)
    args = parser.parse_args([SERVER, "--tls.enabled", "false"])
    assert (args.group, load_settings(args).tls.enabled) == ("false", True)


def test_values_that_follow_from_others(load):
    assert load(SERVER).lag.tolerance == 1
    assert load(SERVER, "--lag.read-tail").lag.tolerance == 0
    assert load(SERVER, "--lag.read-tail", "--lag.tolerance=1").lag.tolerance == 1
    assert load(SERVER, "--verbosity=2").log.level == "debug"
    assert load(SERVER, "--verbosity=2", "--log.level=WARNING").log.level == "warn"


def test_variables_that_kubernetes_makes_for_a_service_are_left_alone(load):
    links = {"LAGEXPORTER_PORT": "tcp://10.0.0.1:9308", "LAGEXPORTER_KAFKA_PORT_9092_TCP": "x"}
    assert load(SERVER, env=links | {"LAGEXPORTER_POLL__INTERVAL": ""}) == load(SERVER)


def test_the_python_api_ignores_the_environment(monkeypatch):
    monkeypatch.setenv("LAGEXPORTER_POLL__INTERVAL", "1s")
    settings = settings_from({"kafka": {"server": "a:1", "timeout": 2.5, "property": {"x": True, "y": 1}}})
    assert (settings.poll.interval, settings.kafka.timeout) == (15, 2.5)
    assert settings.kafka.property == {"x": "true", "y": "1"}


def test_the_client_properties_may_name_the_brokers(load, tmp_path):
    (tmp_path / "c.properties").write_text("bootstrap.servers = a:1,b:2\n")
    assert load("--command-config=c.properties").kafka.server == ["a:1", "b:2"]
    assert load("--command-config=c.properties", "--kafka.server=c:3").kafka.server == ["c:3"]


@pytest.mark.parametrize("text", ["0123", "no", "1:30", "1e3", "2026-01-01", "0x1F", "=", "1_000"])
def test_yaml_does_not_reinterpret_a_password(load, text):
    assert load(SERVER, yaml=f"sasl:\n  password: {text}\n").sasl.password.get_secret_value() == text


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n"),
        "\ufeff" + SAMPLE,
        "---\n\n" + SAMPLE.replace("\n", "  \n\n").rstrip(),
        SAMPLE.replace("search-budget", "search_budget").replace("poll:\n  interval", "Poll.Interval"),
    ],
    ids=["crlf", "bom", "spacing", "spelling"],
)
def test_yaml_as_people_save_it(load, saved):
    assert load(yaml=saved) == load(yaml=SAMPLE)


def test_the_first_format_still_loads(load):
    settings = load(yaml=SAMPLE)
    assert (settings.poll.interval, settings.lag.search_budget, settings.probe.max_timeout) == (30, 0.5, 90)
    assert (settings.shard.index, settings.metrics.detail, settings.offset.show_all) == (1, "topic", False)
    assert [each.kafka.name for each in settings.each_cluster()] == ["east", "west", "lake", "cloud"]
    assert settings.cluster("east").group.name == ["hidden", "with,comma"]


def test_a_cluster_inherits_key_by_key(load):
    settings = load("--kafka.timeout=9s", "--group.filter=top", yaml=SAMPLE)
    east, west = settings.cluster("east"), settings.cluster("west")
    assert east.kafka.timeout == west.kafka.timeout == 9
    assert (east.group.filter, west.group.filter, west.group.exclude) == ("top", ".*", "^console-consumer-")
    assert (east.kafka.labels, west.kafka.labels) == ({"env": "prod"}, {"region": "west"})
    assert (east.sasl.password_file, west.sasl.password_file) == (Path("/run/secrets/kafka"), None)


def test_a_cluster_can_clear_what_it_would_inherit_and_share_by_anchor(load):
    text = """
        tls: {ca-file: ca.crt}
        clusters:
          - {name: a, kafka: &kafka {server: "a:1", timeout: 1s}, tls: {ca-file: ""}}
          - {name: b, kafka: {<<: *kafka, server: "b:1"}}
    """
    first, second = load(yaml=text).each_cluster()
    assert (first.tls.ca_file, second.tls.ca_file) == (None, Path("ca.crt"))
    assert (second.kafka.server, second.kafka.timeout) == (["b:1"], 1)


def test_choosing_a_cluster(load):
    assert load(SERVER).cluster(None).kafka.server == ["a:1"]
    with pytest.raises(SettingsError, match="name one of: east, west, lake, cloud"):
        load(yaml=SAMPLE).cluster(None)
    with pytest.raises(SettingsError, match="no cluster is named 'north'"):
        load(SERVER).cluster("north")


def test_secrets_are_not_in_the_repr(load):
    settings = load(SERVER, "--sasl.password=MARKED", "--kafka.property=ssl.key.password=MARKED")
    assert "MARKED" not in repr(settings) + repr(settings.cluster())


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("15", 15), ("0", 0), ("0.5", 0.5), ("500ms", 0.5), ("1m30s", 90), ("1.5h", 5400), ("2000us", 0.002)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


def test_days_are_a_duration(load):
    settings = load(SERVER, "--status.window=1d12h", yaml="policies: [{objective: 1d}]")
    assert (settings.status.window, settings.policies[0].objective) == (129_600, 86_400)


@pytest.mark.parametrize(
    "text", ["", "s", "-1s", "1y", "nan", "inf", "1e3", "1m30", "5 s", "9" * 30, "9" * 9999]
)
def test_not_durations(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


_TEXT = st.text(st.characters(exclude_categories=()), max_size=12)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=3,
)


@hypothesis_settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*sorted(OPTIONS.keys() - {"config.file"}), "clusters", "web"]), _VALUES)
def test_any_value_is_taken_or_refused_in_one_line(path, value):
    try:
        outcome = repr(settings_from({"kafka.server": "a:1", path: value}).notes)
    except SettingsError as error:
        outcome = str(error)
    assert outcome.isprintable()


def test_the_keys_of_otlp_yaml_still_load(load):
    settings = load(yaml=Path(__file__).with_name("otlp.yaml").read_text())
    assert (settings.otlp.endpoint, len(settings.notes)) == ("http://collector:4318", 2)
