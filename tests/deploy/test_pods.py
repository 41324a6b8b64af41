"""The chart's commands, arguments, variables and volumes start the real daemon, which reads a real Kafka."""

import contextlib
import os
import ssl
import sysconfig

import pytest

from lagexporter.lab import Lab
from lagexporter.lab.ports import HOST, free_port
from lagexporter.lab.scenes import set_up_labs
from tests.deploy import lab2
from tests.deploy.certificate import self_signed
from tests.deploy.chart import render
from tests.deploy.daemon import complete_scrape, fetch, running
from tests.support import kafka
from tests.support.exporter import run
from tests.support.pki import replace
from tests.support.tools import require
from tests.support.waiting import until

pytestmark = [pytest.mark.cluster, pytest.mark.tool]

CERTIFICATE, KEY = self_signed()
PASSWORD = "s3cret-of-the-chart"
SECRETS = {
    "kafka-user": {"username": "lagexporter", "password": PASSWORD},
    "kafka-ca": {"ca.crt": CERTIFICATE},
    "exporter-tls": {"tls.crt": CERTIFICATE, "tls.key": KEY},
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Both labs, behind a plain listener and one with SCRAM over TLS."""
    require("helm")
    keystore = tmp_path_factory.mktemp("broker") / "keystore.pem"
    keystore.write_text(KEY + CERTIFICATE)
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=lagexporter,password={PASSWORD}]"]
    with Lab(listeners={"SECURE": "SASL_SSL"}, properties=properties, format_args=user) as lab:
        set_up_labs(lab.bootstrap)
        yield lab


@pytest.fixture
def start(broker, tmp_path):
    """Runs a pod as a process, with its volumes under a folder. Returns its address and variables."""
    with contextlib.ExitStack() as started:

        def start_pod(pod, plain=broker.bootstrap, peer=None):
            root, address = tmp_path / pod.name, f"{HOST}:{free_port()}"
            pod = pod.listening_on(address, peer)
            (root / "state").mkdir(parents=True, exist_ok=True)

            def here(text):
                text = text.replace("kafka:9092", plain).replace("kafka:9093", broker.address("SECURE"))
                text = text.replace("/var/lib/lagexporter/", f"{root}/state/")
                return text.replace("/etc/lagexporter/", f"{root}/etc/lagexporter/")

            pod._replace(files={path: here(text) for path, text in pod.files.items()}).write_files(root)
            env = {name: here(value) for name, value in pod.env.items()}
            env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
            command = [*(pod.command or ["lagexporter"]), *pod.args]
            started.enter_context(running(command, env))
            return address, env

        yield start_pod


def answer_probes(manifests, address, tls=None):
    for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
        request = manifests.container[kind]["httpGet"]
        fetch(f"{request['scheme'].lower()}://{address}{request['path']}", tls)


def test_the_least_values_also_hand_the_state_to_the_next_pod(start):
    manifests = render("minimal")
    address, _ = start(*manifests.pods())
    answer_probes(manifests, address)
    lab2.assert_shown(complete_scrape(f"http://{address}/metrics"))

    successor, _ = start(manifests.pods()[0]._replace(name="successor"), peer=address)
    assert complete_scrape(f"http://{successor}/metrics").value("lagexporter_state_restored") == 1


def test_a_new_policy_reaches_the_running_pod(start, broker, tmp_path):
    before, after = render(), render(values={"config": {"policies": [{"labels": {"team": "money"}}]}})
    assert before.workload == after.workload
    assert not any("subPath" in mount for mount in before.container["volumeMounts"])
    (pod,) = before.pods()
    address, _ = start(pod)
    assert not complete_scrape(f"http://{address}/metrics").find(team="money")

    ((path, text),) = after.pods()[0].files.items()
    replace(tmp_path / pod.name / path.lstrip("/"), text.replace("kafka:9092", broker.bootstrap))

    until(lambda: complete_scrape(f"http://{address}/metrics").find(consumergroup="billing", team="money"))


def test_a_teams_config_map_reaches_the_running_pod(start, tmp_path):
    def with_objective(seconds):
        data = {"policies.yaml": f"policies: [{{objective: {seconds}}}]\n"}
        own = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "payments-policies"},
            "data": data,
        }
        return render("teams", {"extraObjects": [own]})

    def objectives():
        return complete_scrape(f"http://{address}/metrics").by(
            "team", "kafka_consumergroup_objective_seconds"
        )

    before, after = with_objective(30), with_objective(60)
    assert before.workload == after.workload
    assert not any("subPath" in mount for mount in before.container["volumeMounts"])
    (pod,) = before.pods()  # The other team has not made its ConfigMap yet.
    address, _ = start(pod)
    assert objectives() == {"payments": 30}

    ((path, text),) = after.pods()[0].files.items() - pod.files.items()
    replace(tmp_path / pod.name / path.lstrip("/"), text)

    until(lambda: objectives() == {"payments": 60})


def test_credentials_from_secrets(start):
    address, env = start(*render("credentials").pods(SECRETS))
    lab2.assert_shown(complete_scrape(f"http://{address}/metrics"))
    # What the chart's notes tell the user to run in the pod.
    check = run("check", env=env)
    assert check.returncode == 0, check.stdout + check.stderr


def test_https_is_probed_and_scraped_where_it_is_served(start):
    manifests = render("customised")
    address, _ = start(manifests.pods(SECRETS)[0])
    tls = ssl.create_default_context(cadata=CERTIFICATE)
    answer_probes(manifests, address, tls)
    (endpoint,) = manifests.one("ServiceMonitor")["spec"]["endpoints"]
    lab2.assert_shown(complete_scrape(f"{endpoint['scheme']}://{address}{endpoint['path']}", tls))


def test_several_clusters(start, lab, billing):
    group, topic = billing
    only_ours = {
        "config": {"group": {"filter": f"^(billing|{group})$"}, "topic": {"filter": f"^(orders|{topic})$"}}
    }
    address, _ = start(*render("clusters", only_ours).pods(SECRETS), plain=lab.bootstrap)
    scrape = complete_scrape(f"http://{address}/metrics", clusters=2)
    lab2.assert_shown(scrape, group, topic, kafka_cluster="open")
    lab2.assert_shown(scrape, kafka_cluster="secured")
    assert not scrape.find(consumergroup=group, kafka_cluster="secured")


def test_each_set_of_shards_equals_one_exporter(start, broker):
    for number in range(8):
        kafka.commit(broker, f"reader-{number}", "orders-progress", number % 5)

    def series(address):
        """Without what depends on the clock, or on when the exporter's own requests reached the broker."""
        scrape = complete_scrape(f"http://{address}/metrics")
        return [
            (sample.name, sorted(sample.labels.items()), sample.value)
            for sample in scrape
            if sample.name.startswith("kafka_")
            and not sample.name.endswith("_seconds")
            and not sample.labels.get("topic", "").startswith("__")
        ]

    whole, _ = start(*render("minimal", release="whole").pods())
    addresses = [start(pod)[0] for pod in render("sharded", {"shards": 2}).pods()]
    first, second, first_again, second_again = map(series, addresses)
    assert first
    assert second
    assert sorted(first + second) == sorted(series(whole))
    assert (sorted(first_again), sorted(second_again)) == (sorted(first), sorted(second))
    # The Service sends a probe to any pod.
    for address in addresses:
        assert '"reached"' in fetch(f"http://{address}/probe/offset?group=billing&max_lag=3")
