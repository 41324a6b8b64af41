"""The daemon on a secured cluster: least rights, rotation, secrets, and how deployers start it."""

import ssl
import subprocess
import sys
import urllib.request

import bcrypt
import psutil
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support.exporter import Scrape, call, environment, get
from tests.support.pki import replace
from tests.support.secure import PASSWORD, client_certificate, sasl, total_lag
from tests.support.waiting import until


def reads_billing(scrape):
    return total_lag(scrape) == 3 and scrape.value("lagexporter_poll_complete") == 1


def test_describe_rights_are_enough_for_all_but_retention(broker, exporter):
    flags = [f"--kafka.server={broker.address('SASL')}", *sasl()]
    super_user, daemon = exporter(f"--kafka.server={broker.bootstrap}"), exporter(*flags)
    retention, age = "kafka_consumergroup_retention_left_seconds", "kafka_consumergroup_lag_seconds"
    everything = super_user.scrape_until(lambda scrape: reads_billing(scrape) and scrape.find(retention))
    least = daemon.scrape_until(
        lambda scrape: reads_billing(scrape) and scrape.value(age, consumergroup="audit")
    )

    def families(scrape):
        return {sample.name for sample in scrape if sample.name.startswith("kafka_")}

    assert families(everything) - families(least) == {retention, "kafka_consumergroup_retention_seconds"}
    assert daemon.get("/probe/offset?group=billing&max_lag=3&timeout=60s").status == 200
    assert call("describe", "billing", *flags).returncode == 0


def test_rights_on_only_some_groups(broker, exporter):
    daemon = exporter(f"--kafka.server={broker.address('SASL')}", *sasl(user="partial"))
    scrape = daemon.scrape_until(reads_billing)
    assert scrape.by("result", "lagexporter_groups") == {"read": 1, "denied": 1, "failed": 0, "filtered": 0}
    assert not scrape.find(consumergroup="audit")


def test_a_replaced_password_file(broker, exporter, tmp_path):
    file = replace(tmp_path / "password", "outdated\n")
    daemon = exporter(
        f"--kafka.server={broker.address('SASL')}", *sasl(password=None), f"--sasl.password-file={file}"
    )
    until(lambda: "refused the login" in daemon.log())
    file.unlink()
    until(lambda: "--sasl.password-file: cannot read" in daemon.log())
    replace(file, PASSWORD + "\r\n")
    daemon.scrape_until(reads_billing)


def test_a_replaced_client_certificate(broker, exporter, pki, tls, tmp_path):
    def install(identity):
        return replace(tmp_path / "me.pem", identity.cert_file.read_bytes() + identity.key_file.read_bytes())

    file = install(pki.rightless)
    daemon = exporter(
        f"--kafka.server={broker.address('MUTUAL')}",
        *tls,
        f"--tls.cert-file={file}",
        f"--tls.key-file={file}",
    )
    assert total_lag(daemon.scrape_until(lambda scrape: scrape.value("lagexporter_up") == 1)) is None
    install(pki.client)
    daemon.scrape_until(reads_billing)


def test_tokens_across_several_expiries(broker, exporter, endpoint, tls):
    endpoint.lifetime = 5
    daemon = exporter(
        *(f"--kafka.server={broker.address('SECURE')}", *tls, *sasl("oauthbearer", password=None)),
        *("--sasl.oauthbearer-scopes=kafka", "--poll.interval=100ms"),
        env={"SASL_USER_PASSWORD": PASSWORD, "SASL_OAUTHBEARER_TOKEN_URL": endpoint.url},
    )
    for count in (1, 3, 4):  # by the third, the first has expired
        until(lambda count=count: len(endpoint.issued) >= count)
        daemon.next_poll()
        daemon.scrape_until(reads_billing)
    endpoint.lifetime = 600
    polls = daemon.next_poll().polls
    daemon.scrape_until(reads_billing)
    issued = len(endpoint.issued)
    assert reads_billing(
        daemon.scrape_until(lambda scrape: scrape.polls > polls + 5 and reads_billing(scrape))
    )
    assert len(endpoint.issued) <= issued + 1  # the last short-lived one may still have been in use


def test_no_secret_shows_even_at_the_most_verbose(broker, exporter, endpoint, pki, tls):
    loud = ["--verbosity=2", "--log.enable-sarama", "--kafka.property=debug=all", "--poll.interval=2s"]
    common = [f"--kafka.server={broker.address('SECURE')}", *tls, *client_certificate(pki.client), *loud]
    oauth = [f"--sasl.oauthbearer-token-url={endpoint.url}", "--sasl.oauthbearer-scopes=kafka"]
    for flags in (sasl("plain"), [*sasl("oauthbearer"), *oauth]):
        daemon = exporter(*common, *flags)
        daemon.scrape_until(reads_billing)
        until(lambda daemon=daemon: "sasl.mechanisms" in daemon.log())  # librdkafka's dump of its settings
        shown = [
            daemon.get(path).text
            for path in ("/", "/metrics", "/api/v1/groups", "/probe/offset?group=billing")
        ]
        shown += [daemon.log(), *(str([*child.cmdline(), child.environ()]) for child in daemon.children())]
        for secret in ("MARKED", pki.client.key_file.read_text().splitlines()[2], *endpoint.issued):
            assert not any(secret in text for text in shown)
        daemon.stop()


