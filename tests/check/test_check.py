"""`lagexporter check` names the first thing that is wrong, and the daemon's log says the same."""

import re
import socket

import pytest

from lagexporter.check.checkup import Checkup
from lagexporter.connect.config import Connector
from lagexporter.connect.diagnosis import find_cause
from lagexporter.lab.ports import HOST, free_port
from lagexporter.model.connection import ClientError
from lagexporter.settings.load import settings_from
from tests.support.exporter import call, run
from tests.support.pki import replace
from tests.support.relay import Relay
from tests.support.secure import client_certificate, jwt, sasl, without_kerberos
from tests.support.waiting import until


def check(*flags, timeout="60s", start=call):
    """The exit code, and the lines as [outcome, step, text]."""
    result = start("check", f"--kafka.timeout={timeout}", *flags)
    assert "MARKED" not in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result.returncode, [line.split(None, 2) for line in result.stdout.splitlines()]


def warnings(lines):
    return "\n".join(text for outcome, _, text in lines if outcome == "warning")


@pytest.fixture
def faults(broker, pki, tls, tmp_path):
    """Flags, the step that must fail, and what its message must name."""

    def at(listener, *flags):
        return [f"--kafka.server={broker.address(listener)}", *flags]

    token = replace(tmp_path / "token", jwt(scope="other"))
    oauth = ["--sasl.enabled", "--sasl.mechanism=oauthbearer", f"--sasl.oauthbearer-token-file={token}"]
    other_ca = f"--tls.ca-file={pki.other_root.cert_file}"
    return {
        "wrong password": (at("SASL", *sasl(password="MARKED-wrong")), "sasl", "--sasl.password"),
        "wrong mechanism": (
            at("SASL", *sasl("scram-sha512")),
            "sasl",
            "--sasl.mechanism to one that it does: PLAIN",
        ),
        "plaintext to TLS": (at("TLS"), "tls", "set --tls.enabled"),
        "unknown CA": (at("TLS", *tls, other_ca), "tls", "--tls.ca-file"),
        "closed advertised": (at("ASTRAY"), "brokers", f"advertised address {broker.closed_address}"),
        "closed bootstrap": ([f"--kafka.server={HOST}:{free_port()}"], "tcp", "check --kafka.server"),
        "other name": (at("MISNAMED", *tls), "tls", "certificate is not valid for '127.0.0.1'"),
        "TLS to plaintext": (at("PLAINTEXT", *tls), "tls", "--kafka.server has a TLS listener's port"),
        "own certificate": (
            at("TLS", *tls, f"--tls.ca-file={pki.server.cert_file}"),
            "tls",
            "not only the broker's",
        ),
        "stranger": (at("MUTUAL", *tls, *client_certificate(pki.stranger)), "tls", "--tls.cert-file"),
        "no login": (at("SECURE", *tls), "sasl", "set --sasl.enabled"),
        "needless login": (at("PLAINTEXT", *sasl()), "sasl", "does not use SASL"),
        "wrong scope": (at("SECURE", *tls, *oauth), "sasl", "--sasl.oauthbearer-scopes"),
        "no group rights": (
            at("SASL", *sasl(user="clusteronly")),
            "acls",
            "grant Describe on: audit, billing",
        ),
    }


def failure(flags, step, named, start=call):
    timeout = "60s" if step == "acls" else "5s"  # most refusals are waited out
    code, lines = check(*flags, timeout=timeout, start=start)
    assert code == 3
    assert [line[0] for line in lines] == ["ok"] * (len(lines) - 1) + ["failed"]
    assert lines[-1][1] == step
    assert named in lines[-1][2]
    assert not re.search("remove|insecure|=none", lines[-1][2])
    return lines[-1][2]


@pytest.mark.parametrize(
    "fault", ["wrong password", "wrong mechanism", "plaintext to TLS", "unknown CA", "closed advertised"]
)
def test_the_daemon_gives_the_same_diagnosis(faults, exporter, fault):
    flags, step, named = faults[fault]
    daemon = exporter(*flags, "--verbosity=2", "--log.enable-sarama")
    message = failure(flags, step, named).removeprefix("broker 1: ").partition(" (OpenSSL")[0]
    until(lambda: message in daemon.log())
    assert daemon.scrape().value("lagexporter_poll_complete") == 0
    assert "MARKED" not in daemon.log() + daemon.get("/").text + daemon.get("/api/v1/groups").text


@pytest.mark.parametrize(
    "fault",
    [
        "closed bootstrap",
        "other name",
        "TLS to plaintext",
        "own certificate",
        "stranger",
        "no login",
        "needless login",
        "wrong scope",
        "no group rights",
    ],
)
def test_other_faults(faults, fault):
    failure(*faults[fault])


@pytest.mark.tool
def test_an_underscore_in_a_tls_name(broker, names, tls, exporter):
    flags = [f"--kafka.server={broker.address('TLS').replace(HOST, 'my_broker.kafka.test')}", *tls]
    daemon = exporter(*flags, "--kafka.timeout=5s")
    message = failure(flags, "tls", "Java takes no underscore", start=run)  # `names` needs a new process
    until(lambda: message in daemon.log())


def test_a_broker_that_speaks_only_an_older_tls(broker, tls):
    flags = [
        f"--kafka.server={broker.address('TLS12')}",
        *tls,
        "--kafka.property=ssl.enabled.protocols=TLSv1.3",
    ]
    failure(flags, "tls", "ssl.enabled.protocols")


