"""The direct link is as strict as the AdminClient, and is chosen only where it can be."""

import asyncio
import re

import pytest
import yaml

from lagexporter.connect.paths import PathChoice
from lagexporter.model.questions import Greet
from lagexporter.reader.direct import security
from tests.support.both_paths import run_on_both
from tests.support.exporter import run as run_command
from tests.support.link import list_groups_at
from tests.support.pki import replace
from tests.support.secure import PASSWORD, client_certificate, jwt, sasl, token_file

ANY_NAME = "--kafka.property=ssl.endpoint.identification.algorithm=none"


@pytest.fixture
def refusal(broker, connector):
    """Why the link alone gets no answer from that listener. In a read, the AdminClient would fail before it."""

    def attempt(listener, *flags):
        address = broker.address(listener)
        outcome = asyncio.run(list_groups_at(address, connector(*flags, server=address).connection()))
        return outcome.fault or outcome.reason if isinstance(outcome, Exception) else None

    return attempt


def test_an_unknown_ca_is_refused(refusal, tls, pki):
    other = ["--tls.enabled", f"--tls.ca-file={pki.other_root.cert_file}"]
    assert refusal("TLS", *tls) is None
    for flags in (other, [*other, ANY_NAME], ["--tls.enabled"]):
        assert "unable to get local issuer certificate" in refusal("TLS", *flags)


def test_given_roots_take_the_place_of_the_systems(refusal, pki, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(pki.root.cert_file))
    assert refusal("TLS", "--tls.enabled") is None
    for flag in ("--tls.ca-file", "--kafka.property=ssl.ca.location"):
        assert "issuer" in refusal("TLS", "--tls.enabled", f"{flag}={pki.other_root.cert_file}")


@pytest.fixture
def admin_refusal(broker, connector, worker):
    """What the AdminClient alone says of a listener that it cannot use."""

    def attempt(listener, *flags):
        address = broker.address(listener)
        with worker.session(connector(*flags, server=address).connection(), 4) as session:
            greeting = session.ask(Greet(address))
        assert not greeting.brokers
        return " ".join(error.text for error in greeting.errors)

    return attempt


def test_an_intermediate_vouches_only_for_what_it_issued(refusal, admin_refusal, pki):
    for listener, anchor in (("CHAINED", pki.sibling), ("TLS", pki.intermediate)):
        flags = ["--tls.enabled", f"--tls.ca-file={anchor.cert_file}"]
        assert "issuer" in refusal(listener, *flags)
        assert "certificate verify failed" in admin_refusal(listener, *flags)


@pytest.mark.parametrize(
    "line",
    ["ssl.enabled.protocols=TLSv1.3", "ssl.cipher.suites=TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384"],
)
def test_tls_13_alone_is_enforced_on_both_paths(commits, refusal, admin_refusal, tls, tmp_path, line):
    only_13 = [*tls, f"--command-config={replace(tmp_path / 'client.properties', line)}"]
    assert commits("TLS", *only_13) == commits("TLS12", *tls) == [4, 3]
    assert "PROTOCOL_VERSION" in refusal("TLS12", *only_13)
    assert "alert" in admin_refusal("TLS12", *only_13)


def test_the_systems_roots_are_sought_where_librdkafka_seeks_them(refusal, pki, monkeypatch, tmp_path):
    monkeypatch.setattr(security, "_SYSTEM_ROOTS", [tmp_path / "absent", pki.root.cert_file])
    assert refusal("TLS", "--tls.enabled") is None
    assert "issuer" in refusal("TLS", "--tls.enabled", f"--tls.ca-file={pki.other_root.cert_file}")


def test_to_the_link_a_brokers_own_certificate_vouches_for_itself_alone(refusal, pki):
    flags = ["--tls.enabled", f"--tls.ca-file={pki.server.cert_file}", ANY_NAME]
    assert refusal("TLS", *flags) is None
    assert "issuer" in refusal("MISNAMED", *flags)
    assert "issuer" in refusal("DOTTED", *flags)  # The same subject and key, in another certificate.


def test_a_revocation_list_counts_on_both_paths(commits, refusal, admin_refusal, tls, pki, tmp_path):
    revoked = replace(tmp_path / "revoked.pem", pki.revoking(pki.misnamed))
    flags = [*tls, ANY_NAME, f"--kafka.property=ssl.crl.location={revoked}"]
    assert commits("TLS", *flags) == [4, 3]
    assert "revoked" in refusal("MISNAMED", *flags)
    assert "certificate verify failed" in admin_refusal("MISNAMED", *flags)


def test_openssls_names_for_cipher_suites_count_on_both_paths(commits, refusal, admin_refusal, tls):
    fitting, unfit = (f"--kafka.property=ssl.cipher.suites={key}+AESGCM" for key in ("aECDSA", "aRSA"))
    assert commits("TLS12", *tls, fitting) == [4, 3]
    assert "HANDSHAKE_FAILURE" in refusal("TLS12", *tls, unfit)
    assert "handshake failure" in admin_refusal("TLS12", *tls, unfit)


