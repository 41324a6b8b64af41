"""TLS and SASL by flags, against a real broker."""

import pytest

from lagexporter.connect.config import Connector
from lagexporter.model.connection import CredentialsError, RejectedConfigError
from lagexporter.model.questions import Validate
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from
from tests.support.pki import key_pem, replace
from tests.support.secure import PASSWORD, client_certificate, jwt, sasl, without_kerberos


def test_tls_with_a_bundle(commits, tls):
    assert commits("TLS", *tls) == [4, 3]


def test_roots_in_a_property_with_a_comment(commits, pki):
    roots = f"# Autorit\u00e9\n{pki.bundle.read_text()}"
    assert commits("TLS", "--tls.enabled", f"--kafka.property=ssl.ca.pem={roots}") == [4, 3]


@pytest.mark.parametrize(
    "flag", ["--tls.ca-file", "--kafka.property=ssl.ca.location", "--kafka.property=ssl.truststore.location"]
)
def test_an_intermediate_alone_is_an_anchor(commits, pki, flag):
    assert commits("CHAINED", "--tls.enabled", f"{flag}={pki.intermediate.cert_file}") == [4, 3]


def test_mutual_tls_with_an_intermediate(commits, tls, pki):
    assert commits("MUTUAL", *tls, *client_certificate(pki.client)) == [4, 3]


def test_an_encrypted_key(commits, connector, tls, pki, tmp_path):
    key = replace(tmp_path / "key", key_pem(pki.client, PASSWORD.encode()))
    flags = [*tls, *client_certificate(pki.client), f"--tls.key-file={key}"]
    assert commits("MUTUAL", *flags, f"--kafka.property=ssl.key.password={PASSWORD}") == [4, 3]
    with pytest.raises(SettingsError, match="the key is encrypted"):
        connector(*flags)


@pytest.mark.parametrize("mechanism", ["PLAIN", "scram-sha256", "SCRAM-SHA-512"])
def test_passwords(commits, tls, mechanism):
    assert commits("SECURE", *tls, *sasl(mechanism)) == [4, 3]


def test_a_token_file(commits, tls, tmp_path):
    file = replace(tmp_path / "token", jwt() + "\n")
    flags = ["--sasl.enabled", "--sasl.mechanism=oauthbearer", f"--sasl.oauthbearer-token-file={file}"]
    assert commits("SECURE", *tls, *flags) == [4, 3]


def test_verification_can_be_turned_off_but_not_in_silence(commits, connector, tls):
    skip = ["--tls.enabled", "--tls.insecure-skip-tls-verify"]
    any_name = [*tls, "--kafka.property=ssl.endpoint.identification.algorithm=none"]
    assert commits("MISNAMED", *skip) == commits("MISNAMED", *any_name) == [4, 3]
    assert connector(*skip).notes == ["the brokers' certificates are not verified"]
    assert connector(*any_name).notes == ["the brokers' host names are not verified"]


def test_a_server_name_never_turns_verification_off(connector, tls):
    named = connector(*tls, "--tls.server-name=Kafka", server="kafka:9093")
    assert named.connection() == connector(*tls, server="kafka:9093").connection()
    with pytest.raises(SettingsError, match=r"--tls\.server-name is not supported"):
        connector(*tls, "--tls.server-name=other", server="kafka:9093")


def test_settings_that_are_not_enabled_earn_a_note(connector, pki):
    made = connector(f"--tls.ca-file={pki.bundle}", *sasl()[1:])
    assert made.connection() == connector().connection()
    assert ["--tls.enabled" in made.notes[0], "--sasl.enabled" in made.notes[1]] == [True, True]


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n", "\n{}\n\n"])
def test_a_password_file_as_people_save_it(connector, tmp_path, saved):
    file = replace(tmp_path / "password", saved.format(" pa ss\u00e9 "))
    made = connector(*sasl(password=None), f"--sasl.password-file={file}")
    assert made.connection().properties["sasl.password"] == " pa ss\u00e9 "
    assert "begins or ends with a space" in made.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "is empty"),
        (b"a\nb\n", "has 2 lines"),
        ("a".encode("utf-16"), "is not UTF-8 text"),
        (b"a\0b", "holds a NUL"),
    ],
)
def test_a_password_file_that_goes_bad(connector, tmp_path, content, cause):
    file = replace(tmp_path / "password", "good")
    flags = [*sasl(password=None), f"--sasl.password-file={file}"]
    running = connector(*flags)
    replace(file, content)
    with pytest.raises(CredentialsError, match=f"--sasl.password-file: .* {cause}"):
        running.connection()
    with pytest.raises(SettingsError, match=cause):
        connector(*flags)


