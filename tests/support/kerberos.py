"""A Kerberos realm on loopback, a broker in it, and the exporter on a client that has Kerberos."""

import os
import subprocess
import textwrap
from contextlib import contextmanager

import psutil

from lagexporter.lab import Lab
from lagexporter.lab.java import Java
from lagexporter.lab.ports import HOST, free_port
from tests.support.tools import TOOLS, missing, require
from tests.support.waiting import until

REALM = "LAB.INVALID"
PROGRAMS = TOOLS / "kerberos"  # made by .ci/tools/kerberos.sh
SHORT_LIFE = "10s"


class Realm:
    """`keytab` holds the keys of `exporter`, `nobody` and `brief`, whose tickets last for SHORT_LIFE."""

    def __init__(self, folder):
        if not PROGRAMS.exists():
            missing("the environment with Kerberos is not installed")
        self.folder, self.config = folder, folder / "krb5.conf"
        self.keytab, self.broker_keytab = folder / "the user's.keytab", folder / "broker.keytab"
        self.address = f"{HOST}:{free_port()}"
        text = f"""
            [libdefaults]
            default_realm = {REALM}
            dns_lookup_kdc = false
            dns_lookup_realm = false
            dns_canonicalize_hostname = false
            rdns = false
            udp_preference_limit = 1
            [realms]
            {REALM} = {{
                kdc = {self.address}
                # No UDP: free_port() holds that side of the port.
                kdc_listen = ""
                kdc_tcp_listen = {self.address}
                database_name = {folder}/principals
                key_stash_file = {folder}/stash
            }}
            [logging]
            kdc = FILE:{folder}/kdc.log
        """
        self.config.write_text(textwrap.dedent(text))
        self._variables = os.environ | {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": os.devnull}

    def run(self, program, *args, script=None):
        return subprocess.run(
            [PROGRAMS / program, *args],
            input=script,
            env=self._variables,
            capture_output=True,
            text=True,
            check=False,
        )

    @contextmanager
    def running(self):
        made = self.run("sbin/kdb5_util", "create", "-s", "-P", "master")
        assert made.returncode == 0, made.stderr
        script = f"""
            addprinc -randkey kafka/localhost
            addprinc -randkey nobody
            addprinc -randkey exporter
            addprinc -randkey -maxlife {SHORT_LIFE} brief
            ktadd -k {self.broker_keytab} kafka/localhost
            ktadd -k "{self.keytab}" nobody exporter brief
        """
        added = self.run("sbin/kadmin.local", script=script)
        assert self.keytab.exists(), added.stderr
        with subprocess.Popen([PROGRAMS / "sbin/krb5kdc", "-n"], env=self._variables) as kdc:
            try:
                until(
                    lambda: any(each.status == "LISTEN" for each in psutil.Process(kdc.pid).net_connections())
                )
                assert {each.laddr.ip for each in psutil.Process(kdc.pid).net_connections()} == {HOST}
                yield self
            finally:
                kdc.terminate()

    def kinit(self, user, cache):
        done = self.run("bin/kinit", "-c", cache, "-k", "-t", self.keytab, user)
        assert done.returncode == 0, done.stderr

    def is_valid(self, cache):
        return self.run("bin/klist", "-s", cache).returncode == 0

    def flags(self, user="exporter"):
        return [
            *(
                "--sasl.enabled",
                "--sasl.mechanism=gssapi",
                f"--sasl.username={user}",
                f"--sasl.realm={REALM}",
            ),
            *("--sasl.service-name=kafka", "--sasl.kerberos-auth-type=keytabAuth"),
            *(f"--sasl.keytab-path={self.keytab}", f"--sasl.kerberos-config-path={self.config}"),
        ]


class _SystemJava(Java):
    """The lab's own Java lacks the module for GSSAPI."""

    def __init__(self, realm):
        super().__init__()
        self._start = [require("java"), f"-Djava.security.krb5.conf={realm.config}"]

    def command(self, *args, **options):
        _, *rest = super().command(*args, **options)
        for_our_java = ("--sun-misc", "--enable-native", "-XX:SharedArchiveFile")
        return [*self._start, *(each for each in rest if not each.startswith(for_our_java))]


class KerberosLab(Lab):
    """One node, with the listener KERBEROS."""

    def __init__(self, realm):
        login = (
            "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true "
            f'isInitiator=false keyTab="{realm.broker_keytab}" principal="kafka/localhost@{REALM}";'
        )
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:brief",
            "sasl.kerberos.service.name": "kafka",
            "listener.name.kerberos.sasl.enabled.mechanisms": "GSSAPI",
            "listener.name.kerberos.gssapi.sasl.jaas.config": login,
        }
        super().__init__(listeners={"KERBEROS": "SASL_PLAINTEXT"}, properties=properties)
        self._realm = realm
        # Java names the service after the host, even when it is given an address.
        self.kerberos_address = self.address("KERBEROS").replace(HOST, "localhost")
        self.advertised["KERBEROS"] = [self.kerberos_address]

    def prepare(self):
        self._java = _SystemJava(self._realm)
