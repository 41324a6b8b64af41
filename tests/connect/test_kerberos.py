"""Kerberos, against a real KDC and broker. The exporter runs in the environment of deploy/kerberos.yml."""

import json
import re
from pathlib import Path

import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support import exporter as commands
from tests.support.kerberos import PROGRAMS, REALM, KerberosLab, Realm
from tests.support.pki import replace
from tests.support.secure import populate, total_lag
from tests.support.tools import ROOT
from tests.support.waiting import until

pytestmark = [pytest.mark.cluster, pytest.mark.tool]


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    with Realm(tmp_path_factory.mktemp("realm")).running() as running:
        yield running


@pytest.fixture(scope="module")
def kerberised(realm):
    with KerberosLab(realm) as lab:
        populate(lab)
        yield lab


@pytest.fixture
def server(kerberised):
    return f"--kafka.server={kerberised.kerberos_address}"


@pytest.fixture(autouse=True)
def users_cache(realm, monkeypatch, tmp_path):
    """The environment is not activated, as under systemd. Nothing reads this machine's own Kerberos files."""
    monkeypatch.setattr(commands, "COMMAND", [PROGRAMS / "bin/python", "-m", "lagexporter"])
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"))
    monkeypatch.setenv(
        "KRB5_CONFIG", str(replace(tmp_path / "empty.conf", "[libdefaults]\ndns_lookup_kdc=false"))
    )
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_keytab_login_outlives_its_first_ticket(realm, server, exporter, users_cache, tmp_path):
    earlier = ticket_files()
    daemon = exporter(
        server, *realm.flags("brief"), "--kafka.property=sasl.kerberos.min.time.before.relogin=2000"
    )
    scrape = daemon.scrape_until(lambda scrape: total_lag(scrape) == 3)
    assert scrape.value("lagexporter_group_calls_info", path="admin-client") == 1

    realm.kinit("brief", younger := tmp_path / "younger")
    until(lambda: not realm.is_valid(younger))
    # The first ticket was older than that one, so a valid ticket is a renewed one.
    (tickets,) = [
        path for path in ticket_files() - earlier if f"brief@{REALM}" in realm.run("bin/klist", path).stdout
    ]
    assert realm.is_valid(tickets)
    assert tickets.parent.stat().st_mode & 0o077 == 0

    assert total_lag(daemon.next_poll()) == 3
    assert "logged in with GSSAPI" in check_without_keytab(realm, server, KRB5CCNAME=tickets)

    daemon.stop()
    assert (users_cache.exists(), tickets.parent.exists()) == (False, False)


def check_without_keytab(realm, server, **env):
    flags = ["--sasl.enabled", "--sasl.mechanism=gssapi", f"--sasl.kerberos-config-path={realm.config}"]
    return commands.run("check", server, *flags, "--kafka.timeout=60s", env=env).stdout


def ticket_files():
    return set(Path("/dev/shm").glob("lagexporter-tickets-*/*"))


def test_two_clusters_keep_their_own_principals(realm, kerberised, exporter, tmp_path):
    def entry(user):
        login = dict(flag.removeprefix("--").split("=") for flag in realm.flags(user)[1:])
        return {"name": user, "kafka.server": kerberised.kerberos_address, "sasl.enabled": True, **login}

    file = replace(tmp_path / "settings.yaml", json.dumps({"clusters": [entry("exporter"), entry("nobody")]}))
    daemon = exporter(f"--config.file={file}")
    both = {"exporter": 1, "nobody": 1}
    scrape = daemon.scrape_until(
        lambda scrape: scrape.by("kafka_cluster", "lagexporter_up") == both and total_lag(scrape)
    )
    assert scrape.by("kafka_cluster", "kafka_consumergroup_total_lag", consumergroup="billing") == {
        "exporter": 3
    }


def test_one_file_serves_kafkas_tool_and_us(realm, kerberised, server, tmp_path):
    text = f"""
        security.protocol=SASL_PLAINTEXT
        sasl.kerberos.service.name=kafka
        sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true \\
            keyTab="{realm.keytab}" principal="exporter@{REALM}";
    """
    flag = f"--command-config={replace(tmp_path / 'client.properties', text)}"
    theirs = kerberised.tool(
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
        *("--bootstrap-server", kerberised.kerberos_address, flag, "--describe", "--group", "billing"),
    )
    ours = commands.run("describe", "billing", server, flag, env={"KRB5_CONFIG": realm.config})
    row = r"billing +orders +(\d) +(\d) +(\d) +(\d)"
    assert sorted(re.findall(row, theirs.stdout)) == [("0", "4", "6", "2"), ("1", "3", "4", "1")], (
        theirs.stderr
    )
    assert re.findall(row, ours.stdout) == sorted(re.findall(row, theirs.stdout)), ours.stdout + ours.stderr


def test_without_a_keytab_the_users_ticket_serves(realm, server, users_cache):
    realm.kinit("exporter", users_cache)
    assert "sees 1 broker, 2 topics, 2 groups" in check_without_keytab(realm, server)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("--sasl.username=absent", "no valid Kerberos ticket"),
        ("--sasl.service-name=absent", "does not know the service principal"),
        ("--sasl.kerberos-config-path={no_kdc}", "the KDC"),
    ],
)
def test_check_names_the_cause(realm, server, tmp_path, fault, named):
    no_kdc = replace(
        tmp_path / "conf", realm.config.read_text().replace(realm.address, f"{HOST}:{free_port()}")
    )
    result = commands.run("check", server, *realm.flags(), fault.format(no_kdc=no_kdc), "--kafka.timeout=3s")
    assert (result.returncode, named in result.stdout.splitlines()[-1]) == (3, True), (
        result.stdout + result.stderr
    )
