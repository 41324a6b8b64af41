"""What the chart renders is accepted by a real API server, under the restricted Pod Security Standard."""

import json
from pathlib import Path

import pytest

from lagexporter.settings.cluster import Kafka
from tests.deploy.chart import CHART, NAMESPACE, SCENARIOS, helm, render
from tests.deploy.kubernetes import ApiServer
from tests.deploy.recipes import autoscaling, init_containers, startup_probes
from tests.support.tools import ROOT
from tests.support.waiting import until

pytestmark = pytest.mark.tool

VALIDATE = ["create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        server.must("create", "--filename", Path(__file__).with_name("operator-crds.yaml"))
        server.must("create", "namespace", NAMESPACE)
        server.must("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/warn=restricted")
        until(lambda: server.must("get", "servicemonitors,prometheusrules", "--output=json"), every=1)
        yield server


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_is_valid(api, scenario):
    manifests = render(scenario)
    assert len(api.must(*VALIDATE, stdin=manifests.text).splitlines()) == len(manifests.objects)


@pytest.mark.parametrize("release", ["x" * 53, "1", "true", "eu.lag"])
def test_any_release_name_that_helm_allows_is_valid(api, release):
    manifests = render("monitoring", {"shards": 2}, release=release)
    assert len(api.must(*VALIDATE, stdin=manifests.text).splitlines()) == len(manifests.objects)
    assert len(manifests.workload["metadata"]["name"]) <= 52


def test_shards_with_a_claim_for_their_state_are_valid(api):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    manifests = render("sharded", {"state": {"volumeClaim": claim}})
    assert len(api.must(*VALIDATE, stdin=manifests.text).splitlines()) == len(manifests.objects)


def test_the_plain_manifests_are_valid_in_any_namespace(api):
    text = (ROOT / "deploy/kubernetes/lagexporter.yaml").read_text()
    assert "deployment.apps/lagexporter created" in api.must(*VALIDATE, "--namespace", NAMESPACE, stdin=text)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("readOnlyRootFilesystem:", "readonlyRootFilesystem:", "unknown field"),
        ("scrapeTimeout:", "scrapeTimeOut:", "unknown field"),
        ("interval: 30s", "interval: soon", "should match"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "restricted"),
    ],
)
def test_the_validation_notices_mistakes(api, right, wrong, complaint):
    result = api.kubectl(*VALIDATE, stdin=render("sharded").text.replace(right, wrong))
    assert result.returncode != 0
    assert complaint in result.stderr


def test_a_release_installs_and_can_be_sharded_and_resharded(api):
    def deploy(**values):
        own = f"--kubeconfig={api.kubeconfig}"
        result = helm("upgrade", "--install", "live", CHART, own, scenario="monitoring", values=values)
        assert result.returncode == 0, result.stderr
        shown = "--output=jsonpath={range .items[*]}{.kind} {.spec.replicas}{end}"
        return api.must("get", "deployments,statefulsets", "--namespace", NAMESPACE, shown)

    assert deploy() == "Deployment 2"
    assert deploy(shards=3) == "StatefulSet 6"
    assert deploy(shards=4, replicas=1, commonLabels={"team": "streaming"}) == "StatefulSet 4"


@pytest.fixture(scope="module")
def create_pod(api):
    """Offers a pod to a namespace that enforces `restricted`, with the securityContext that this asks for."""
    api.must("create", "namespace", "shop")
    api.must("label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted")
    api.must("create", "serviceaccount", "default", "--namespace=shop")
    context = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }

    def create(**lists):
        spec = {key: [each | {"securityContext": context} for each in some] for key, some in lists.items()}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "billing"}, "spec": spec}
        return api.kubectl(*VALIDATE, "--namespace=shop", "--output=json", stdin=json.dumps(pod))

    return create


@pytest.mark.parametrize("containers", startup_probes(), ids=["curl", "sidecar"])
def test_a_restricted_namespace_admits_the_recipes(create_pod, containers):
    result = create_pod(containers=containers, initContainers=init_containers())
    assert result.returncode == 0, result.stderr
    probe = json.loads(result.stdout)["spec"]["containers"][-1]["startupProbe"]
    assert probe["timeoutSeconds"] > Kafka().timeout


def test_it_refuses_a_probe_of_another_host(create_pod):
    probe = {"httpGet": {"host": "10.96.0.12", "port": 9308}}
    result = create_pod(containers=[{"name": "billing", "image": "billing", "startupProbe": probe}])
    assert "violates PodSecurity" in result.stderr
    assert "10.96.0.12" in result.stderr


def test_the_hpa_recipe_is_valid(api):
    recipe = json.dumps(autoscaling("kind", "HorizontalPodAutoscaler"))
    assert "billing created" in api.must(*VALIDATE, "--namespace", NAMESPACE, stdin=recipe)