def test_a_certificate_without_a_key_is_not_sent(commits, tls, pki):
    assert commits("OPTIONAL", *tls, f"--kafka.property=ssl.certificate.location={pki.client.cert_file}") == [
        4,
        3,
    ]


def test_a_certificate_that_an_optional_listener_would_refuse_costs_no_poll(broker, tls, pki):
    """librdkafka holds it back. Python cannot see which CAs the broker asks for, so `auto` falls back."""
    flags = f"--kafka.server={broker.address('OPTIONAL')}", *tls, *client_certificate(pki.stranger)
    assert run_command("describe", "billing", *flags).returncode == 0


@pytest.mark.tool
@pytest.mark.parametrize("listener", ["DOTTED", "WILDCARD"])
def test_a_name_with_a_final_dot_or_under_a_partial_wildcard(broker, names, tls, listener):
    """Java hangs up on a final dot in SNI."""
    for path, done in run_on_both(broker.advertised[listener][0], "describe", "billing", *tls).items():
        assert (done.returncode, "orders" in done.stdout) == (0, True), (path, done.stderr)


def test_a_wrong_host_name_is_refused(refusal, tls):
    assert "mismatch" in refusal("MISNAMED", *tls)
    assert refusal("MISNAMED", *tls, ANY_NAME) is None


def test_bad_credentials_count_as_a_refusal_and_are_not_shown(refusal, tls, pki, tmp_path):
    by_token = token_file(replace(tmp_path / "token", jwt(scope="MARKED")))
    for listener, flags in (
        ("SECURE", sasl("plain", password="MARKED-wrong")),
        ("SECURE", sasl("scram-sha512", password="MARKED-wrong")),
        ("SECURE", by_token),
        ("MUTUAL", client_certificate(pki.stranger)),
    ):
        why = refusal(listener, *tls, *flags)
        assert re.search("login|TLS", why or ""), flags
        assert "MARKED" not in why


def test_the_daemon_goes_direct_under_every_login(broker, exporter, endpoint, pki, tmp_path):
    def entry(listener, **more):
        return {"kafka": {"server": broker.address(listener)}, **more}

    def login(mechanism, **more):
        return {"enabled": True, "mechanism": mechanism, "username": "exporter", "password": PASSWORD, **more}

    tls = {"enabled": True, "ca-file": str(pki.bundle)}
    mutual = tls | {"cert-file": str(pki.client.cert_file), "key-file": str(pki.client.key_file)}
    oauth = login("oauthbearer", oauthbearer_token_url=endpoint.url, oauthbearer_scopes="kafka")
    entries = {
        "none": entry("PLAINTEXT"),
        "tls": entry("TLS", tls=tls),
        "mutual": entry("MUTUAL", tls=mutual),
        "plain": entry("SASL", sasl=login("plain")),
        "scram": entry("SECURE", tls=tls, sasl=login("scram-sha512")),
        "oauth": entry("SECURE", tls=tls, sasl=oauth),
    }
    settings = {"clusters": [{"name": name, **each} for name, each in entries.items()]}
    daemon = exporter(f"--config.file={replace(tmp_path / 'settings.yaml', yaml.safe_dump(settings))}")

    def lags(scrape):
        return scrape.by("kafka_cluster", "kafka_consumergroup_total_lag", consumergroup="billing")

    scrape = daemon.scrape_until(lambda scrape: lags(scrape) == dict.fromkeys(entries, 3))
    assert scrape.by("kafka_cluster", "lagexporter_group_calls_info", path="direct").keys() == entries.keys()
    assert daemon.get("/probe/offset?cluster=oauth&group=billing&max_lag=3").status == 200
    assert len(endpoint.paths) == 1  # Polls and probes, both clients: one token.


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("ssl.ca.certificate.stores=Root", None),
        ("ssl.curves.list=P-384", "it cannot honour the property ssl.curves.list"),
        ("broker.address.family=v4", None),
        ("sasl.mechanism=GSSAPI", "it cannot log in with Kerberos"),
        ("broker.address.family=any", None),
        ("socket.nagle.disable=true", None),
    ],
)
def test_what_rules_the_link_out(connector, setting, why):
    login = ["--sasl.enabled", "--sasl.mechanism=gssapi"] if "GSSAPI" in setting else []
    made = connector("--tls.enabled", *login, f"--kafka.property={setting}")
    assert (made.paths.why_not_direct, made.connection().direct) == (why, why is None)


def test_auto_tries_the_link_again_after_ten_minutes():
    now = 0
    choice = PathChoice("auto", clock=lambda: now)
    assert choice.fall_back("the login failed")
    now = 599
    assert choice.choose(None) == "admin-client"
    now = 601
    assert (choice.choose(None), choice.fallback_note()) == ("direct", None)
