"""Less protection than the user seems to have asked for is never silent."""

import pytest

import lagexporter
from lagexporter.connect.config import Connector
from lagexporter.lab.ports import free_port
from lagexporter.model.connection import CredentialsError
from lagexporter.settings.load import settings_from

PEM = "-----BEGIN {0}-----\nAAAA\n-----END {0}-----\n"
OAUTH = {"sasl.enabled": True, "sasl.mechanism": "oauthbearer", "sasl.username": "ann"}


def connector(settings):
    return Connector(settings_from({"kafka.server": "127.0.0.1:1", **settings}).cluster(None))


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"kafka.property": {"ssl.ca.location": "probe"}}, "not encrypted"),
        ({"kafka.property": {"sasl.username": "ann"}}, "no login"),
        ({**OAUTH, "sasl.oauthbearer-token-url": "http://127.0.0.1:1/"}, "travels unencrypted"),
    ],
)
def test_a_protection_that_is_not_in_force(settings, warning):
    (note,) = connector(settings).notes

    assert warning in note
    assert connector({}).notes == []


def test_a_property_that_turns_off_the_files_tls(tmp_path):
    (file := tmp_path / "client.properties").write_text("security.protocol=SSL\n")

    (note,) = connector(
        {"kafka.config-file": file, "kafka.property": {"security.protocol": "plaintext"}}
    ).notes

    assert "not encrypted" in note


def test_a_client_ca_without_mutual_tls():
    settings = settings_from(
        {"kafka.server": "a:1", "server.tls.enabled": True, "server.tls.ca-file": "ca.pem"}
    )

    assert settings.notes == [
        "--server.tls.ca-file verifies no client without --server.tls.mutual-auth-enabled"
    ]


def test_the_token_endpoints_ca_also_holds_when_librdkafka_asks_it(tmp_path):
    assertion = {"sasl.oauthbearer.method": "oidc", "sasl.oauthbearer.assertion.file": "assertion.jwt"}

    made = connector({**OAUTH, "kafka.property": assertion, "sasl.oauthbearer-ca-file": tmp_path / "ca.pem"})

    assert made.offline_connection().properties["https.ca.location"] == str(tmp_path / "ca.pem")


def test_a_client_certificate_that_vanishes_does_not_make_the_exporter_anonymous(tmp_path):
    (certificate := tmp_path / "tls.crt").write_text(PEM.format("CERTIFICATE"))
    (key := tmp_path / "tls.key").write_text(PEM.format("PRIVATE KEY"))
    made = connector({"tls.enabled": True, "tls.cert-file": certificate, "tls.key-file": key})
    certificate.unlink()
    key.unlink()

    with pytest.raises(CredentialsError, match="certificate is gone"):
        made.connection()


def test_the_python_calls_warn_too():
    settings = {"tls": {"ca_file": "ca.pem"}, "kafka": {"timeout": 1}}

    with pytest.warns(UserWarning, match="not encrypted"), pytest.raises(lagexporter.CannotTellError):
        lagexporter.describe("g", bootstrap_servers=f"127.0.0.1:{free_port()}", settings=settings)