def test_pem_as_people_save_it(connector, tls, pki, tmp_path):
    saved = b"\xef\xbb\xbf" + pki.bundle.read_bytes().replace(b"\n", b" \r\n  ") + b"# Autorit\xe9"
    file = replace(tmp_path / "ca", saved)
    assert connector(*tls, f"--tls.ca-file={file}").connection() == connector(*tls).connection()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--sasl.enabled", "--sasl.mechanism is required"),
        ("--sasl.enabled --sasl.mechanism=plain", "--sasl.username is required"),
        ("--sasl.enabled --sasl.mechanism=plain --sasl.username=a", "SASL_USER_PASSWORD is required"),
        ("--sasl.enabled --sasl.mechanism=oauthbearer", "--sasl.oauthbearer-token-file is required"),
        ("--sasl.enabled --sasl.mechanism=awsiam", "--sasl.aws-region or AWS_REGION must name a region"),
        (
            "--sasl.enabled --sasl.mechanism=gssapi --sasl.password=a",
            "cannot log in to Kerberos with a password",
        ),
        ("--tls.enabled --tls.ca-file=/absent", "--tls.ca-file: cannot read /absent"),
        ("--tls.enabled --tls.ca-file={key}", "holds no PEM certificate"),
        ("--tls.enabled --tls.cert-file={cert}", "go together"),
        (
            "--tls.enabled --tls.cert-file={cert} --tls.key-file=/absent",
            "--tls.key-file: cannot read /absent",
        ),
        ("--tls.enabled --tls.cert-file={cert} --tls.key-file={cert}", "holds no PEM private key"),
        ("--kafka.server=SASL_SSL://a:1", "asks for SASL_SSL, but the settings give PLAINTEXT"),
    ],
)
def test_incomplete_settings(connector, pki, flags, expected):
    files = {"cert": pki.client.cert_file, "key": pki.client.key_file}
    with pytest.raises(SettingsError) as raised:
        connector(*(flag.format(**files) for flag in flags.split()))
    assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--kafka.property=no.such=MARKED", "--kafka.property: no.such is not a property of librdkafka"),
        (
            "--kafka.property=socket.timeout.ms=x",
            '--kafka.property: Invalid value for configuration property "socket',
        ),
        (
            "--tls.enabled --tls.cert-file={cert} --tls.key-file={key}",
            "--tls.cert-file and --tls.key-file are not",
        ),
        pytest.param(
            "--sasl.enabled --sasl.mechanism=gssapi",
            "--sasl.mechanism=gssapi: this build of confluent-kafka has no",
            marks=without_kerberos,
        ),
    ],
)
def test_what_librdkafka_refuses_is_explained(connector, worker, pki, flags, expected):
    files = {"cert": pki.client.cert_file, "key": pki.stranger.key_file}
    made = connector(*(flag.format(**files) for flag in flags.split()))
    with (
        worker.session(made.offline_connection(), 60) as session,
        pytest.raises(RejectedConfigError) as raised,
    ):
        session.ask(Validate())
    message = str(made.explain_rejection(str(raised.value)))
    assert message.startswith(expected)
    assert "MARKED" not in message


def test_a_line_break_after_a_password_earns_one_warning():
    login = {"sasl.enabled": True, "sasl.mechanism": "plain", "sasl.username": "a", "sasl.password": "b\n"}
    settings = settings_from({"kafka.server": "127.0.0.1:1", **login})
    (note,) = [*settings.notes, *Connector(settings.cluster()).notes]
    assert "line break" in note
