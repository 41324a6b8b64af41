"""kafka_exporter's flags and variables, and Strimzi's, keep their meaning."""

import pytest

from lagexporter.settings import environment

SERVER = "--kafka.server=a:1"
VALUES = """
    kafka.server=kafka:9092 kafka.version=2.0.0 kafka.labels= web.listen-address=:9308
    web.telemetry-path=/metrics topic.filter=.* topic.exclude=^$ group.filter=.* group.exclude=^$
    refresh.metadata=30s topic.workers=100 sasl.mechanism= sasl.username= sasl.password= sasl.aws-region=
    sasl.oauthbearer-token-url= sasl.service-name= sasl.realm= sasl.kerberos-config-path= sasl.keytab-path=
    sasl.kerberos-auth-type= tls.ca-file= tls.cert-file= tls.key-file= tls.server-name= server.tls.cert-file=
    server.tls.key-file= server.tls.ca-file= zookeeper.server=localhost:2181 verbosity=0 log.level=info
    log.format=logfmt group.workers=100 group.metrics.timeout=5m sasl.oauthbearer-scopes=
"""
SWITCHES = """
    no-kafka.allow-auto-topic-creation offset.show-all no-concurrent.enable no-sasl.enabled sasl.handshake
    no-sasl.disable-PA-FX-FAST no-tls.enabled no-tls.insecure-skip-tls-verify no-server.tls.enabled
    no-server.tls.mutual-auth-enabled no-use.consumelag.zookeeper no-log.enable-sarama
"""


def test_every_flag_is_accepted_and_has_the_same_default(load):
    spelt_out = load(*(f"--{flag}" for flag in (VALUES + SWITCHES).split()))
    differences = {"notes": True, "kafka": {"version"}, "zookeeper": True}
    assert spelt_out.model_dump(exclude=differences) == load("--kafka.server=kafka:9092").model_dump(
        exclude=differences
    )
    assert [note.partition(" is ignored: ")[0] for note in spelt_out.notes] == [
        "--kafka.version",
        "--sasl.handshake",
        "--sasl.disable-PA-FX-FAST",
        "--topic.workers",
        "--group.workers",
        "--group.metrics.timeout",
        "--refresh.metadata",
        "--concurrent.enable",
        "--zookeeper.server",
    ]


def test_labels_are_split_as_there(load):
    assert load(SERVER, "--kafka.labels=a=b,skipped,c=d=e").kafka.labels == {"a": "b", "c": "d"}


@pytest.mark.parametrize(
    ("labels", "note"),
    [
        ("prod", "'prod' adds no label; write it as NAME=VALUE"),
        ("a=b,env:prod", "'env:prod' adds no label; write it as NAME=VALUE"),
        ("env=", "'env' is empty, and Prometheus drops an empty label"),
        ("a=b c=d", "'a=b c=d' is cut at its second =; separate labels with commas"),
        ("a=b,a=c", "'a' is given twice, and the last value counts"),
    ],
)
def test_a_label_that_is_not_taken_as_written_gets_a_note(load, labels, note):
    assert load(SERVER, f"--kafka.labels={labels}").notes == [f"--kafka.labels: {note}"]
    in_a_cluster = f"clusters: [{{name: a, kafka: {{server: a, labels: '{labels}'}}}}]"
    assert load(yaml=in_a_cluster).notes == [f"s.yaml: clusters[0].kafka.labels: {note}"]


def test_good_labels_get_no_note(load):
    assert load(SERVER, "--kafka.labels=a=b, c=d,", "--kafka.labels=").notes == []
    assert load(SERVER, yaml="kafka.labels: {a: 'b=c,d'}").notes == []


def test_an_empty_exclude_keeps_its_meaning_with_a_note(load):
    settings = load(SERVER, "--topic.exclude=")
    assert settings.topic.exclude == ""
    assert settings.notes == ["--topic.exclude is empty, which matches and so drops every topic"]


@pytest.mark.parametrize("spelling", ["scram-sha512", "SCRAM-SHA-512", "Scram-Sha512"])
def test_scram_in_either_spelling(load, spelling):
    assert load(SERVER, f"--sasl.mechanism={spelling}").sasl.mechanism == "scram-sha512"


def test_its_variables_stand_in_for_empty_flags(load):
    env = {"SASL_USER_PASSWORD": "p", "SASL_OAUTHBEARER_TOKEN_URL": "https://a/t", "AWS_REGION": "eu-west-1"}
    sasl = load(SERVER, "--sasl.password=", "--sasl.oauthbearer-token-url=", env=env).sasl
    assert (sasl.password.get_secret_value(), sasl.oauthbearer_token_url, sasl.aws_region) == tuple(
        env.values()
    )
    assert load(SERVER, "--sasl.password=q", env=env).sasl.password.get_secret_value() == "q"
    assert load(SERVER, env=env, yaml="sasl.aws-region: us-east-1").sasl.aws_region == "us-east-1"


def test_strimzi(load, monkeypatch, tmp_path):
    monkeypatch.setattr(environment, "STRIMZI_FOLDER", tmp_path)
    env = {
        "KAFKA_EXPORTER_KAFKA_SERVER": "my-kafka-bootstrap:9091",
        "KAFKA_EXPORTER_KAFKA_VERSION": "4.4.0",
        "KAFKA_EXPORTER_GROUP_REGEX": "g",
        "KAFKA_EXPORTER_TOPIC_REGEX": "t",
        "KAFKA_EXPORTER_GROUP_EXCLUDE_REGEX": "x",
        "KAFKA_EXPORTER_TOPIC_EXCLUDE_REGEX": "",
        "KAFKA_EXPORTER_OFFSET_SHOW_ALL": "false",
        "KAFKA_EXPORTER_ENABLE_SARAMA": "true",
        "KAFKA_EXPORTER_LOGGING": "trace",
    }
    flags = [
        *("--kafka.server=my-kafka-bootstrap:9091", "--kafka.version=4.4.0", "--web.listen-address=:9404"),
        *("--group.filter=g", "--topic.filter=t", "--group.exclude=x", "--no-offset.show-all"),
        *("--log.enable-sarama", "--verbosity=2"),
    ]
    assert load(env=env) == load(env=env | {"KAFKA_EXPORTER_LOGGING": "2"}) == load(*flags)

    (tmp_path / "cluster-ca-certs").mkdir()
    flags += ["--tls.enabled", f"--tls.ca-file={tmp_path}/cluster-ca-certs"]
    assert load(env=env) == load(*flags)

    (tmp_path / "kafka-exporter-certs").mkdir()
    own = tmp_path / "kafka-exporter-certs" / "kafka-exporter"
    assert load(env=env) == load(*flags, f"--tls.cert-file={own}.crt", f"--tls.key-file={own}.key")
    assert not load(SERVER).tls.enabled
