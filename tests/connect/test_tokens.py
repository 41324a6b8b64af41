"""Getting and keeping OAUTHBEARER tokens."""

import base64
import contextlib
import os
import time
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

import pytest

from lagexporter.connect.oauth import ClientCredentials
from lagexporter.connect.tokens import TokenCache
from lagexporter.lab.ports import HOST, free_port
from lagexporter.model.connection import CredentialsError
from tests.support.pki import replace
from tests.support.secure import PASSWORD, TokenEndpoint, jwt, sasl

NOW = 1_800_000_000


def oauth(url, password=PASSWORD):
    return [*sasl("oauthbearer", password=password), f"--sasl.oauthbearer-token-url={url}"]


def test_a_token_is_reused_then_renewed_and_outlasts_an_outage(endpoint):
    start = now = time.time()
    cache = TokenCache(clock=lambda: now)
    source = ClientCredentials(endpoint.url, "exporter", PASSWORD, "kafka", None, 60)
    first = cache.token(source)
    now = start + 400
    assert (cache.token(source), len(endpoint.paths)) == (first, 1)

    endpoint.canned, now = (503, ""), start + 500
    assert (cache.token(source), cache.token(source), len(endpoint.paths)) == (first, first, 2)
    now = start + 601
    with pytest.raises(CredentialsError, match="answered 503"):
        cache.token(source)

    endpoint.canned, endpoint.lifetime, now = None, 2000, start + 603
    assert cache.token(source)[0] == endpoint.issued[1]


def seconds_of_requests(endpoint, start, seconds):
    """When the endpoint is asked, if a token is wanted every second."""
    source = ClientCredentials(endpoint.url, "exporter", PASSWORD, "kafka", None, 60)
    second, asked = 0, []
    cache = TokenCache(clock=lambda: start + second)
    while second < seconds:
        before = len(endpoint.paths)
        with contextlib.suppress(CredentialsError):
            cache.token(source)
        asked += [second] * (len(endpoint.paths) - before)
        second += 1
    return asked


def test_a_failing_endpoint_is_asked_less_and_less_often(endpoint):
    endpoint.canned = 503, ""
    assert seconds_of_requests(endpoint, NOW, 200) == [0, 1, 3, 7, 15, 31, 63, 123, 183]


@pytest.mark.parametrize(
    ("header", "second_request"),
    [("90", 90), (formatdate(NOW + 90, usegmt=True), 90), ("999999", 3600), ("soon", 1), ("-5", 1)],
)
def test_retry_after_is_honoured_for_up_to_an_hour(endpoint, header, second_request):
    endpoint.canned, endpoint.retry_after = (429, ""), header
    assert seconds_of_requests(endpoint, NOW, second_request + 1) == [0, second_request]


def test_a_provider_that_takes_the_secret_only_in_the_form(commits, endpoint, tls):
    endpoint.takes_basic = False
    assert commits("SECURE", *tls, *oauth(endpoint.url), "--sasl.oauthbearer-scopes=openid,kafka") == [4, 3]


def test_an_https_endpoint_is_verified(connector, pki, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with TokenEndpoint(pki.server) as endpoint:
        with pytest.raises(CredentialsError, match=r"set --sasl\.oauthbearer-ca-file"):
            connector(*oauth(endpoint.url)).connection()
        trusting = connector(*oauth(endpoint.url), f"--sasl.oauthbearer-ca-file={pki.bundle}")
        assert [trusting.connection().token[0]] == endpoint.issued


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "answered 401 (invalid_client); check the client id and secret"),
        ((400, '{"error": "invalid_scope"}'), "check --sasl.oauthbearer-scopes"),
        ((302, ""), "redirects are not followed"),
        ((200, "<html>"), "without an access_token"),
        ((200, '{"access_token": "two words"}'), "not a bearer token"),
    ],
)
def test_bad_answers(connector, endpoint, answer, cause):
    endpoint.canned = answer
    with pytest.raises(CredentialsError) as raised:
        connector(*oauth(endpoint.url, password="MARKED-wrong")).connection()
    assert cause in str(raised.value)
    assert "MARKED" not in str(raised.value)
    assert set(endpoint.paths) == {"/token"}


def test_an_endpoint_that_is_down_does_not_stop_the_start(connector):
    made = connector(*oauth(f"http://{HOST}:{free_port()}/token?key=MARKED"))
    with pytest.raises(CredentialsError, match="/token cannot be reached"):
        made.connection()


def test_a_token_file_is_followed(connector, tmp_path):
    file = replace(tmp_path / "token", jwt(lifetime=-10))
    made = connector(
        "--sasl.enabled", "--sasl.mechanism=oauthbearer", f"--sasl.oauthbearer-token-file={file}"
    )
    with pytest.raises(CredentialsError, match="has expired"):
        made.connection()
    for token in (jwt(), "opaque"):
        replace(file, f"\ufeff{token}\r\n")
        assert made.connection().token[0] == token


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """No AWS identity but what the test sets, and nothing that would make the SDK call out."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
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
