"""Getting and keeping OAUTHBEARER tokens."""

import contextlib
import json
import time
from email.utils import formatdate

import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from lagexporter.connect.oauth import ClientCredentials
from lagexporter.connect.tokens import TokenCache
from lagexporter.lab.ports import HOST, free_port
from lagexporter.model.connection import CredentialsError
from lagexporter.settings import SettingsError
from tests.support.pki import replace
from tests.support.secure import PASSWORD, SECURITY, TokenEndpoint, jwt, sasl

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
    [
        ("90", 90),
        (formatdate(NOW + 90, usegmt=True), 90),
        (time.asctime(time.gmtime(NOW + 90)), 90),
        ("999999", 3600),
        ("soon", 1),
        ("-5", 1),
    ],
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


def test_googles_token_url_has_no_scheme(commits, connector, endpoint, tls):
    def flags(url):
        oauth = {
            "method": "oidc",
            "client.id": "unused",
            "client.secret": "unused",
            "token.endpoint.url": url,
        }
        properties = [f"--kafka.property=sasl.oauthbearer.{key}={value}" for key, value in oauth.items()]
        return [*tls, "--sasl.enabled", "--sasl.mechanism=oauthbearer", *properties]

    endpoint.canned = 200, json.dumps({"access_token": jwt(), "expires_in": 599.25})
    assert commits("SECURE", *flags(f"{HOST}:{endpoint.server_port}")) == [4, 3]
    # Making a Connector contacts nobody.
    assert connector(*flags("localhost:14293")).notes == []
    for elsewhere in ("login.invalid/token", "localhost.invalid:14293", "localhost:1@login.invalid"):
        with pytest.raises(SettingsError, match="must start with https://"):
            connector(*flags(elsewhere))


@pytest.fixture
def strimzi(tmp_path):
    def flag(options, handler="io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler"):
        written = " ".join(f'{name}="{value}"' for name, value in options.items())
        text = f"""
            security.protocol=SASL_SSL
            sasl.mechanism=OAUTHBEARER
            sasl.login.callback.handler.class={handler}
            sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required {written};
        """
        return f"--command-config={replace(tmp_path / 'client.properties', text)}"

    return flag


def client_of(endpoint):
    return {"oauth.token.endpoint.uri": endpoint.url, "oauth.client.id": "exporter", "oauth.scope": "kafka"}


def test_strimzis_audience_and_truststore(commits, connector, strimzi, pki, tls, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    encryption = BestAvailableEncryption(PASSWORD.encode())
    store = pkcs12.serialize_key_and_certificates(
        None, None, None, [pki.intermediate.certificate], encryption
    )
    trust = {
        "oauth.ssl.truststore.location": replace(tmp_path / "trust.p12", store),
        "oauth.ssl.truststore.password": PASSWORD,
        "oauth.ssl.truststore.type": "PKCS12",
    }
    with TokenEndpoint(pki.chained) as endpoint:
        options = client_of(endpoint) | {"oauth.client.secret": PASSWORD, "oauth.audience": "brokers"}
        with pytest.raises(CredentialsError, match="certificate verify failed"):
            connector(strimzi(options)).connection()
        assert commits("SECURE", *tls, strimzi(options | trust)) == [4, 3]
        assert endpoint.forms[0] == {
            "grant_type": "client_credentials",
            "scope": "kafka",
            "audience": "brokers",
        }


def test_strimzi_can_waive_the_endpoints_name_but_not_in_silence(connector, strimzi, pki, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with TokenEndpoint(pki.misnamed) as endpoint:
        options = client_of(endpoint) | {"oauth.client.secret": PASSWORD}
        options["oauth.ssl.truststore.certificates"] = pki.root.cert_file.read_text().replace("\n", " ")
        with pytest.raises(CredentialsError, match="mismatch"):
            connector(strimzi(options)).connection()
        made = connector(strimzi(options | {"oauth.ssl.endpoint.identification.algorithm": ""}))
        assert [made.connection().token[0]] == endpoint.issued
        assert made.notes == ["the token endpoint's host name is not verified"]


def test_strimzis_token_file_and_extensions(commits, connector, strimzi, tls, tmp_path):
    file = replace(tmp_path / "token", jwt() + "\n")
    flag = strimzi({"oauth.access.token.location": file, "oauth.sasl.extension.pool": "p1"})
    assert commits("SECURE", *tls, flag) == [4, 3]
    made = connector(flag)
    replace(file, "next")
    assert (made.connection().token[0], made.connection().extensions) == ("next", {"pool": "p1"})


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({"oauth.refresh.token": "r"}, {"grant_type": "refresh_token", "refresh_token": "r"}),
        (
            {"oauth.password.grant.username": "ann", "oauth.password.grant.password": "p"},
            {"grant_type": "password", "username": "ann", "password": "p"},
        ),
        (
            {"oauth.client.assertion": "a", "oauth.client.assertion.type": "t"},
            {"grant_type": "client_credentials", "client_assertion": "a", "client_assertion_type": "t"},
        ),
    ],
)
def test_strimzis_other_grants(connector, strimzi, endpoint, options, form):
    endpoint.canned = 200, '{"access_token": "granted", "expires_in": 86400}'
    made = connector(strimzi(client_of(endpoint) | options | {"oauth.max.token.expiry.seconds": 60}))
    token, expiry = made.connection().token
    assert (token, expiry <= time.time() + 60) == ("granted", True)
    assert endpoint.forms == [form | {"scope": "kafka", "client_id": "exporter"}]


@pytest.mark.parametrize(
    "handler",
    [
        "com.ibm.eventstreams.oauth.client.IAMOAuthBearerLoginCallbackHandler",
        "com.example.OAuthBearerLoginCallbackHandler",
        "IAMClientCallbackHandler",
    ],
)
def test_a_handler_is_known_only_by_its_whole_name(connector, strimzi, handler):
    with pytest.raises(SettingsError, match=f"{handler} runs only in Java"):
        connector(strimzi({}, handler), "--sasl.aws-region=eu-west-1")