@pytest.mark.parametrize(
    ("words", "named"),
    [("[1]: Too many connects", "credentials are not at fault"), (f"[{'0' * 36}]: Expired", "clock")],
)
def test_msks_refusals_are_not_blamed_on_a_password(broker, words, named):
    kafkas = b"Authentication failed: Invalid username or password"
    with Relay(f"{HOST}:{free_port()}", broker.address("SASL")) as relay:
        relay.rewrites = lambda exchange: exchange.answer.replace(kafkas, words.encode().ljust(len(kafkas)))
        said = failure([f"--kafka.server={relay.address}", *sasl(password="MARKED-wrong")], "sasl", named)
    assert "--sasl.password" not in said


@pytest.mark.parametrize("asker", ["lagexporter", "librdkafka"])
@pytest.mark.parametrize("fault", ["answered 401", "cannot be reached"])
def test_a_failing_token_endpoint_is_not_blamed_on_the_broker(broker, tls, endpoint, tmp_path, asker, fault):
    endpoint.canned = 401, '{"error_description": "MARKED"}'
    url = endpoint.url if "401" in fault else f"http://{HOST}:{free_port()}/token"
    oauth = {"method": "oidc", "token.endpoint.url": url, "client.id": "exporter", "client.secret": "MARKED"}
    if asker == "librdkafka":
        oauth["grant.type"] = "urn:ietf:params:oauth:grant-type:jwt-bearer"
        oauth["assertion.file"] = replace(tmp_path / "assertion", jwt())
    code, lines = check(
        *(
            f"--kafka.server={broker.address('SECURE')}",
            *tls,
            "--sasl.enabled",
            "--sasl.mechanism=oauthbearer",
        ),
        *(f"--kafka.property=sasl.oauthbearer.{key}={value}" for key, value in oauth.items()),
        timeout="3s",
    )
    assert (code, [line[1] for line in lines[-2:]]) == (3, ["tcp", "sasl"])
    assert fault in lines[-1][2]


def test_all_is_well(broker, tls):
    server = broker.address("SECURE")
    code, lines = check(f"--kafka.server={server}", *tls, *sasl("scram-sha512"), "--lag.read-tail", start=run)
    assert code == 0
    assert [line[1:] for line in lines if line[0] == "ok"] == [
        ["settings", "SASL_SSL with SCRAM-SHA-512"],
        ["dns", f"resolved {server}"],
        ["tcp", f"connected to {server}"],
        ["tls", "the handshake succeeded"],
        ["sasl", "logged in with SCRAM-SHA-512"],
        ["brokers", f"broker 1 answers at {server}"],
        ["acls", "sees 1 broker, 2 topics, 2 groups"],
    ]
    for right in (
        "Describe on the cluster",
        "DescribeConfigs on the topics orders",
        "Read on the topics orders",
    ):
        assert right in warnings(lines)


def test_a_principal_that_sees_nothing_is_warned(broker, exporter):
    flags = [f"--kafka.server={broker.address('SASL')}", *sasl(user="nobody")]
    daemon = exporter(*flags)
    code, lines = check(*flags)
    assert code == 0
    assert "no topic is visible" in warnings(lines)
    assert "no group is visible" in warnings(lines)
    until(lambda: "no groups or topics are visible" in daemon.log())


def test_a_denied_group_and_one_dead_bootstrap_address_are_warnings(broker):
    dead = f"{HOST}:{free_port()}"
    code, lines = check(f"--kafka.server={dead},{broker.address('SASL')}", *sasl(user="partial"))
    assert code == 0
    assert f"cannot connect to {dead}" in warnings(lines)
    assert "grant Describe on the groups audit" in warnings(lines)


def test_every_cluster_is_checked_unless_one_is_named(broker, tmp_path):
    text = f"""
        clusters:
          - {{name: down, kafka.server: "{HOST}:{free_port()}"}}
          - {{name: up, kafka.server: "{broker.bootstrap}"}}
    """
    flag = f"--config.file={replace(tmp_path / 's.yaml', text)}"
    code, lines = check(flag)
    assert (code, [line[1] for line in lines if line[0] in ("cluster", "failed")]) == (
        3,
        ["down", "tcp", "up"],
    )
    assert lines[-1][:2] == ["ok", "acls"]
    assert check(flag, "--cluster=up")[0] == 0


def test_a_name_that_does_not_resolve(worker, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)  # tests ask no name server
    cluster = settings_from({"kafka.server": "kafka.invalid:9092"}).cluster()
    (line,) = Checkup(cluster, Connector(cluster), worker, read_tail=False).lines()
    said = "kafka.invalid:9092/bootstrap: Failed to resolve 'kafka.invalid:9092': Name or service not known"
    assert line == ("failed", "dns", find_cause([ClientError("_RESOLVE", said)], cluster).message)
    assert "kafka.invalid:9092 does not resolve; check --kafka.server" in line.text


@pytest.mark.parametrize(
    ("command", "flags", "named"),
    [
        ("check", "--kafka.property=no.such=1", "no.such"),
        ("check", "--server.tls.enabled", "--server.tls.cert-file"),
        pytest.param(
            "serve",
            "--sasl.enabled --sasl.mechanism=gssapi",
            "deploy/kerberos.yml",
            marks=without_kerberos,
        ),
        ("serve", "--poll.interval=soon", "--poll.interval"),
        ("describe", "--command-config=/absent", "/absent"),
    ],
)
def test_bad_settings_exit_2_with_one_line(command, flags, named):
    addresses = f"--kafka.server={HOST}:{free_port()}", f"--web.listen-address={HOST}:0"
    start = run if command == "serve" else call  # The daemon takes over the signals of its process.
    result = start(command, *addresses, *flags.split())
    (line,) = (result.stdout + result.stderr).splitlines()
    assert (result.returncode, named in line) == (2, True)
