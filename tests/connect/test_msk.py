"""MSK's IAM login, with made-up keys and an STS of our own on loopback."""

import base64
import os
from urllib.parse import parse_qs, urlsplit

import pytest

from lagexporter.model.connection import CredentialsError
from lagexporter.settings import SettingsError
from tests.support.pki import replace
from tests.support.secure import SECURITY

pytestmark = pytest.mark.slow

ROLE = "arn:aws:iam::000000000000:role/exporter"
GRANTED = """<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMEDKEY</AccessKeyId>
<SecretAccessKey>secret</SecretAccessKey><SessionToken>session</SessionToken>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""


@pytest.fixture
def aws(monkeypatch, tmp_path, endpoint):
    """No AWS identity but what the test sets, and nothing that would make the SDK call out."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.url)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    return monkeypatch


def test_msk_iam(connector, aws, tmp_path):
    flags = ["--tls.enabled", "--sasl.enabled", "--sasl.mechanism=awsiam", "--sasl.aws-region=eu-west-1"]
    with pytest.raises(CredentialsError, match="no AWS credentials"):
        connector(*flags).connection()

    aws.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    aws.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    text = """
        security.protocol=SASL_SSL
        sasl.mechanism=AWS_MSK_IAM
        sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;
        sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler
    """
    file = f"--command-config={replace(tmp_path / 'client.properties', text)}"
    # A Connector signs without contacting the address that it is given.
    for made in (
        connector(*flags),
        connector(file, server="b-1.x.c2.kafka.eu-west-1.amazonaws.com.invalid:9098"),
    ):
        connection = made.connection()
        query = parse_qs(urlsplit(base64.urlsafe_b64decode(connection.token[0] + "==").decode()).query)
        key, _, region, service, _ = query["X-Amz-Credential"][0].split("/")
        assert (key, region, service) == ("MADEUPKEY", "eu-west-1", "kafka-cluster")
        assert (made.protocol, made.mechanism) == ("SASL_SSL", "OAUTHBEARER")
        assert made.connection().token is connection.token


@pytest.fixture
def with_options(connector, aws, tmp_path):
    def make(options):
        text = f"""
            security.protocol=SASL_SSL
            sasl.mechanism=OAUTHBEARER
            sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required awsRoleArn="{ROLE}" \\
                awsRoleAccessKeyId=MADEUPKEY awsRoleSecretAccessKey=MARKED {options};
            sasl.login.callback.handler.class=shaded.software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
        """
        file = replace(tmp_path / "client.properties", text)
        return connector(f"--command-config={file}", "--sasl.aws-region=eu-west-1")

    return make


def test_a_role_with_an_external_id(with_options, endpoint):
    endpoint.canned = 200, GRANTED
    token, _ = with_options('awsRoleExternalId="ours" awsStsRegion="eu-west-1"').connection().token
    assert "X-Amz-Credential=ASSUMEDKEY" in base64.urlsafe_b64decode(token + "==").decode()
    (form,) = endpoint.forms
    assert (form["RoleArn"], form["ExternalId"], form["RoleSessionName"]) == (ROLE, "ours", "lagexporter")


@pytest.mark.parametrize("retries", [0, 1])
def test_max_retries(with_options, endpoint, retries):
    endpoint.canned = 503, ""
    with pytest.raises(CredentialsError, match=r"cannot sign a token: .*AssumeRole") as raised:
        with_options(f'awsMaxRetries="{retries}"').connection()
    assert (len(endpoint.forms), "MARKED" in str(raised.value)) == (retries + 1, False)
    with pytest.raises(SettingsError, match="awsMaxRetries must be a whole number"):
        with_options("awsMaxRetries=many")


def test_a_leftover_handler_sends_no_token_to_a_scram_listener(connector, aws, tmp_path):
    text = f"""
        security.protocol=SASL_SSL
        sasl.mechanism=SCRAM-SHA-512
        sasl.jaas.config={SECURITY}.scram.ScramLoginModule required username=a password=b;
        sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler
    """
    made = connector(f"--command-config={replace(tmp_path / 'client.properties', text)}")
    assert (made.mechanism, made.connection().token) == ("SCRAM-SHA-512", None)
