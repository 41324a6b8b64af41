"""Each bad setting gets one line that names it, and never shows a secret."""

import pytest

from lagexporter.settings import SettingsError

SERVER = "--kafka.server=a:1"
ALIAS_BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


def refusal(load, *args, **sources):
    with pytest.raises(SettingsError) as raised:
        load(*args, **sources)
    message = str(raised.value)
    assert message.isprintable()
    assert "MARKED" not in message
    return message


def test_the_server_is_required(load):
    assert refusal(load) == "--kafka.server is required: give a broker as HOST:PORT"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--kafka.server=a:b", "--kafka.server: 'a:b' is not HOST:PORT"),
        ("--kafka.server=a:70000", "--kafka.server: 'a:70000' has a port above 65535"),
        ("--kafka.server=a..b:1", "--kafka.server: 'a..b' is not a host name"),
        ("--kafka.server=me:MARKED@a:1", "--kafka.server: an address cannot hold credentials"),
        ("--group.filter=(?!a)", "--group.filter: '(?!a)' is not an RE2 regular expression"),
        ("--group.name=\udcff", "--group.name: must be"),
        ("--group.name=", "--group.name: must not be empty"),
        ("--poll.interval=soon", "--poll.interval: 'soon' is not a duration"),
        ("--poll.interval=0", "--poll.interval: must be at least 1ms"),
        ("--lag.tolerance=-1", "--lag.tolerance: must be greater than or equal to 0"),
        ("--metrics.detail=group", "--metrics.detail: must be 'partition' or 'topic'"),
        ("--shard.count=two", "--shard.count: must be a valid integer"),
        ("--shard.index=3 --shard.count=3", "--shard.index (3) must be below --shard.count (3)"),
        ("--sasl.mechanism=sha512", "--sasl.mechanism: must be 'plain', 'scram-sha256'"),
        ("--sasl.password=MARKED --sasl.password-file=p", "give --sasl.password or --sasl.password-file"),
        ("--sasl.oauthbearer-token-url=https://a:MARKED@b/", "--sasl.oauthbearer-token-url: must be an http"),
        ("--kafka.property=MARKED", "--kafka.property: must be KEY=VALUE"),
        ("--kafka.labels=topic=a", "--kafka.labels: 'topic' clashes"),
        ("--kafka.labels=a-b=c", "--kafka.labels: 'a-b' is not a Prometheus label name"),
        ("--kafka.labels=__name__=c", "--kafka.labels: '__name__' is not a Prometheus label name"),
        ("--kafka.labels=kafka_cluster=a --kafka.name=b", "--kafka.labels: 'kafka_cluster' clashes"),
        ("--web.listen-address=9308", "--web.listen-address: '9308' has no port"),
        ("--web.telemetry-path=metrics", "--web.telemetry-path: 'metrics' is not a path"),
        ("--web.telemetry-path=/healthz", "--web.telemetry-path: '/healthz' is one of the exporter's other"),
        ("--use.consumelag.zookeeper", "--use.consumelag.zookeeper is not supported: offsets kept in"),
        ("--kafka.allow-auto-topic-creation", "--kafka.allow-auto-topic-creation is not supported"),
        ("--config.file=no\nfile", "--config.file: cannot read no\\nfile: No such file or directory"),
        ("--config.file=.", "--config.file: cannot read .: Is a directory"),
    ],
)
def test_bad_flags(load, flags, expected):
    assert refusal(load, SERVER, *flags.split(" ")).startswith(expected)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--sasl.pasword=MARKED", "unknown flag --sasl.pasword; did you mean --sasl.password?"),
        ("--sasl.pass MARKED", "unknown flag --sasl.pass"),
        ("--sasl.password two MARKED", "an argument belongs to no flag"),
        ("--tls.enabled=maybe", "--tls.enabled"),
    ],
)
def test_wrong_usage(load, capsys, flags, expected):
    with pytest.raises(SystemExit) as raised:
        load(SERVER, *flags.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert raised.value.code == 2
    assert expected in line
    assert "MARKED" not in line


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("LAGEXPORTER_POLL__INTERVAL", "x", "'x' is not a duration"),
        ("LAGEXPORTER_TLS__ENABLED", "maybe", "must be true or false"),
        ("LAGEXPORTER_SALS__PASSWORD", "MARKED", "no such setting; did you mean LAGEXPORTER_SASL__PASSWORD?"),
        ("LAGEXPORTER_TLS_ENABLED", "true", "no such setting; did you mean LAGEXPORTER_TLS__ENABLED?"),
        ("SASL_USER_PASSWORD", "MARKED\udcff", "must be UTF-8 text"),
    ],
)
def test_bad_variables(load, name, value, expected):
    assert refusal(load, SERVER, env={name: value}).startswith(f"{name}: {expected}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kafka: {sevrer: a}", "s.yaml: kafka.sevrer: no such setting; did you mean kafka.server?"),
        ("sasl: {password:MARKED}", "s.yaml: sasl.password"),
        ("sasl:\n  password:MARKED", "s.yaml: sasl: must be a section"),
        ("sasl:\n  password: *MARKED", "line 2 is not valid YAML"),
        ("sasl:\n  password: !MARKED", "put a value that starts with ! in quotes"),
        ("sasl:\n  password: MARKED: x", "line 2 is not valid YAML"),
        ("sasl:\n  password: [MARKED]", "s.yaml: sasl.password: must be"),
        ("kafka:\n\tserver: a", "indent with spaces, not tabs"),
        ("poll: {interval: 1s}\npoll: {interval: 2s}", "gives poll a second time on line 2"),
        ("poll: {interval: 1s}\npoll.interval: 2s", "s.yaml: poll.interval: given twice"),
        ("a: b\npoll:\u00a0\n  interval: 1", "holds a no-break space"),
        ("- a", "must hold `key: value` lines"),
        ("config: {file: s.yaml}", "one settings file cannot name another"),
        ("poll: {}".encode("utf-16"), "is not UTF-8 text"),
        pytest.param("#" * 300_000, "larger than the limit of 256 KiB", id="large"),
        pytest.param(ALIAS_BOMB, "more than 20000 values once its aliases are expanded", id="aliases"),
        pytest.param("[" * 100_000, "nested more than 20 deep", id="deep"),
        ("a: &a [*a]", "more than 20000 values"),
        (
            "clusters: [{name: a, kafka.server: a, sasl.kerberos-config-path: a},"
            " {name: b, kafka.server: b, sasl.kerberos-config-path: b}]",
            "all clusters must share one",
        ),
        ("clusters: {a: b}", "s.yaml: clusters: must be a list"),
        ("clusters: [{kafka.server: a}]", "s.yaml: clusters[0].name: every cluster needs a name"),
        ("clusters: [{name: a}]", "cluster 'a': --kafka.server is required"),
        ("clusters: [{name: a, kafka.server: a}, {name: a, kafka.server: b}]", "two clusters are named 'a'"),
        ("clusters: [{name: a, poll.interval: 1}]", "clusters[0].poll.interval: applies to all clusters"),
        ("clusters: [{name: a, group.filter: (}]", "s.yaml: clusters[0].group.filter: '(' is not an RE2"),
        (
            "kafka.server: a\nclusters: [{name: a}]",
            "s.yaml: kafka.server: cannot be combined with `clusters`",
        ),
    ],
)
def test_bad_files(load, text, expected):
    assert expected in refusal(load, yaml=text)


def test_a_long_chain_of_aliases_is_refused_too(load):
    text = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
    assert "more than 20000 values" in refusal(load, yaml=text)
