"""A real Kubernetes API server on loopback. It stores objects; with no kubelet, it runs no pod."""

import contextlib
import secrets
import subprocess

import yaml

from lagexporter.lab.ports import HOST, free_port
from tests.deploy.certificate import self_signed
from tests.support.tools import require
from tests.support.waiting import until


class ApiServer:
    def __init__(self, folder):
        self._folder = folder
        self._running = contextlib.ExitStack()
        self.kubeconfig = folder / "kubeconfig"

    def __enter__(self):
        try:
            server = self._start_api_server(self._start_etcd())
            until(lambda: self._ready(server), timeout=300, every=1)
        except BaseException:
            self._running.close()
            raise
        return self

    def __exit__(self, *_):
        self._running.close()

    def kubectl(self, *args, stdin=""):
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._folder / 'cache'}"]
        return subprocess.run(
            [require("kubectl"), *own, *args], input=stdin, capture_output=True, text=True, check=False
        )

    def must(self, *args, stdin=""):
        result = self.kubectl(*args, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def _start_etcd(self):
        clients, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--data-dir={self._folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        return clients

    def _start_api_server(self, etcd):
        port, token = free_port(), secrets.token_hex()
        certificate, key, tokens = (self._folder / name for name in ("tls.crt", "tls.key", "tokens.csv"))
        for file, text in zip((certificate, key), self_signed(), strict=True):
            file.write_text(text)
        tokens.write_text(f"{token},admin,1,system:masters\n")
        cluster = {"server": f"https://{HOST}:{port}", "certificate-authority": str(certificate)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
        self.kubeconfig.chmod(0o600)
        return self._spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=test",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
        )

    def _spawn(self, program, *args):
        log = self._running.enter_context((self._folder / f"{program}.log").open("w"))
        process = self._running.enter_context(
            subprocess.Popen([require(program), *args], stdout=log, stderr=log)
        )
        self._running.callback(process.kill)
        return process

    def _ready(self, server):
        if server.poll() is not None:
            raise RuntimeError((self._folder / "kube-apiserver.log").read_text()[-4000:])
        return self.must("get", "--raw=/readyz") and self.must("get", "namespace", "default")
