"""The image, built by podman and run by testcontainers over podman's socket, as a restricted pod would be."""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from lagexporter.lab.ports import HOST, free_port
from tests.deploy import lab2
from tests.deploy.chart import render
from tests.deploy.daemon import complete_scrape, fetch
from tests.support import kafka
from tests.support.kerberos import KerberosLab, Realm
from tests.support.secure import populate, total_lag
from tests.support.tools import ROOT, missing, require
from tests.support.waiting import until

pytestmark = [pytest.mark.tool, pytest.mark.long]

BASE = "localhost/lagexporter-base"  # made by .ci/tools/containers.sh
STRIMZI_SCRIPT = "/opt/kafka-exporter/kafka_exporter_run.sh"
ROOTS = "/etc/ssl/certs/ca-certificates.crt"


def podman(*args):
    return subprocess.run([require("podman"), *args], capture_output=True, text=True, check=False)


@contextmanager
def built(*target):
    name = f"localhost/{kafka.unique('lagexporter-test')}"
    options = ["--layers=false", "--network=host", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
    if podman("image", "exists", BASE).returncode == 0:
        # pip in the build trusts what this machine trusts, as it must behind a package proxy.
        options += ["--pull=never", f"--build-arg=BASE={BASE}", f"--volume={ROOTS}:{ROOTS}:ro"]
    result = podman("build", *options, *target, "--tag", name, ROOT)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    try:
        yield name
    finally:
        podman("rmi", "--force", name)


@pytest.fixture(scope="module")
def image(engine):
    with built() as name:
        yield name


@pytest.fixture(scope="module")
def engine():
    """A podman service of this module's own, which testcontainers is pointed at."""
    if sys.platform != "linux" or podman("info").returncode != 0:
        missing("no container engine: podman does not run containers on this host")
    # Not under pytest's folder: a socket's path may be about 100 bytes at most.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        socket = Path(folder, "podman.sock")
        with subprocess.Popen(
            [require("podman"), "system", "service", "--time=0", f"unix://{socket}"]
        ) as service:
            try:
                until(socket.exists)
                patch.setenv("DOCKER_HOST", f"unix://{socket}")
                patch.setattr(
                    testcontainers_config, "tc_properties", {}
                )  # its tc.host would beat DOCKER_HOST
                patch.setattr(testcontainers_config, "ryuk_disabled", True)  # its image would need a registry
                yield
            finally:
                service.terminate()


def restricted(image, command=(), env=None, **options):
    made = DockerContainer(image, command=list(command), env=env, docker_client_kw={"timeout": 300})
    return made.with_kwargs(
        network_mode="host", read_only=True, cap_drop=["ALL"], security_opt=["no-new-privileges"], **options
    )


@pytest.fixture
def container(image):
    return partial(restricted, image)


@pytest.fixture
def address():
    return f"{HOST}:{free_port()}"


def inside(running, *command):
    code, output = running.exec(list(command))
    assert code == 0, output
    return output.decode()


def test_hadolint():
    result = subprocess.run(
        [require("hadolint"), ROOT / "Dockerfile"], capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout) == (0, "")


def test_it_shows_lab_2_and_stops_cleanly(container, lab, billing, address):
    group, topic = billing
    flags = [f"--kafka.server={lab.bootstrap}", f"--group.filter={group}", f"--topic.filter={topic}"]
    with container([*flags, f"--web.listen-address={address}"]) as running:
        fetch(f"http://{address}/healthz")
        lab2.assert_shown(complete_scrape(f"http://{address}/metrics"), group, topic)
        assert group in inside(running, "/bin/kafka_exporter", "describe", group, *flags)
        process = running.get_wrapped_container()
        process.kill("SIGTERM")
        assert process.wait()["StatusCode"] == 0


@pytest.mark.parametrize(
    ("start", "root"),
    [
        ({"entrypoint": [STRIMZI_SCRIPT]}, "ca.crt"),
        ({"command": [STRIMZI_SCRIPT]}, "ca.crt"),
        ({"command": [STRIMZI_SCRIPT]}, "cluster-ca.crt"),
    ],
    ids=["before 0.34", "before 0.51", "since 0.51"],
)
def test_as_strimzi_starts_it(container, broker, pki, address, tmp_path, start, root):
    """Since 0.34 the script is the pod's `args`, which an engine calls the command."""
    for name, source in {
        f"cluster-ca-certs/{root}": pki.root.cert_file,
        "cluster-ca-certs/ca-2026-01-01T00-00-00Z.crt": pki.other_root.cert_file,
        "kafka-exporter-certs/kafka-exporter.crt": pki.client.cert_file,
        "kafka-exporter-certs/kafka-exporter.key": pki.client.key_file,
    }.items():
        (tmp_path / "secrets" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "secrets" / name).write_bytes(source.read_bytes())
    env = {
        "KAFKA_EXPORTER_KAFKA_SERVER": broker.address("MUTUAL"),
        "KAFKA_EXPORTER_KAFKA_VERSION": "4.4.0",
        "KAFKA_EXPORTER_GROUP_REGEX": "billing",
        "KAFKA_EXPORTER_TOPIC_REGEX": ".*",
        "KAFKA_EXPORTER_LOGGING": "info",
        "LAGEXPORTER_WEB__LISTEN_ADDRESS": address,  # Tests listen only on loopback.
    }
    # OpenShift, where Strimzi often runs, picks a user that the image does not know.
    made = container(env=env, user="1000650000:0", **start)
    with made.with_volume_mapping(tmp_path / "secrets", "/etc/kafka-exporter", "ro"):
        scrape = complete_scrape(f"http://{address}/metrics")
    assert scrape.by("partition", "kafka_consumergroup_current_offset", topic="orders") == {"0": 4, "1": 3}


def test_the_charts_shards(container, lab, billing, tmp_path):
    group, topic = billing
    config = {"kafka": {"server": [lab.bootstrap]}, "group": {"filter": group}, "topic": {"filter": topic}}
    totals = []
    for pod in render("sharded", {"config": config, "shards": 2}).pods()[2:]:
        address = f"{HOST}:{free_port()}"
        pod.write_files(tmp_path)
        here = pod.listening_on(address)
        made = container(here.args, here.env, entrypoint=here.command)
        with made.with_volume_mapping(tmp_path / "etc/lagexporter", "/etc/lagexporter", "ro"):
            scrape = complete_scrape(f"http://{address}/metrics")
        totals += [sample.value for sample in scrape.find("kafka_consumergroup_total_lag")]
    assert totals == [3]


def test_a_named_volume_takes_the_state_to_the_next_container(container, lab, billing, address):
    """As in the Compose file."""
    group, topic = billing
    flags = [f"--kafka.server={lab.bootstrap}", f"--group.filter={group}", f"--topic.filter={topic}"]
    flags += [f"--web.listen-address={address}", "--state.file=/var/lib/lagexporter/state.json"]
    volume = kafka.unique("lagexporter-state")
    try:
        for restored in 0, 1:
            with container(flags).with_volume_mapping(volume, "/var/lib/lagexporter", "rw") as running:
                assert (
                    complete_scrape(f"http://{address}/metrics").value("lagexporter_state_restored")
                    == restored
                )
                running.get_wrapped_container().stop(timeout=60)
    finally:
        podman("volume", "rm", "--force", volume)


@pytest.mark.cluster
def test_the_kerberos_target_logs_in_with_a_keytab(engine, address, tmp_path):
    # This machine's micromamba stands in for the image that it is copied from.
    (tmp_path / "micromamba/bin").mkdir(parents=True)
    shutil.copy(require("micromamba"), tmp_path / "micromamba/bin")
    target = "--target=kerberos", f"--build-context=micromamba={tmp_path / 'micromamba'}"
    (folder := tmp_path / "realm").mkdir()
    with built(*target) as image, Realm(folder).running() as realm, KerberosLab(realm) as lab:
        populate(lab)
        realm.keytab.chmod(0o444)
        flags = [f"--kafka.server={lab.kerberos_address}", f"--web.listen-address={address}", *realm.flags()]
        with restricted(image, flags).with_volume_mapping(folder, str(folder), "ro"):
            assert total_lag(complete_scrape(f"http://{address}/metrics")) == 3


def test_what_it_holds(container):
    python = "/opt/lagexporter/bin/python"
    with container(["infinity"], entrypoint=["sleep"], stop_signal="SIGKILL") as running:
        assert inside(running, "id", "-u").strip() == "65534"
        tools = "pip pip3 cc gcc clang make"
        assert inside(running, "sh", "-c", f"for each in {tools}; do command -v $each; done; true") == ""
        pips = ["-name", "pip", "-o", "-name", "pip-*", "-o", "-name", "ensurepip"]
        assert inside(running, "find", "/usr", "/opt", *pips) == ""
        inside(running, python, "-c", "import ssl; assert ssl.create_default_context().get_ca_certs()")

        # A module without byte code is compiled at every start, since the root cannot be written.
        uncompiled = (
            "import os, sys, aws_msk_iam_sasl_signer, lagexporter.cli.serve, lagexporter.worker.child\n"
            "import lagexporter.otlp.pusher\n"
            "cached = (getattr(module.__spec__, 'cached', None) for module in list(sys.modules.values())"
            " if hasattr(module, '__spec__'))\n"
            "print([path for path in cached if path and not os.path.exists(path)])"
        )
        assert inside(running, python, "-c", uncompiled).strip() == "[]"

        listing = (
            "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"
        )
        installed = set(inside(running, python, "-c", listing).lower().replace("_", "-").split())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert installed - set(project["tool"]["uv"]["constraint-dependencies"]) == {
        f"lagexporter=={project['project']['version']}"
    }