def test_the_community_charts_arguments(broker, exporter, pki):
    """With a Secret that holds only a CA, and web TLS named but not enabled, as that chart renders them."""
    daemon = exporter(
        *("--verbosity=0", "--log.enable-sarama", f"--kafka.server={broker.address('SECURE')}"),
        *("--kafka.version=2.0.0", "--kafka.labels=env=prod"),
        *("--tls.enabled", f"--tls.ca-file={pki.bundle}", "--tls.cert-file=/absent/tls.crt"),
        *("--tls.key-file=/absent/tls.key", f"--tls.server-name={HOST}"),
        *("--sasl.enabled", "--sasl.handshake=false", "--sasl.username=exporter"),
        *(f"--sasl.password={PASSWORD}", "--sasl.mechanism=scram-sha512"),
        *(f"--server.tls.ca-file={pki.bundle}", f"--server.tls.cert-file={pki.server.cert_file}"),
        *(f"--server.tls.key-file={pki.server.key_file}", "--server.tls.mutual-auth-enabled=false"),
    )
    assert daemon.scrape_until(reads_billing).value("kafka_brokers", env="prod") == 1
    assert daemon.get("/").status == 200
    for note in (
        "--kafka.version is ignored",
        "no client certificate is sent",
        "without --server.tls.enabled",
    ):
        assert daemon.log().count(note) == 1


def test_kafka_exporters_own_charts_arguments(broker, exporter, pki):
    daemon = exporter(
        *(f"--kafka.server={broker.address('SECURE')}", "--kafka.version=1.0.0"),
        *(
            "--sasl.enabled",
            "--sasl.handshake=false",
            "--sasl.username=exporter",
            f"--sasl.password={PASSWORD}",
        ),
        *("--sasl.mechanism=plain", "--sasl.oauthbearer-token-url="),
        *("--tls.enabled", f"--tls.ca-file={pki.bundle}", *client_certificate(pki.client)),
        *("--verbosity=0", "--log.enable-sarama"),
    )
    daemon.scrape_until(reads_billing)
    assert daemon.get("/healthz").status == 200


@pytest.mark.parametrize("root", ["cluster-ca.crt", "ca.crt"], ids=["since 0.51", "before"])
def test_strimzis_environment(broker, pki, tmp_path, root):
    for name, source in {
        f"cluster-ca-certs/{root}": pki.root.cert_file,
        "cluster-ca-certs/ca-2026-01-01T00-00-00Z.crt": pki.other_root.cert_file,
        "cluster-ca-certs/ca.password": pki.root.key_file,
        "kafka-exporter-certs/kafka-exporter.crt": pki.client.cert_file,
        "kafka-exporter-certs/kafka-exporter.key": pki.client.key_file,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(source)
    port = free_port()
    variables = {
        "KAFKA_EXPORTER_KAFKA_SERVER": broker.address("MUTUAL"),
        "KAFKA_EXPORTER_KAFKA_VERSION": "4.4.0",
        "KAFKA_EXPORTER_GROUP_REGEX": ".*",
        "KAFKA_EXPORTER_TOPIC_REGEX": ".*",
        "KAFKA_EXPORTER_GROUP_EXCLUDE_REGEX": "audit",
        "KAFKA_EXPORTER_OFFSET_SHOW_ALL": "true",
        "KAFKA_EXPORTER_ENABLE_SARAMA": "false",
        "KAFKA_EXPORTER_LOGGING": "info",
        "LAGEXPORTER_WEB__LISTEN_ADDRESS": f"{HOST}:{port}",
        "LAGEXPORTER_POLL__INTERVAL": "500ms",
    }
    # The real entry point with the operator's argument; only the folder under /etc is moved.
    program = (
        "import pathlib; from lagexporter.settings import environment; from lagexporter.cli.main import main; "
        "environment.STRIMZI_FOLDER = pathlib.Path.cwd(); raise SystemExit(main())"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, "/opt/kafka-exporter/kafka_exporter_run.sh"],
        cwd=tmp_path,
        env=environment(variables),
    ) as process:
        try:
            until(psutil.Process(process.pid).net_connections)
            until(lambda: reads_billing(Scrape(get(f"http://{HOST}:{port}/metrics").text)))
            assert "audit" not in get(f"http://{HOST}:{port}/metrics").text
        finally:
            process.terminate()


def test_https_with_a_password(broker, exporter, pki, tmp_path):
    hashed = bcrypt.hashpw(b"pass", bcrypt.gensalt(4)).decode()
    file = replace(tmp_path / "web.yaml", f"basic_auth_users: {{prom: {hashed}}}")
    daemon = exporter(
        *(f"--kafka.server={broker.bootstrap}", f"--web.config.file={file}", "--server.tls.enabled"),
        *(f"--server.tls.cert-file={pki.server.cert_file}", f"--server.tls.key-file={pki.server.key_file}"),
    )
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=pki.bundle)))

    def fetch(**headers):
        with opener.open(
            urllib.request.Request(f"https://{HOST}:{daemon.port}/metrics", headers=headers)
        ) as response:
            return response.status, response.read().decode()

    assert fetch()[0] == 401
    until(lambda: reads_billing(Scrape(fetch(Authorization="Basic cHJvbTpwYXNz")[1])))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_daemon_itself_loads_no_heavy_library(broker, exporter, tls):
    daemon = exporter(f"--kafka.server={broker.address('SECURE')}", *tls, *sasl())
    daemon.scrape_until(reads_billing)
    loaded = " ".join(each.path for each in psutil.Process(daemon.pid).memory_maps())
    assert [name for name in ("librdkafka", "cryptography", "_bcrypt", "re2") if name in loaded] == ["re2"]
